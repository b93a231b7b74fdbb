//! The deliveries that a channel's client has yet to answer, and the room that those leave for more.

use crate::channel::unacked::{Allowance, Stub, Unacked, Unanswered};
use crate::outbox::resume_parked;
use leveret_broker::definition::QueueKind;
use leveret_broker::{Broker, ClientKey, Lease, Recipient, Subscription, Verdict};
use std::collections::VecDeque;
use std::iter;

/// Each unacknowledged message costs memory, even without its body. Past this many, deliveries wait as at a prefetch.
pub(super) const UNACKED_MAX: u32 = 1_000_000;

#[derive(Default)]
pub(crate) struct Outstanding {
    last_tag: u64,
    pub unacked: Unacked,
    /// No open delivery times out before this, on the monotonic clock.
    first_deadline: u64,
    /// The limit that the channel's consumers share, or 0 for none.
    shared_prefetch: u16,
    /// Open deliveries to consumers, and those of them that count toward `shared_prefetch`.
    to_consumers: u32,
    shared: u32,
    /// Subscriptions that wait for the channel to have room: under `shared_prefetch`, and under [`UNACKED_MAX`].
    sharing: VecDeque<Subscription>,
    parked: Vec<Subscription>,
}

/// A quorum queue's consumers ignore a shared prefetch.
#[inline]
pub(super) fn shares_prefetch(to: &Recipient) -> bool {
    to.queue_kind == QueueKind::Classic
}

/// The room that some answers have freed.
#[derive(Default)]
pub(super) struct Freed {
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

    pub(super) fn set_shared_prefetch(&mut self, prefetch: u16) {
        self.shared_prefetch = prefetch;
    }

    /// How many more deliveries the channel has room for, for this consumer.
    #[inline]
    pub fn room(&self, to: &Recipient) -> u32 {
        match self.shared_prefetch {
            _ if to.terms.is_auto_ack => u32::MAX,
            limit @ 1.. if shares_prefetch(to) => u32::from(limit).saturating_sub(self.shared),
            _ => UNACKED_MAX.saturating_sub(self.to_consumers),
        }
    }

    pub fn park(&mut self, to: &Recipient) {
        if self.shared_prefetch > 0 && shares_prefetch(to) {
            self.sharing.push_back(to.subscription);
        } else {
            self.parked.push(to.subscription);
        }
    }

    /// Whether the shared prefetch has room that a subscription waits for.
    #[inline]
    pub(super) fn has_room_to_share(&self) -> bool {
        !self.sharing.is_empty() && (self.shared_prefetch == 0 || self.shared < self.shared_prefetch.into())
    }

    /// The subscription that has waited longest for the shared prefetch, if that has room.
    pub fn next_to_share(&mut self) -> Option<Subscription> {
        if self.has_room_to_share() { self.sharing.pop_front() } else { None }
    }

    /// The tag that the next delivery will have.
    #[inline]
    pub(super) fn next_tag(&self) -> u64 {
        self.last_tag + 1
    }

    /// A delivery that needs no answer has been written.
    #[inline]
    pub(super) fn use_tag(&mut self) {
        self.last_tag += 1;
    }

    /// A delivery that needs an answer has been written.
    #[inline]
    pub(super) fn add(&mut self, lease: Lease, is_shared: bool, allowance: Allowance) {
        self.last_tag += 1;
        let stub = Stub { tag: self.last_tag, subscription: lease.subscription(), is_shared, allowance };
        self.to_consumers += u32::from(stub.subscription.is_some());
        self.shared += u32::from(is_shared);
        self.first_deadline = self.first_deadline.min(allowance.deadline);
        self.unacked.push(Unanswered { stub, lease });
    }

    /// Settles the deliveries that `next` takes from the open ones, until it yields `None`.
    #[inline]
    pub(super) fn settle(
        &mut self,
        broker: &mut Broker,
        client: ClientKey,
        verdict: Verdict,
        mut next: impl FnMut(&mut Unacked) -> Option<Unanswered>,
    ) {
        let mut freed = Freed::default();
        let leases = iter::from_fn(|| next(&mut self.unacked)).map(|Unanswered { stub, lease }| {
            freed.add(&stub);
            lease
        });
        broker.settle(Some(client), verdict, leases);
        self.release(broker, freed);
    }

    pub fn settle_up_to(&mut self, broker: &mut Broker, client: ClientKey, tag_max: u64, verdict: Verdict) {
        self.settle(broker, client, verdict, |unacked| unacked.take_oldest(tag_max));
    }

    /// Gives the room of settled deliveries back to their consumers, and to those that wait for the channel.
    pub(super) fn release(&mut self, broker: &mut Broker, freed: Freed) {
        self.shared -= freed.shared;
        for &(subscription, credit) in &freed.credit {
            self.to_consumers -= credit;
            broker.grant(subscription, credit);
        }
        if !freed.credit.is_empty() {
            resume_parked(broker, &mut self.parked);
        }
    }

    /// The time that a delivery was allowed, if it has gone unanswered, or `uncommitted`, for longer.
    pub(super) fn overdue(&mut self, uncommitted: &[Stub], now_us: u64) -> Option<u64> {
        self.unacked.shrink();
        if self.first_deadline > now_us {
            return None;
        }
        let open = self.unacked.iter().map(|unanswered| &unanswered.stub).chain(uncommitted);
        let first = open.map(|stub| stub.allowance).min_by_key(|allowance| allowance.deadline);
        self.first_deadline = first.map_or(u64::MAX, |allowance| allowance.deadline);
        first.filter(|allowance| allowance.deadline <= now_us).map(|allowance| allowance.timeout_us)
    }
}
