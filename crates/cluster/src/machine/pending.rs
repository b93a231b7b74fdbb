//! The engine's batches between being proposed and being committed.

use super::keeper::Job;
use crate::Outcome;
use crate::term::Listener;
use crate::types::{Entry, LeaderId, batch_in};
use leveret_store::Batch;
use std::collections::VecDeque;
use tokio::sync::mpsc::UnboundedSender;

/// The log has only a batch's records. Its scratch records and its reads wait here, and rejoin them in order.
pub(super) struct Pending {
    leader: LeaderId,
    listener: Listener,
    /// The first has records.
    batches: VecDeque<Batch>,
}

impl Pending {
    pub fn new(leader: LeaderId, listener: Listener) -> Self {
        Self { leader, listener, batches: VecDeque::new() }
    }

    pub fn push(&mut self, batch: Batch, keeper: &UnboundedSender<Job>) {
        self.batches.push_back(batch);
        self.pass_on(None, keeper);
    }

    /// Another leader's engine may have the same epoch, if this one never had a batch committed.
    pub fn is_next(&self, entry: &Entry) -> bool {
        let Some(proposed) = batch_in(entry) else { return false };
        entry.log_id.leader_id == self.leader && self.batches.front().is_some_and(|batch| batch.id == proposed.id)
    }

    /// Commits the batch of `entry`, and then those that need no entry.
    pub fn pass_on(&mut self, mut entry: Option<Entry>, keeper: &UnboundedSender<Job>) {
        let own = usize::from(entry.is_some());
        let count = own + self.batches.range(own..).take_while(|batch| batch.records.is_empty()).count();
        // The engine must hear of a commit before it hears what the store made of it.
        if let Some(last) = self.batches.range(..count).next_back() {
            (self.listener)(Outcome::Committed(last.ticket));
        }
        for batch in self.batches.drain(..count) {
            let _ = keeper.send(match entry.take() {
                Some(entry) => Job::Apply(entry, Some(batch)),
                None => Job::Local(batch),
            });
        }
    }
}
