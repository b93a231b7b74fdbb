//! The opaque strings that name a message or a place in a list.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use leveret_broker::jobs::Held;
use leveret_store::Seq;

/// The order of a list of messages. A cursor holds only for the order that it was made in.
#[derive(Clone, Copy)]
pub enum Order {
    /// Delayed messages soonest first, and lost ones newest first.
    Time,
    /// As a queue would deliver them.
    Delivery,
    /// Queue by queue, in the order of arrival.
    Arrival,
    /// History, latest first.
    Departure,
}

/// What an opaque string stands for.
#[derive(Clone, Copy)]
pub enum OpaqueKind {
    Id,
    /// A cursor in a list of messages or, with no order, in a list of something else.
    Cursor(Option<Order>),
}

/// Names one copy of a message.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct HeldId {
    /// The id of the queue's definition.
    pub queue: u64,
    seq_bits: u64,
    /// When the message entered the queue. A queue that is not durable uses its numbers again after a restart.
    since: u64,
}

impl HeldId {
    pub fn of(held: &Held) -> Self {
        Self { queue: held.queue_id.definition().0, seq_bits: held.stored.seq.to_bits(), since: held.since }
    }

    pub fn parse(text: &str) -> Option<Self> {
        decode(OpaqueKind::Id, text).map(|[queue, seq_bits, since]| Self { queue, seq_bits, since })
    }

    pub fn text(self) -> String {
        encode(OpaqueKind::Id, [self.queue, self.seq_bits, self.since])
    }

    pub fn seq(self) -> Seq {
        Seq::from_bits(self.seq_bits)
    }
}

/// The string ends in a checksum. Without that, one that is mistyped or of another kind could name something else.
pub fn encode<const N: usize>(kind: OpaqueKind, numbers: [u64; N]) -> String {
    let salt = match kind {
        OpaqueKind::Id => 0,
        OpaqueKind::Cursor(None) => 1,
        OpaqueKind::Cursor(Some(order)) => 2 + order as u8,
    };
    let bytes = numbers.map(u64::to_be_bytes).concat();
    let checksum = crc32fast::hash(&[&[salt], &bytes[..]].concat());
    BASE64_URL_SAFE_NO_PAD.encode([&bytes[..], &checksum.to_be_bytes()[..3]].concat())
}

pub fn decode<const N: usize>(kind: OpaqueKind, text: &str) -> Option<[u64; N]> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
    let numbers = <[_; N]>::try_from(bytes.as_chunks().0).ok()?.map(u64::from_be_bytes);
    (encode(kind, numbers) == text).then_some(numbers)
}
