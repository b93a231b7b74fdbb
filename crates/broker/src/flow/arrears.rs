//! What a publisher must wait for before its next message, because of where its last one went.

use crate::batch::budget::Use;
use crate::keys::QueueKey;
use crate::queues::table::QueuesMut;
use crate::queues::work::state::Work;
use leveret_store::Ticket;

/// A copy takes little of the pipeline, but much of the store's time. So while the pipeline is full, a fan-out waits for
/// the store to catch up once for each this many queues. A few wide ones would otherwise leave no room for others.
pub(super) const WIDE_QUEUES: usize = 256;
const ROUNDS_MAX: usize = 8;

#[derive(Clone, Copy, Default)]
pub(crate) struct Arrears {
    /// A queue that the publisher has pushed far over its limit.
    overrun: Option<QueueKey>,
    rounds: usize,
    /// The batch with which the current round ends.
    round_end: Ticket,
}

impl Arrears {
    /// For a message that went to this many queues.
    #[inline]
    pub fn of(queues: usize, overrun: Option<QueueKey>) -> Self {
        Self { overrun, rounds: (queues / WIDE_QUEUES).min(ROUNDS_MAX), round_end: Ticket::default() }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.overrun.is_none() && self.rounds == 0
    }

    pub fn add(&mut self, more: Self) {
        (self.overrun, self.rounds) = (more.overrun.or(self.overrun), more.rounds.max(self.rounds));
    }

    /// Strikes off what is over, and returns whether that is all.
    pub fn pay(&mut self, queues: &mut QueuesMut) -> bool {
        self.overrun.take_if(|&mut key| !queues.try_open::<Work>(key).is_some_and(|queue| queue.is_overrun()));
        let records = &queues.batch.records;
        if records.pipeline_bytes() < queues.batch.budget.limit(Use::Pipeline) {
            self.rounds = 0;
        } else if self.rounds > 0 && records.applied() >= self.round_end {
            (self.rounds, self.round_end) = (self.rounds - 1, records.latest_ticket());
        }
        self.is_empty()
    }
}
