//! The deliveries that a channel's client has yet to answer, and the room that those leave for more.

use crate::channel::unacked::{Allowance, Stub, Unacked, Unanswered, queues_of};
use leveret_broker::definition::QueueKind;
use leveret_broker::{Broker, Budget, Charge, ClientKey, Lease, QueueKey, Recipient, Subscription, Use, Verdict};
use std::collections::VecDeque;
use std::iter;

/// Each unacknowledged message costs memory, even without its body. Past this many, deliveries wait as at a prefetch.
pub const UNACKED_MAX: u32 = 1_000_000;
/// The same once three quarters of the memory for leases are taken, and once all of it is.
const TIGHT_UNACKED_MAX: u32 = 1024;
const SPENT_UNACKED_MAX: u32 = 8;
/// How many queues a channel remembers as the sources of its open deliveries.
const SOURCES_MAX: usize = 16;
/// Up to this many deliveries are gone through to find their queues, even if the sources are known.
const SCANNED_MAX: usize = 10_000;

#[inline]
pub fn unacked_max(budget: &Budget) -> u32 {
    match (budget.used(Use::Leases), budget.limit(Use::Leases)) {
        (used, limit) if used < limit / 4 * 3 => UNACKED_MAX,
        (used, limit) if used < limit => TIGHT_UNACKED_MAX,
        _ => SPENT_UNACKED_MAX,
    }
}

#[derive(Default)]
pub struct Outstanding {
    last_tag: u64,
    pub unacked: Unacked,
    charge: Charge,
    /// Every queue that has had a delivery open since none was, unless there are more than [`SOURCES_MAX`].
    sources: Vec<QueueKey>,
    /// How many of the channel's answers are still being settled.
    pub settlements: u32,
    /// No open delivery times out before this, on the monotonic clock.
    first_deadline: u64,
    /// The limit that the channel's consumers share, or 0 for none.
    shared_prefetch: u16,
    /// Open deliveries to consumers, and those of them that count toward `shared_prefetch`.
    to_consumers: u32,
    shared: u32,
    /// Subscriptions that wait for the channel to have room: under `shared_prefetch`, and under [`unacked_max`].
    sharing: VecDeque<Subscription>,
    parked: VecDeque<Subscription>,
}

/// Only a classic queue's consumers heed a shared prefetch.
#[inline]
pub fn shares_prefetch(to: &Recipient) -> bool {
    to.queue_kind == QueueKind::Classic
}

/// The room that some answers have freed.
#[derive(Default)]
pub struct Freed {
    /// Each subscription with the credit that it gets back, in runs.
    credit: Vec<(Subscription, u32)>,
    shared: u32,
}

impl Freed {
    #[inline]
    pub fn add(&mut self, stub: &Stub) {
        let Some(subscription) = stub.subscription else { return };
        self.shared += u32::from(stub.is_shared);
        match self.credit.last_mut() {
            Some((last, credit)) if *last == subscription => *credit += 1,
            _ => self.credit.push((subscription, 1)),
        }
    }
}

impl Outstanding {
    pub fn shared_prefetch(&self) -> u16 {
        self.shared_prefetch
    }

    pub fn set_shared_prefetch(&mut self, prefetch: u16) {
        self.shared_prefetch = prefetch;
    }

    /// How many more deliveries the channel has room for, for this consumer.
    #[inline]
    pub fn room(&self, to: &Recipient, budget: &Budget) -> u32 {
        let room = if to.terms.is_auto_ack { u32::MAX } else { unacked_max(budget).saturating_sub(self.to_consumers) };
        self.shared_room(to).map_or(room, |shared| shared.min(room))
    }

    /// Whether only an answer can make room for another delivery.
    pub fn is_full(&self, budget: &Budget) -> bool {
        self.to_consumers >= unacked_max(budget)
    }

    #[inline]
    fn shared_room(&self, to: &Recipient) -> Option<u32> {
        let is_sharing = self.shared_prefetch > 0 && shares_prefetch(to) && !to.terms.is_auto_ack;
        is_sharing.then(|| u32::from(self.shared_prefetch).saturating_sub(self.shared))
    }

    pub fn park(&mut self, to: &Recipient) {
        if self.shared_room(to) == Some(0) {
            self.sharing.push_back(to.subscription);
        } else {
            self.parked.push_back(to.subscription);
        }
    }

    #[inline]
    pub fn recharge(&mut self, budget: &Budget) {
        self.charge.set(budget, Use::Leases, self.unacked.bytes());
    }

    /// Gives back the memory of a burst that is over, and resumes the consumers for which others have freed some.
    pub fn sweep(&mut self, broker: &mut Broker) {
        self.unacked.shrink();
        self.recharge(broker.budget());
        self.resume_parked(broker);
    }

    /// Resumes those that have waited longest, and no more than could each take a message.
    fn resume_parked(&mut self, broker: &mut Broker) {
        let room = unacked_max(broker.budget()).saturating_sub(self.to_consumers) as usize;
        self.parked.drain(..room.min(self.parked.len())).for_each(|subscription| broker.resume(subscription));
    }

    /// Whether the shared prefetch has room that a subscription waits for.
    #[inline]
    pub fn has_room_to_share(&self) -> bool {
        !self.sharing.is_empty() && (self.shared_prefetch == 0 || self.shared < self.shared_prefetch.into())
    }

    /// The subscription that has waited longest for the shared prefetch, if that has room.
    pub fn next_to_share(&mut self) -> Option<Subscription> {
        if self.has_room_to_share() { self.sharing.pop_front() } else { None }
    }

    /// Call this before each run of deliveries.
    #[inline]
    pub fn note_source(&mut self, queue: QueueKey) {
        if self.unacked.is_empty() {
            self.sources.clear();
        }
        if self.sources.len() <= SOURCES_MAX && !self.sources.contains(&queue) {
            self.sources.push(queue);
        }
    }

    /// At least the queues of `deliveries`, which were open until now. Going through a million takes too long.
    pub fn sources_of(&self, deliveries: &Unacked) -> Vec<QueueKey> {
        let is_known = self.sources.len() <= SOURCES_MAX && deliveries.len() > SCANNED_MAX;
        if is_known { self.sources.clone() } else { queues_of(deliveries).into_iter().collect() }
    }

    /// The tag that the next delivery will have.
    #[inline]
    pub fn next_tag(&self) -> u64 {
        self.last_tag + 1
    }

    /// A delivery that needs no answer has been written.
    #[inline]
    pub fn use_tag(&mut self) {
        self.last_tag += 1;
    }

    /// A delivery that needs an answer has been written.
    #[inline(always)]
    pub fn add(&mut self, lease: Lease, properties_bytes: usize, is_shared: bool, allowance: Allowance) {
        self.last_tag += 1;
        let (subscription, properties_bytes) = (lease.subscription(), properties_bytes as u32);
        let stub = Stub { tag: self.last_tag, subscription, is_shared, properties_bytes, allowance };
        self.to_consumers += u32::from(stub.subscription.is_some());
        self.shared += u32::from(is_shared);
        self.first_deadline = self.first_deadline.min(allowance.deadline);
        self.unacked.insert(Unanswered { stub, lease });
    }

    /// Settles the deliveries that `next` takes from the open ones, until it yields `None`.
    #[inline]
    pub fn settle(
        &mut self,
        broker: &mut Broker,
        client: ClientKey,
        verdict: Verdict,
        mut next: impl FnMut(&mut Unacked) -> Option<Unanswered>,
    ) {
        let mut freed = Freed::default();
        let leases = iter::from_fn(
            #[inline(always)]
            || next(&mut self.unacked).inspect(|it| freed.add(&it.stub)).map(|it| it.lease),
        );
        broker.settle(Some(client), verdict, leases);
        self.release(broker, freed);
    }

    /// Gives the room of settled deliveries back to their consumers, and to those that wait for the channel.
    pub fn release(&mut self, broker: &mut Broker, freed: Freed) {
        self.recharge(broker.budget());
        self.shared -= freed.shared;
        for &(subscription, credit) in &freed.credit {
            self.to_consumers -= credit;
            broker.grant(subscription, credit);
        }
        if !self.parked.is_empty() {
            self.resume_parked(broker);
        }
    }

    /// The time that a delivery was allowed, if it has gone unanswered, or `uncommitted`, for longer.
    pub fn overdue(&mut self, uncommitted: &[Stub], now_us: u64) -> Option<u64> {
        if self.first_deadline > now_us {
            return None;
        }
        let open = self.unacked.copies(None).map(|unanswered| unanswered.stub).chain(uncommitted.iter().copied());
        let first = open.map(|stub| stub.allowance).min_by_key(|allowance| allowance.deadline);
        self.first_deadline = first.map_or(u64::MAX, |allowance| allowance.deadline);
        first.filter(|allowance| allowance.deadline <= now_us).map(|allowance| allowance.timeout_us)
    }
}
