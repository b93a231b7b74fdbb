use crate::validate::{Validity, countable, require};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Why a message left a queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Acknowledged,
    /// The message entered another queue in the same batch.
    Moved,
    Dropped(DropReason),
    /// The message entered another lane of the same queue in the same batch, which does not count as entering again.
    ChangedLane,
}

/// Stored by position, so a new reason goes at the end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum DropReason {
    Unroutable,
    Rejected,
    Expired,
    MaxLength,
    DeliveryLimit,
    QueueExpired,
    Purged,
    Deleted,
    Undelivered,
    Cancelled,
    Duplicate,
    /// It was among the oldest in a stream that had outgrown its size or its age.
    Retention,
}

impl DropReason {
    pub const ALL: [Self; 12] = [
        Self::Unroutable,
        Self::Rejected,
        Self::Expired,
        Self::MaxLength,
        Self::DeliveryLimit,
        Self::QueueExpired,
        Self::Purged,
        Self::Deleted,
        Self::Undelivered,
        Self::Cancelled,
        Self::Duplicate,
        Self::Retention,
    ];

    /// The name that `x-death` and people know it by.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unroutable => "unroutable",
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::MaxLength => "maxlen",
            Self::DeliveryLimit => "delivery_limit",
            Self::QueueExpired => "queue_expired",
            Self::Purged => "purged",
            Self::Deleted => "deleted",
            Self::Undelivered => "undelivered",
            Self::Cancelled => "cancelled",
            Self::Duplicate => "duplicate",
            Self::Retention => "retention",
        }
    }
}

/// What became of every message that entered.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Books {
    pub entered: u64,
    pub acknowledged: u64,
    pub moved: u64,
    pub dropped: BTreeMap<DropReason, u64>,
}

impl Books {
    #[inline]
    pub fn record_exit(&mut self, exit: Exit, count: u64) {
        match exit {
            Exit::Acknowledged => self.acknowledged += count,
            Exit::Moved => self.moved += count,
            Exit::Dropped(reason) if count > 0 => *self.dropped.entry(reason).or_default() += count,
            Exit::Dropped(_) => {}
            Exit::ChangedLane => self.entered -= count,
        }
    }

    /// Counts messages that were dropped without being held.
    pub fn tally(&mut self, reason: DropReason, count: u64) {
        self.entered += count;
        self.record_exit(Exit::Dropped(reason), count);
    }

    pub fn dropped_for(&self, reason: DropReason) -> u64 {
        self.dropped.get(&reason).copied().unwrap_or(0)
    }

    /// How many messages must still be held for the books to balance.
    pub fn held(&self) -> u64 {
        self.entered - self.exits()
    }

    pub(crate) fn exits(&self) -> u64 {
        self.acknowledged + self.moved + self.dropped.values().sum::<u64>()
    }

    pub(crate) fn check(&self, held: u64) -> Validity {
        let places = || [held, self.acknowledged, self.moved].into_iter().chain(self.dropped.values().copied());
        countable(places().chain([self.entered]))?;
        require(places().sum::<u64>() == self.entered, "the books do not balance")
    }

    /// Adds the books of a queue that was deleted, with whatever it still held dropped for `reason`.
    pub fn absorb(&mut self, mut closed: Books, reason: DropReason) {
        closed.record_exit(Exit::Dropped(reason), closed.held());
        self.add(&closed);
    }

    pub fn add(&mut self, other: &Books) {
        self.entered += other.entered;
        self.acknowledged += other.acknowledged;
        self.moved += other.moved;
        other.dropped.iter().for_each(|(&reason, &count)| self.record_exit(Exit::Dropped(reason), count));
    }
}
