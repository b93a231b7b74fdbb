//! A message as one queue holds it.

use crate::batch::cache::{Cache, Resident};
use crate::keys::{Map, QueueKey, SubscriberKey, Subscription};
use crate::message::annotations::Annotations;
use crate::queues::requeues::Requeues;
use crate::settings::queue::QueueSettings;
use leveret_codec::Message;
use leveret_store::{Seq, Stored};
use slotmap::{Key, KeyData};

/// Lanes 0 to 255 are the priorities, or the shares of the keys. This lane has the messages whose wait for a retry is
/// over.
pub(crate) const RETRIED_LANE: u16 = 256;
/// This lane has the messages that wait for a time, and not for a subscriber.
pub(crate) const WAITING_LANE: u16 = 257;

pub(crate) struct Entry {
    pub(super) seq: Seq,
    /// On the wall clock, or 0 for never.
    pub(super) expires_at: u64,
    pub(super) body_bytes: u32,
    /// These survive a restart only if the queue counts them.
    pub(super) requeues: Requeues,
    /// `None` if only the store has the message.
    pub(super) message: Option<Resident>,
}

impl Entry {
    pub(super) fn from_store(Stored { seq, due_at, requeues, body_bytes, message }: Stored, cache: &Cache) -> Self {
        let requeues = if seq.lane() == RETRIED_LANE {
            let noted = Annotations::parse(message.parts().annotations);
            Requeues::new(requeues.max(noted.requeues), noted.returns)
        } else {
            Requeues::new(requeues, 0)
        };
        Self { seq, expires_at: due_at, body_bytes, requeues, message: Some(cache.admit(message)) }
    }

    /// For packing, which gives up the message.
    #[inline]
    pub(super) fn to_words(&self) -> [u64; 4] {
        [self.seq.to_bits(), self.body_bytes.into(), self.expires_at, self.requeues.0.into()]
    }

    #[inline]
    pub(super) fn from_words([seq, body_bytes, expires_at, requeues]: [u64; 4]) -> Self {
        let (body_bytes, requeues) = (body_bytes as u32, Requeues(requeues as u32));
        Self { seq: Seq::from_bits(seq), expires_at, body_bytes, requeues, message: None }
    }

    /// For a message that leaves from a subscriber's hands if `is_leased`, and else from its queue.
    pub fn leaving(&self, is_leased: bool) -> Leaving {
        Leaving { seq: self.seq, body_bytes: self.body_bytes, deliveries: self.requeues.count() + u32::from(is_leased) }
    }

    /// `None` if only the store has the message.
    #[inline]
    pub fn message(&self) -> Option<&Message> {
        self.message.as_deref()
    }

    #[inline]
    pub(super) fn has_expired(&self, wall_us: u64) -> bool {
        self.expires_at != 0 && self.expires_at <= wall_us
    }

    /// Takes the entry's message out of `bodies`, if it lacks one.
    pub(super) fn restore(&mut self, bodies: &mut Map<Seq, Message>, cache: &Cache) {
        if self.message.is_none() {
            self.message = bodies.swap_remove(&self.seq).map(|message| cache.admit(message));
        }
    }
}

/// What history needs to know of a message that is about to leave its queue.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Leaving {
    pub seq: Seq,
    pub body_bytes: u32,
    pub deliveries: u32,
}

impl From<&Stored> for Leaving {
    fn from(stored: &Stored) -> Self {
        Self { seq: stored.seq, body_bytes: stored.body_bytes, deliveries: stored.requeues }
    }
}

/// A message that a client has been given. Its queue keeps it until the lease is settled.
#[must_use]
pub struct Lease {
    pub(super) queue: QueueKey,
    /// The subscriber that owes an answer for the message, if any does.
    pub(super) subscriber: Option<SubscriberKey>,
    pub(super) entry: Entry,
}

impl Lease {
    #[inline]
    pub fn queue(&self) -> QueueKey {
        self.queue
    }

    #[inline]
    pub fn subscription(&self) -> Option<Subscription> {
        self.subscriber.map(|subscriber| Subscription { queue: self.queue, subscriber })
    }

    /// For a [`crate::PackedMap`]. Those that change most from one lease to the next come first.
    #[inline]
    pub fn to_words(&self) -> [u64; 6] {
        let [seq, body_bytes, expires_at, requeues] = self.entry.to_words();
        let subscriber = self.subscriber.map_or(0, |key| key.data().as_ffi());
        [seq, body_bytes, expires_at, self.queue.data().as_ffi(), subscriber, requeues]
    }

    /// Of a lease and its copies, only one may be settled.
    #[inline]
    pub fn from_words([seq, body_bytes, expires_at, queue, subscriber, requeues]: [u64; 6]) -> Self {
        Self {
            queue: KeyData::from_ffi(queue).into(),
            subscriber: (subscriber != 0).then(|| KeyData::from_ffi(subscriber).into()),
            entry: Entry::from_words([seq, body_bytes, expires_at, requeues]),
        }
    }

    pub(crate) fn leaving(&self) -> Leaving {
        self.entry.leaving(true)
    }

    pub(crate) fn body_bytes(&self) -> u32 {
        self.entry.body_bytes
    }

    /// `None` if it has given up its body.
    pub(crate) fn message(&self) -> Option<&Message> {
        self.entry.message()
    }

    /// Whether one more requeue would be over the queue's delivery limit.
    pub(crate) fn is_last_allowed(&self, settings: &QueueSettings) -> bool {
        settings.delivery_limit.is_some_and(|limit| self.entry.requeues.count() >= limit)
    }

    /// Where to read the message back from, if it has given up its body.
    pub(crate) fn missing_body(&self) -> Option<Seq> {
        self.entry.message.is_none().then_some(self.entry.seq)
    }

    pub(crate) fn restore(&mut self, bodies: &mut Map<Seq, Message>, cache: &Cache) {
        self.entry.restore(bodies, cache);
    }
}

/// `count` messages that lie among the `span` numbers from `first`, with no other live message between them.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Span {
    pub first: Seq,
    pub span: u64,
    pub count: u64,
    pub body_bytes: u64,
}

impl Span {
    #[inline]
    pub fn one(seq: Seq, body_bytes: u32) -> Self {
        Self { first: seq, span: 1, count: 1, body_bytes: body_bytes.into() }
    }

    /// Adds the entry if it has the next number, and returns whether it did.
    #[inline]
    pub fn extend(&mut self, entry: &Entry) -> bool {
        let is_next = entry.seq.to_bits() == self.first.to_bits() + self.span;
        if is_next {
            (self.span, self.count) = (self.span + 1, self.count + 1);
            self.body_bytes += u64::from(entry.body_bytes);
        }
        is_next
    }
}

/// The fewest spans that cover `entries`, in their order.
pub(super) fn spans_of(entries: impl Iterator<Item = Entry>) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    for entry in entries {
        if !spans.last_mut().is_some_and(|last| last.extend(&entry)) {
            spans.push(Span::from(&entry));
        }
    }
    spans
}

impl From<&Entry> for Span {
    #[inline]
    fn from(entry: &Entry) -> Self {
        Self::one(entry.seq, entry.body_bytes)
    }
}
