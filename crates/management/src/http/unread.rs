//! A reply that leaves its request's body unread ends the connection. A client that is not told would use it again.

use axum::body::{Bytes, HttpBody};
use axum::http::{HeaderValue, header};
use axum::response::Response;
use hyper::body::{Frame, Incoming, SizeHint};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

/// Whether a request's body has been read to its end.
#[derive(Clone, Default)]
pub struct BodyWatch(Arc<AtomicBool>);

pub struct WatchedBody(Incoming, BodyWatch);

impl BodyWatch {
    pub fn watch(&self, body: Incoming) -> WatchedBody {
        self.0.store(body.is_end_stream(), Relaxed);
        WatchedBody(body, self.clone())
    }

    pub fn mark(&self, mut reply: Response) -> Response {
        if !self.0.load(Relaxed) {
            reply.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        reply
    }
}

impl HttpBody for WatchedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Self(body, BodyWatch(is_read)) = &mut *self;
        let frame = ready!(Pin::new(&mut *body).poll_frame(context));
        is_read.store(frame.is_none() || body.is_end_stream(), Relaxed);
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}
