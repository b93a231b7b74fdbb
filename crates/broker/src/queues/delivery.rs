//! How messages leave a queue for a client: in runs, which a session pulls for as long as it has room.

use crate::batch::cache::Cache;
use crate::definition::QueueKind;
use crate::keys::{ClientKey, QueueKey, SubscriberKey, Subscription};
use crate::message::annotations::Annotations;
use crate::queues::entry::{Entry, Lease};
use crate::queues::ready::Ready;
use crate::queues::subscribers::Terms;
use leveret_codec::Message;
use leveret_store::Ticket;

/// A subscriber, as a session needs to know it.
pub struct Recipient<'a> {
    pub client: ClientKey,
    pub subscription: Subscription,
    pub terms: &'a Terms,
    pub queue_kind: QueueKind,
    /// The queue will drop messages that have to wait, so the session should take more than it otherwise would.
    pub is_perishable: bool,
    /// About the size of the next message.
    pub head_bytes: u64,
}

/// The sessions, as queues see them.
pub trait Sink {
    /// How many more messages the recipient's session would take now, whatever the subscriber's credit.
    fn room(&self, to: &Recipient) -> u32;

    /// The recipient had no room, and is passed over until its session resumes the subscription.
    fn park(&mut self, to: &Recipient);

    /// The recipient has room, so its session must take at least one message of the run.
    fn take(&mut self, to: &Recipient, run: &mut Run);
}

/// One message on its way to a client.
pub struct Delivery<'a> {
    pub message: &'a Message,
    pub is_redelivered: bool,
    /// How many deliveries of the message have failed before, if its queue counts them.
    pub failures: u32,
    /// How many messages the queue has ready behind this one.
    pub remaining: u64,
}

/// What a run must observe. The queue works it out once for all the run's messages.
pub(super) struct RunTerms {
    pub queue: QueueKey,
    pub subscriber: Option<SubscriberKey>,
    pub hold: Option<Ticket>,
    pub timeout_us: Option<u64>,
    pub length_max: u32,
    pub wall_us: u64,
}

/// What a run came to.
#[derive(Default, Clone, Copy)]
pub(super) struct RunTotals {
    pub count: u32,
    pub redelivered: u32,
    pub body_bytes: u64,
}

/// The messages at the head of one queue that one client may have now.
pub struct Run<'a> {
    terms: RunTerms,
    ready: &'a mut Ready,
    cache: &'a Cache,
    totals: RunTotals,
}

impl<'a> Run<'a> {
    /// The head must be in memory, with its body.
    pub(super) fn new(terms: RunTerms, ready: &'a mut Ready, cache: &'a Cache) -> Self {
        Self { terms, ready, cache, totals: RunTotals::default() }
    }

    /// The batch that must be safe before the client sees any of these messages.
    #[inline]
    pub fn hold(&self) -> Option<Ticket> {
        self.terms.hold
    }

    /// How long the client may leave them unanswered, if the subscriber or the queue sets that.
    #[inline]
    pub fn timeout_us(&self) -> Option<u64> {
        self.terms.timeout_us
    }

    /// About the size of the next message.
    #[inline]
    pub fn head_bytes(&self) -> u64 {
        self.ready.head().map_or(0, |head| self.ready.head_bytes(head))
    }

    /// Has `send` write the next message, and returns its lease. `None` once the run is over.
    #[inline(always)]
    pub fn next(&mut self, send: impl FnOnce(Delivery)) -> Option<Lease> {
        let head = self.ready.head().filter(|_| self.totals.count < self.terms.length_max)?;
        // The queue has judged the first message, which may be having the one instant that a TTL of zero allows.
        let is_fit =
            |it: &&Entry| it.message.is_some() && (self.totals.count == 0 || !it.has_expired(self.terms.wall_us));
        self.ready.peek(head).filter(is_fit)?;

        let mut entry = self.ready.pop(head);
        let message = entry.message.as_deref().expect("just seen");
        let failures = match entry.requeues {
            // As in RabbitMQ, a quorum queue shows a dead letter's rejections until it is requeued.
            0 if self.ready.kind() == QueueKind::Quorum => Annotations::rejections_of(message),
            requeues => requeues,
        };
        let is_redelivered = self.ready.mark_seen(entry.seq) || failures > 0;
        send(Delivery { message, is_redelivered, failures, remaining: self.ready.count });
        self.totals.count += 1;
        self.totals.redelivered += u32::from(is_redelivered);
        self.totals.body_bytes += u64::from(entry.body_bytes);
        // Most deliveries are acknowledged, and then the body is never needed again.
        if self.cache.is_half_full() {
            entry.message = None;
        }
        Some(Lease { queue: self.terms.queue, subscriber: self.terms.subscriber, entry })
    }

    pub(super) fn finish(self) -> RunTotals {
        self.totals
    }
}
