//! Requests that hold megabytes, several times over while they are parsed or rendered. Only a few run at once.

use super::error::{Error, Result};
use super::reply::Reply;
use super::share::{PATIENCE, keep_until_sent};
use axum::response::Response;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::time::timeout;

/// A request or a reply of up to this size needs no turn.
pub const SMALL_BYTES: u64 = 1 << 20;
/// A list of more items waits for a turn, since they take megabytes.
pub(super) const SHORT_ITEMS_MAX: usize = 2000;
/// One may run for each this much of the memory.
const MEMORY_BYTES_EACH: u64 = 512 << 20;
const TURNS_MAX: u64 = 16;
const PAGES_PER_TURN: usize = 2;

#[derive(Clone)]
pub struct BulkGate {
    turns: Arc<Semaphore>,
    pages: Arc<Semaphore>,
}

/// Lasts until it is dropped.
pub struct BulkTurn {
    _permit: OwnedSemaphorePermit,
}

impl BulkGate {
    pub fn new(memory_bytes: Option<u64>) -> Self {
        let turns = memory_bytes.map_or(TURNS_MAX, |bytes| (bytes / MEMORY_BYTES_EACH).clamp(1, TURNS_MAX));
        Self {
            turns: Semaphore::new(turns as usize).into(),
            pages: Semaphore::new(PAGES_PER_TURN * turns as usize).into(),
        }
    }

    /// To be held while a page of bodies is on its way. The engine reads them faster than this thread can test them.
    pub async fn admit_page(&self) -> SemaphorePermit<'_> {
        self.pages.acquire().await.expect("it is never closed")
    }

    pub async fn enter(&self) -> Result<BulkTurn> {
        let busy = |_| Error::unavailable("other large requests hold all the memory that there is for them; try again");
        let permit = timeout(PATIENCE, self.turns.clone().acquire_owned()).await.map_err(busy)?;
        Ok(BulkTurn { _permit: permit.expect("it is never closed") })
    }

    /// `None` if `bytes` are known, and few.
    pub async fn enter_for(&self, bytes: Option<u64>) -> Result<Option<BulkTurn>> {
        if bytes.is_some_and(|bytes| bytes <= SMALL_BYTES) { Ok(None) } else { self.enter().await.map(Some) }
    }
}

/// Makes a turn last until the socket has taken a large reply.
pub async fn until_sent(turn: Option<BulkTurn>, reply: Response) -> Reply {
    Ok(keep_until_sent(turn, SMALL_BYTES, reply).await)
}
