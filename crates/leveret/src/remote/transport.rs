//! Blocking HTTP requests, over connections that a thread of their own drives.

use super::dial::{Dialer, HttpSender};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::{Request, StatusCode};
use std::io::{self, ErrorKind, Read};
use std::sync::Mutex;
use std::thread;
use std::time::Duration;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Several threads may send at once, as when one shows the progress of another's request.
pub struct Transport {
    pub dialer: Dialer,
    /// For a whole exchange, from connecting to the last byte of the reply.
    pub timeout: Duration,
    runtime: Handle,
    /// The connection of the latest request, for the next to use if it is still open.
    latest: Mutex<Option<HttpSender>>,
    /// Dropping this ends the thread.
    _stop: oneshot::Sender<()>,
}

impl Transport {
    pub fn start(dialer: Dialer, timeout: Duration) -> io::Result<Self> {
        let (runtime, (stop, stopped)) = (Builder::new_current_thread().enable_all().build()?, oneshot::channel());
        let handle = runtime.handle().clone();
        // It runs between requests too, and so notices when the broker closes an idle connection.
        thread::Builder::new().name("http".into()).spawn(move || drop(runtime.block_on(stopped)))?;
        Ok(Self { dialer, timeout, runtime: handle, latest: Mutex::default(), _stop: stop })
    }

    /// Returns once the reply's head has come. A timeout is an error of the kind `TimedOut`.
    pub fn send(&self, request: Request<Full<Bytes>>) -> io::Result<ReplyReader<'_>> {
        let (latest, deadline) =
            (|| self.latest.lock().expect("a panic ends the process"), Instant::now() + self.timeout);
        let idle = latest().take().filter(HttpSender::is_ready);
        let mut sender = match idle {
            Some(sender) => sender,
            None => self.wait(deadline.min(Instant::now() + CONNECT_TIMEOUT), self.dialer.dial())??,
        };
        let response = self.wait(deadline, sender.send_request(request))?.map_err(io::Error::other)?;
        *latest() = Some(sender);
        let (status, body) = (response.status(), response.into_body());
        Ok(ReplyReader { status, transport: self, body, unread: Bytes::new(), deadline })
    }

    fn wait<T>(&self, deadline: Instant, work: impl Future<Output = T>) -> io::Result<T> {
        self.runtime.block_on(async { timeout_at(deadline, work).await.map_err(|_| ErrorKind::TimedOut.into()) })
    }
}

/// A reply, whose body is read as it comes.
pub struct ReplyReader<'a> {
    pub status: StatusCode,
    transport: &'a Transport,
    body: Incoming,
    unread: Bytes,
    deadline: Instant,
}

impl Read for ReplyReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let Some(frame) = self.transport.wait(self.deadline, self.body.frame())? else { return Ok(0) };
            self.unread = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
        }
        let piece = self.unread.split_to(buffer.len().min(self.unread.len()));
        buffer[..piece.len()].copy_from_slice(&piece);
        Ok(piece.len())
    }
}
