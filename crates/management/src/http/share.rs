//! Each request's share of the memory. Past as many as fit, requests wait, with their bodies unread.

use super::error::{Error, Result};
use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::http::request::Parts;
use axum::http::{Method, header};
use axum::response::Response;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

/// What a request may hold without a [turn](super::bulk): a page of objects or of messages, and its reply.
const REQUEST_BYTES: u64 = 512 << 10;
/// A body over this size costs three more shares: for itself, for what is parsed of it, and for what is made of that.
const SMALL_BYTES: u64 = 64 << 10;
const SHARES_WITH_BODY: u32 = 4;
/// All requests together get one part in this many of the memory.
const MEMORY_SHARE: u64 = 8;
const SHARES_MIN: u64 = 16;
pub(super) const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Shares {
    all: Arc<Semaphore>,
    /// Back-pressure can hold publishes for long. So those with a small body get a quarter of all, and the others half.
    small_publishes: Arc<Semaphore>,
    large_publishes: Arc<Semaphore>,
}

/// An extension of each request. It is filled only after the login, so that strangers keep nobody waiting, and given back
/// with its last clone.
#[derive(Clone, Default)]
pub struct Share(Arc<OnceLock<Vec<OwnedSemaphorePermit>>>);

impl Shares {
    pub fn new(memory_bytes: Option<u64>) -> Self {
        let count =
            (memory_bytes.unwrap_or(u64::MAX) / MEMORY_SHARE / REQUEST_BYTES).clamp(SHARES_MIN, u32::MAX.into());
        let [all, small_publishes, large_publishes] = [1, 4, 2].map(|it| Semaphore::new(count as usize / it).into());
        Self { all, small_publishes, large_publishes }
    }

    pub async fn admit(&self, request: &Parts) -> Result<()> {
        let length = request.headers.get(header::CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse::<u64>().ok());
        let is_large = length > Some(SMALL_BYTES) || request.headers.contains_key(header::TRANSFER_ENCODING);
        let (count, publishes) =
            if is_large { (SHARES_WITH_BODY, &self.large_publishes) } else { (1, &self.small_publishes) };
        let is_publish = request.method == Method::POST && request.uri.path().ends_with("/publish");
        let permits = async {
            let mut permits = Vec::new();
            for pool in is_publish.then_some(publishes).into_iter().chain([&self.all]) {
                permits.push(pool.clone().acquire_many_owned(count).await.expect("it is never closed"));
            }
            permits
        };
        let busy = |_| Error::unavailable("other requests hold all the memory that there is for them; try again");
        let _ = Share::of(request).0.set(timeout(PATIENCE, permits).await.map_err(busy)?);
        Ok(())
    }
}

impl Share {
    pub fn of(request: &Parts) -> Self {
        request.extensions.get().cloned().unwrap_or_default()
    }

    /// A reply that streams must keep the share itself.
    pub async fn until_sent(self, reply: Response) -> Response {
        keep_until_sent(self, SMALL_BYTES, reply).await
    }
}

struct Unsent<T> {
    body: Bytes,
    _kept: T,
}

impl<T> AsRef<[u8]> for Unsent<T> {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

/// If the reply is in memory and larger than `small_bytes`, `kept` is dropped only once the socket has taken it.
pub(super) async fn keep_until_sent(kept: impl Send + 'static, small_bytes: u64, reply: Response) -> Response {
    if reply.body().size_hint().exact() <= Some(small_bytes) {
        return reply;
    }
    let (head, body) = reply.into_parts();
    let body = to_bytes(body, usize::MAX).await.expect("it is in memory");
    Response::from_parts(head, Body::from(Bytes::from_owner(Unsent { body, _kept: kept })))
}
