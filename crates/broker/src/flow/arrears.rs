//! What a publisher must wait for, because of where its last message went or its next will go. Looking ahead also
//! catches those who have no last message, since they open a channel or make a request for each.

use crate::access::principal::Principal;
use crate::catalog::state::Catalog;
use crate::flow::route::{self, Publish};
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
    /// A queue that the publisher has found far over its limit.
    overrun: Option<QueueKey>,
    /// The first of these is over at once.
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

    /// For a message that has yet to be published, and whose body is not needed.
    #[cold]
    pub fn ahead_of(catalog: &Catalog, queues: &mut QueuesMut, who: &Principal, publish: Publish) -> Self {
        let Some(targets) = route::look_ahead(catalog, who, publish) else { return Self::default() };
        Self::of(targets.queues.len(), targets.queues.iter().copied().rfind(|&key| is_overrun(queues, key)))
    }

    /// While the pipeline is full, the store must first catch up with all that it has been given so far.
    pub fn one_round() -> Self {
        Self { rounds: 2, ..Self::default() }
    }

    pub fn overrun(self) -> Option<QueueKey> {
        self.overrun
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
        self.overrun.take_if(|&mut key| !is_overrun(queues, key));
        let records = &queues.batch.records;
        if !queues.batch.is_full() {
            self.rounds = 0;
        } else if self.rounds > 0 && records.applied() >= self.round_end {
            (self.rounds, self.round_end) = (self.rounds - 1, records.latest_ticket());
        }
        self.is_empty()
    }
}

pub(super) fn is_overrun(queues: &mut QueuesMut, key: QueueKey) -> bool {
    queues.try_open::<Work>(key).is_some_and(|queue| queue.is_overrun())
}
