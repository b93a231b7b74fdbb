//! The engine's batches between being proposed and being committed.

use super::applier::{Notify, StoreJob};
use super::queue::StoreQueue;
use crate::types::{LeaderId, LogEntry, LogId, batch_in};
use leveret_store::pipeline::{Notice, Urgency};
use leveret_store::{Batch, EarlyPost};
use std::collections::VecDeque;
use std::sync::Arc;

/// The log has only a batch's durable records. Its scratch records and its reads wait here, and rejoin them in order.
pub(super) struct Pending {
    leader: LeaderId,
    notify: Notify,
    early: EarlyPost,
    queue: Arc<StoreQueue>,
    /// The first batch always has records, since one without any is committed as soon as all before it are.
    batches: VecDeque<Batch>,
}

impl Pending {
    pub fn new(leader: LeaderId, notify: Notify, early: EarlyPost, queue: Arc<StoreQueue>) -> Self {
        Self { leader, notify, early, queue, batches: VecDeque::new() }
    }

    pub fn push(&mut self, batch: Batch) {
        self.early.post(&batch);
        self.batches.push_back(batch);
        self.commit(None);
    }

    /// Whether `entry` holds the first batch. Its id alone would not tell: another leader's engine may have the same
    /// epoch, if this one never had a batch committed.
    pub fn is_next(&self, entry: &LogEntry) -> bool {
        let Some(proposed) = batch_in(entry) else { return false };
        entry.log_id.leader_id == self.leader && self.batches.front().is_some_and(|batch| batch.id == proposed.id)
    }

    /// Commits the first batch if `entry` names its entry, and then the batches that need no entry.
    pub fn commit(&mut self, mut entry: Option<LogId>) {
        let logged = usize::from(entry.is_some());
        let count = logged + self.batches.range(logged..).take_while(|batch| batch.records.is_empty()).count();
        // The engine must hear of a commit before it hears what the store made of it.
        if let Some(last) = self.batches.range(..count).next_back() {
            (self.notify)(Notice::Committed(last.ticket));
        }
        for batch in self.batches.drain(..count) {
            let urgency = Urgency::of(&batch);
            self.queue.push(StoreJob::Own(batch, entry.take()), urgency);
        }
    }
}
