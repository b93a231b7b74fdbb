//! What a queue needs in order to write to the store and to read from it.

use crate::batch::builder::BatchBuilder;
use crate::batch::cache::Cache;
use crate::batch::reads::{Purpose, Question, Reads};
use crate::keys::QueueKey;
use leveret_store::Read;

/// Of the cache, one part in this many makes a page: large enough to hide the wait for the next.
const PAGE_SHARE: u64 = 32;
/// With the cache full, pages shrink by this much again, so that many queues can all make progress.
const CROWDED_PAGE_DIVISOR: u64 = 64;
/// A page whose messages are all moved on arrival is no larger than this, which bounds the turn.
const WORK_PAGE_BYTES: u64 = 128 << 10;

pub(crate) struct OpenBatch {
    pub records: BatchBuilder,
    pub reads: Reads,
    pub cache: Cache,
}

impl OpenBatch {
    pub fn new(records: BatchBuilder, cache_bytes: u64) -> Self {
        Self { records, reads: Reads::default(), cache: Cache::new(cache_bytes) }
    }

    pub fn read(&mut self, queue: QueueKey, purpose: Purpose, read: Read) {
        self.reads.ask(Question { queue, purpose });
        self.records.read(read);
    }

    /// How much a queue should read at a time for its consumers.
    pub fn page_bytes(&self) -> u64 {
        let full_page = self.cache.capacity() / PAGE_SHARE;
        // Pages on their way count, or every queue that starts in the same turn would get a full one.
        let is_crowded = self.cache.bytes() + self.reads.pages_expected() * full_page >= self.cache.capacity();
        (full_page / if is_crowded { CROWDED_PAGE_DIVISOR } else { 1 }).max(1)
    }

    /// How much a queue should read at a time of what has fallen due.
    pub fn work_page_bytes(&self) -> u64 {
        self.page_bytes().min(WORK_PAGE_BYTES)
    }
}
