//! A single node's commit point: a batch is committed once its own journal has synced it.

use super::applier::{Committed, Logged};
use super::notice::Notice;
use super::relay::{RELAY_PATIENCE, Relay, Urgency};
use super::writer::{JournalMonitor, JournalWriter};
use crate::{Batch, Journal, Release, Result};
use std::sync::Arc;
use std::time::Duration;

pub struct LocalCommit {
    writer: JournalWriter<Batch>,
    relay: Relay<Committed>,
}

impl LocalCommit {
    pub fn new(journal: Journal, monitor: Arc<dyn JournalMonitor>) -> Self {
        Self { writer: JournalWriter::new(journal, monitor), relay: Relay::default() }
    }

    pub fn submit(&mut self, batch: Batch) {
        self.writer.push(batch);
    }

    /// Whether to take further requests before the next [`Self::commit`].
    pub fn wants_more(&self) -> bool {
        self.writer.wants_more()
    }

    pub fn release(&mut self, release: Release) -> Result<()> {
        self.writer.release(release)
    }

    /// How long to wait for a request. If none comes in that time, call [`Self::flush`] and [`Self::commit`].
    pub fn patience(&self) -> Option<Duration> {
        if self.relay.is_empty() { self.writer.retry_after() } else { Some(RELAY_PATIENCE) }
    }

    /// Syncs what was submitted and tells the engine. Returns a round for the applier, if one is due.
    ///
    /// After [`crate::Error::is_disk_full`], the batches are kept for the next call. Any other error is fatal.
    pub fn commit(&mut self, notify: impl FnOnce(Notice)) -> Result<Option<Vec<Committed>>> {
        let Some((group, end)) = self.writer.commit()? else { return Ok(None) };
        notify(Notice::Committed(group.last().expect("a group is never empty").ticket));
        // A group stays within one round. A checkpoint in its middle would claim the journal up to `end`.
        for batch in group {
            let urgency = Urgency::of(&batch);
            self.relay.push(Committed { batch, logged: Logged::Journal { end } }, urgency);
        }
        Ok(self.relay.poll())
    }

    /// A round of all the committed batches that still wait for company.
    pub fn flush(&mut self) -> Option<Vec<Committed>> {
        self.relay.flush()
    }
}
