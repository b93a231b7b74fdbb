//! What the journal records: outcomes, never requests, so that replay needs no routing and no clock.

use crate::{DropReason, Exit, Message};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Names a virtual host, user, exchange, queue or binding. Later definitions have higher ids.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DefinitionId(pub u64);

/// A queue's [`DefinitionId`], and whether the queue outlives the process. A queue declared again gets a new one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QueueId(u64);

impl QueueId {
    pub const fn new(definition: DefinitionId, durable: bool) -> Self {
        Self(definition.0 << 1 | durable as u64)
    }

    pub fn definition(self) -> DefinitionId {
        DefinitionId(self.0 >> 1)
    }

    #[inline]
    pub fn is_durable(self) -> bool {
        self.0 & 1 == 1
    }
}

/// A message's place in its queue: a lane (below 1,024), then a number that rises across all lanes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Seq(u64);

impl Seq {
    pub const MIN: Self = Self(0);
    pub const MAX: Self = Self(u64::MAX);
    const NUMBER_BITS: u32 = 54;

    #[inline]
    pub fn new(lane: u16, number: u64) -> Self {
        debug_assert!(number >> Self::NUMBER_BITS == 0 && lane >> (u64::BITS - Self::NUMBER_BITS) == 0);
        Self(u64::from(lane) << Self::NUMBER_BITS | number)
    }

    /// A number with the same order.
    #[inline]
    pub fn to_bits(self) -> u64 {
        self.0
    }

    pub fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    #[inline]
    pub fn lane(self) -> u16 {
        (self.0 >> Self::NUMBER_BITS) as u16
    }

    #[inline]
    pub fn number(self) -> u64 {
        self.0 & ((1 << Self::NUMBER_BITS) - 1)
    }
}

// Stored with the lane in the low bits, which keeps the varint short.
impl Serialize for Seq {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.rotate_right(Self::NUMBER_BITS).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Seq {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        u64::deserialize(deserializer).map(|stored| Self(stored.rotate_left(Self::NUMBER_BITS)))
    }
}

/// Stored by position, so a new kind goes at the end and an old one never changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record {
    /// An engine started. Until it writes `Stopped`, a consumer may have seen any message.
    Started,
    /// The engine stopped in good order, and the `Seen` records before this one are complete.
    Stopped,
    /// Adds or replaces a definition. Its body means nothing to the store.
    Define {
        id: DefinitionId,
        #[serde(with = "serde_bytes")]
        body: Vec<u8>,
    },
    Undefine {
        id: DefinitionId,
    },
    /// Removes a queue's definition, and drops all that it holds. With no reason, its books are not kept either.
    DeleteQueue {
        queue: QueueId,
        reason: Option<DropReason>,
    },
    /// `due_at` places the message in the index of what falls due. 0 leaves it out.
    Enqueue {
        queue: QueueId,
        seq: Seq,
        due_at: u64,
        message: Message,
    },
    /// Follows an `Enqueue` or another copy, and enqueues the same message. A fan-out thus journals its body once.
    EnqueueCopy {
        queue: QueueId,
        seq: Seq,
        due_at: u64,
    },
    /// Removes whatever the lane of `first` holds among the next `span` numbers. Their bodies add up to `body_bytes`.
    Remove {
        queue: QueueId,
        first: Seq,
        span: u64,
        body_bytes: u64,
        exit: Exit,
    },
    /// Consumers have now given the message back `count` times.
    Requeued {
        queue: QueueId,
        seq: Seq,
        count: u32,
    },
    /// In the lane of `below`, no consumer has seen that message or any later one.
    Seen {
        queue: QueueId,
        below: Seq,
    },
    /// This many messages came at time `at`, and were dropped without being held.
    Tally {
        queue: QueueId,
        reason: DropReason,
        count: u64,
        at: u64,
    },
    /// Adds an item to history for each of some messages. Like the next two, it comes before their removal.
    Keep(Box<Keeping>),
    /// Puts what [`Self::Remove`] would remove in the queue `to` as well, under the same numbers, without copying it.
    Share {
        queue: QueueId,
        first: Seq,
        span: u64,
        body_bytes: u64,
        to: QueueId,
    },
    /// As `Share`, for all that the queue holds.
    ShareAll {
        queue: QueueId,
        to: QueueId,
    },
    /// As [`Self::Remove`], for history. A member that could not read a message has no item for it, and so may hold
    /// fewer bytes than this says.
    Forget {
        queue: QueueId,
        first: Seq,
        span: u64,
        body_bytes: u64,
    },
    /// Stands for the records of messages that entered and were acknowledged within one batch.
    Passed {
        queue: QueueId,
        passage: Passage,
    },
}

/// Some messages that a queue has had, and that were never stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passage {
    pub count: u64,
    /// Their numbers are below this.
    pub next_number: u64,
    /// When the latest came.
    pub last_at: u64,
}

impl Passage {
    #[inline]
    pub fn add(&mut self, other: Self) {
        self.count += other.count;
        self.next_number = self.next_number.max(other.next_number);
        self.last_at = self.last_at.max(other.last_at);
    }
}

/// What history is to have of some messages that leave one queue in the same way.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keeping {
    pub leavers: Leavers,
    /// When the first message left, in nanoseconds since the Unix epoch. Each next one left a nanosecond later.
    pub left_at: u64,
    /// How they left. It means nothing to the store.
    #[serde(with = "serde_bytes")]
    pub note: Vec<u8>,
    /// Each gets one number for each message, whether it takes the message or not.
    pub keepers: Vec<(QueueId, Detail)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Leavers {
    /// They leave in order of seq.
    Held { queue: QueueId, runs: Vec<LeavingRun> },
    /// A message that was turned away when the queue's next number was `number`.
    Unheld { number: u64, message: Message },
}

/// `count` messages with consecutive numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeavingRun {
    pub first: Seq,
    pub count: u64,
    pub deliveries: u32,
}

/// Which messages a queue of history takes, and how much of each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Detail {
    /// The ids and the address of those that have an id.
    Trail,
    Whole,
    WholeIfPersistent,
}
