//! Group commit: one sync is in flight, and whatever arrives meanwhile shares the next.

use crate::{Batch, Journal, Position, Release, Result, unless_full};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// One sync takes no further entry once it has this much.
const GROUP_BYTES_MAX: u64 = 4 << 20;
const DISK_FULL_RETRY: Duration = Duration::from_millis(200);

/// What a journal holds: a single node's batches, or the changes to a cluster's log.
pub trait Journaled: Sized {
    /// Where a group was written.
    type Place;
    /// Tells an operator what a full disk means.
    const WHILE_FULL: &str;

    fn bytes(&self) -> u64;
    /// Writes and syncs `group` as one frame.
    fn commit(group: &[Self], journal: &mut Journal) -> Result<Self::Place>;
}

impl Journaled for Batch {
    type Place = Position;
    const WHILE_FULL: &str = "nothing is confirmed until there is room";

    fn bytes(&self) -> u64 {
        self.footprint
    }

    fn commit(group: &[Self], journal: &mut Journal) -> Result<Position> {
        journal.commit(group)
    }
}

/// Hears how the journal is doing, for metrics and alarms.
pub trait JournalMonitor: Send + Sync {
    /// The journal has begun a write, or has come back from it.
    fn note_writing(&self, _is_writing: bool) {}
    fn note_sync(&self, _duration: Duration) {}
    /// How many files the journal has, with its spares.
    fn note_files(&self, _count: u64) {}
    /// The journal has found the disk full, or has found space again.
    fn note_full(&self, _is_full: bool) {}
}

pub struct JournalWriter<E> {
    journal: Journal,
    monitor: Arc<dyn JournalMonitor>,
    group: Vec<E>,
    group_bytes: u64,
    is_disk_full: bool,
}

impl<E: Journaled> JournalWriter<E> {
    pub fn new(journal: Journal, monitor: Arc<dyn JournalMonitor>) -> Self {
        Self { journal, monitor, group: Vec::new(), group_bytes: 0, is_disk_full: false }
    }

    pub fn push(&mut self, entry: E) {
        self.group_bytes += entry.bytes();
        self.group.push(entry);
    }

    /// Whether to take further requests before the next commit. On a full disk it takes all, since the release that
    /// frees space may be the very last.
    pub fn wants_more(&self) -> bool {
        self.is_disk_full || self.group_bytes < GROUP_BYTES_MAX
    }

    /// How soon to try again, if the last write found the disk full.
    pub fn retry_after(&self) -> Option<Duration> {
        self.is_disk_full.then_some(DISK_FULL_RETRY)
    }

    /// Makes all that was pushed durable, and returns it with its place. `None` if nothing was pushed.
    ///
    /// After [`crate::Error::is_disk_full`], the entries are kept for the next call. Any other error is fatal.
    pub fn commit(&mut self) -> Result<Option<(Vec<E>, E::Place)>> {
        if self.group.is_empty() {
            return Ok(None);
        }
        let (end, began) = (self.journal.end(), Instant::now());
        self.monitor.note_writing(true);
        let outcome = E::commit(&self.group, &mut self.journal);
        self.monitor.note_writing(false);
        self.monitor.note_files(self.journal.file_count());
        // A group with nothing durable in it costs no sync.
        if self.journal.end() != end {
            self.monitor.note_sync(began.elapsed());
        }
        let place = self.track(outcome)?;
        self.group_bytes = 0;
        Ok(Some((mem::take(&mut self.group), place)))
    }

    /// Notes whether a write found the disk full. It is public for the other files that commits have to wait for.
    pub fn track<T>(&mut self, outcome: Result<T>) -> Result<T> {
        let full = outcome.as_ref().err().filter(|error| error.is_disk_full());
        if mem::replace(&mut self.is_disk_full, full.is_some()) != full.is_some() {
            if let Some(error) = full {
                tracing::error!("{error}; {}", E::WHILE_FULL);
            }
            self.monitor.note_full(self.is_disk_full);
        }
        outcome
    }

    /// If the disk is too full even for this, the next release makes up for it.
    pub fn release(&mut self, release: Release) -> Result<()> {
        unless_full(self.journal.release(release))?;
        self.monitor.note_files(self.journal.file_count());
        Ok(())
    }

    /// Where the next group goes.
    pub fn end(&self) -> Position {
        self.journal.end()
    }
}
