//! Applying committed batches to the store, answering their reads, and taking checkpoints between rounds.

use super::notice::Notice;
use crate::{Batch, Pace, Page, Position, Release, Result, Store, Ticket, unless_full};
use std::time::Duration;

/// After this long with no round, call [`Applier::maintain`] at [`Pace::Idle`].
pub const IDLE_AFTER: Duration = Duration::from_secs(1);
/// The engine is woken to hear of applied batches only when this much has gathered, since that matters to nobody but
/// publishers who have filled the pipeline.
const WAKE_BYTES: u64 = 256 << 10;

/// A batch that has passed the commit point.
pub struct Committed {
    pub batch: Batch,
    pub logged: Logged,
}

/// Where a restart would find a batch.
#[derive(Clone, Copy)]
pub enum Logged {
    /// In a single node's journal, in the frame before `end`.
    Journal { end: Position },
    /// In a cluster's log, of which it takes about `bytes`.
    Replicated { bytes: u64 },
}

/// Decides what the store may do with the disk's free space. By default it may do all that it likes.
pub trait DiskSpace: Send {
    /// The store has applied this much more. The engine has yet to hear of that, and so to send what would follow.
    fn note_applied(&mut self, _store: &Store, _bytes: u64) {}

    /// Calls [`Store::maintain`], or holds back if space is short.
    fn maintain(&mut self, store: &mut Store, pace: Pace) -> Result<Option<Release>> {
        store.maintain(pace)
    }
}

/// For each round, call [`Self::apply`] with every batch, then [`Self::report`], then [`Self::maintain`].
pub struct Applier {
    store: Store,
    space: Box<dyn DiskSpace>,
    /// The last batch, if the engine has yet to hear that it is applied.
    unreported: Option<Ticket>,
    bytes_since_wake: u64,
    /// While the tails are far over their limit, as after a large transaction, the engine hears nothing. It would take
    /// the next transaction with that one still in memory. These pages wait until the store has been maintained.
    withheld: Option<Vec<Page>>,
}

impl Applier {
    pub fn new(store: Store, space: Box<dyn DiskSpace>) -> Self {
        Self { store, space, unreported: None, bytes_since_wake: 0, withheld: None }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// For what is no part of a round, such as installing a snapshot.
    pub fn store_mut(&mut self) -> &mut Store {
        &mut self.store
    }

    /// Applies a batch of this node's engine. Pages go out at once, so that the engine can work on them while the
    /// store reads those of the next batch.
    pub fn apply(&mut self, committed: Committed, notify: impl FnOnce(Notice)) {
        let ticket = committed.batch.ticket;
        self.bytes_since_wake += committed.batch.footprint;
        self.unreported = Some(ticket);
        let pages = self.apply_to_store(committed);
        if self.withheld.is_some() || self.store.has_overfull_tails() {
            self.withheld.get_or_insert_default().extend(pages);
        } else if !pages.is_empty() {
            self.report_with(pages, notify);
        }
    }

    /// Applies a batch that no engine on this node waits for, as a follower does.
    pub fn apply_foreign(&mut self, committed: Committed) {
        self.apply_to_store(committed);
    }

    /// Tells the engine of the batches that [`Self::apply`] has not yet reported.
    pub fn report(&mut self, notify: impl FnOnce(Notice)) {
        if self.withheld.is_none() {
            self.report_with(Vec::new(), notify);
        }
    }

    /// Spills and checkpoints if it is time to. The result is for the journal.
    pub fn maintain(&mut self, pace: Pace, notify: impl FnOnce(Notice)) -> Result<Option<Release>> {
        let release = self.space.maintain(&mut self.store, pace);
        if let Some(pages) = self.withheld.take() {
            self.report_with(pages, notify);
        }
        release
    }

    /// Takes a checkpoint now, for a backup or a quick next start. `None` if the disk has too little space.
    pub fn checkpoint(&mut self, pace: Pace) -> Result<Option<Release>> {
        unless_full(self.store.checkpoint(pace))
    }

    fn apply_to_store(&mut self, Committed { batch, logged }: Committed) -> Vec<Page> {
        let (bytes, pages) = match logged {
            Logged::Journal { end } => (batch.footprint, self.store.apply([batch], end)),
            Logged::Replicated { bytes } => (bytes, self.store.apply_replicated(batch, bytes)),
        };
        self.space.note_applied(&self.store, bytes);
        pages
    }

    fn report_with(&mut self, pages: Vec<Page>, notify: impl FnOnce(Notice)) {
        let Some(ticket) = self.unreported.take() else { return };
        let is_urgent = !pages.is_empty() || self.bytes_since_wake >= WAKE_BYTES;
        if is_urgent {
            self.bytes_since_wake = 0;
        }
        notify(Notice::Applied { ticket, pages, is_urgent });
    }
}
