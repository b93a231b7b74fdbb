//! What a queue or an exchange remembers of the messages that it has seen.
//!
//! A cache of keys is an annex with a TTL and a length limit. Each key is a message there, whose id is the key's digest.

use crate::definition::Contents;
use crate::queue::{Annexes, Cause, Offer, WAITING_LANE};
use crate::routing::Destination;
use crate::{Engine, QueueKey};
use leveret_store::{DropReason, Key, KeyKind, Message, MessageParts, Seq};
use leveret_wire::{Properties, Table, Value};
use sha2::{Digest as _, Sha256};

pub(crate) const EXCHANGE_KIND: &str = "x-message-deduplication";
const EXCHANGE_TTL_US: u64 = 600_000_000;

/// Stands for a key of any length. Nobody can make two keys that share one.
pub(crate) type Digest = [u8; 16];

pub(crate) fn digest(key: &[u8]) -> Digest {
    *Sha256::digest(key).first_chunk().expect("SHA-256 is longer")
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Deduplication {
    /// A queue looks among its own messages.
    WhileHeld,
    Cache {
        size: u64,
        ttl_us: Option<u64>,
    },
}

impl Deduplication {
    /// The arguments have been checked.
    pub fn of_queue(arguments: Table) -> Option<Self> {
        is_switched_on(arguments).then(|| Self::cache(arguments).unwrap_or(Self::WhileHeld))
    }

    pub fn of_exchange(matching_kind: &str, arguments: Table) -> Option<Self> {
        let default = Self::Cache { size: u64::MAX, ttl_us: Some(EXCHANGE_TTL_US) };
        (matching_kind == EXCHANGE_KIND || is_switched_on(arguments)).then(|| Self::cache(arguments).unwrap_or(default))
    }

    fn cache(arguments: Table) -> Option<Self> {
        let number = |name| arguments.get(name).and_then(Value::as_integer).map(i64::unsigned_abs);
        let (size, ttl_ms) = (number("x-cache-size"), number("x-cache-ttl"));
        size.or(ttl_ms).map(|_| Self::Cache { size: size.unwrap_or(u64::MAX), ttl_us: ttl_ms.map(|ms| ms * 1000) })
    }
}

fn is_switched_on(arguments: Table) -> bool {
    arguments.get("x-message-deduplication") == Some(Value::Bool(true))
}

impl Engine {
    /// `None` also if `filter` is gone.
    fn deduplication(&self, filter: Destination) -> Option<Deduplication> {
        match filter {
            Destination::Queue(key) => self.queues.get(key)?.settings.deduplication.as_deref().copied(),
            Destination::Exchange(key) => self.exchanges.get(key)?.deduplication,
        }
    }

    /// Where `filter` would have `key`, and under what.
    pub(crate) fn memory_of(&mut self, filter: Destination, key: &Key, digest: Digest) -> Option<(QueueKey, Key)> {
        Some(match (self.deduplication(filter)?, filter) {
            (Deduplication::WhileHeld, Destination::Queue(queue)) => (queue, key.clone()),
            _ => (
                self.annex(filter, Contents::DeduplicationKeys),
                Key { kind: KeyKind::MessageId, bytes: digest.into() },
            ),
        })
    }

    /// The lowest number in `memory` that is not over its size. Trimming may lag behind this.
    pub(crate) fn oldest_remembered(&self, memory: QueueKey) -> u64 {
        let queue = &self.queues[memory];
        queue.contents.map_or(0, |_| queue.ready.next_number.saturating_sub(queue.settings.max_length))
    }

    /// Whether a key that was found in `memory` still counts.
    pub(crate) fn is_remembered(&self, memory: QueueKey, seq: Seq, due_at: u64) -> bool {
        let has_expired = due_at != 0 && due_at <= self.now.wall_us;
        match self.queues[memory].contents {
            Some(_) => !has_expired && seq.number() >= self.oldest_remembered(memory),
            // Its due time is the end of its wait, after which the queue holds it in another lane.
            None if seq.lane() == WAITING_LANE => true,
            // One that is with a consumer does not expire.
            None => !(self.reads.was_taken(memory, seq) || (has_expired && self.still_holds(memory, seq))),
        }
    }

    /// A queue has given up on a message, which a look-up on its way may still find.
    pub(crate) fn forget_key_of(&mut self, key: QueueKey, seq: Seq) {
        if !self.screening.is_idle() && self.deduplication(Destination::Queue(key)) == Some(Deduplication::WhileHeld) {
            self.reads.note_taken(key, seq);
        }
    }

    /// Returns when the key will be forgotten, or 0.
    pub(crate) fn remember(&mut self, cache: QueueKey, digest: Digest) -> u64 {
        let properties = &Properties { message_id: Some(&digest), ..Properties::default() }.encode();
        let message = self.meter.admit(Message::new(MessageParts { properties, ..MessageParts::default() }));
        self.enqueue(&[cache], &Offer { message, body_bytes: 0, priority: 0, ttl_us: None }, Cause::Publish);
        self.queues[cache].settings.message_ttl_us.map_or(0, |ttl_us| self.now.wall_us + ttl_us)
    }

    /// A queue counts duplicates in its own books, and an exchange in those of its cache.
    pub(crate) fn count_duplicate(&mut self, filter: Destination, memory: QueueKey) {
        self.tally(if let Destination::Queue(queue) = filter { queue } else { memory }, DropReason::Duplicate, 1);
    }

    /// Gives the cache of `owner`, if it has one, the limits that now apply.
    pub(crate) fn bound_keys(&mut self, owner: Destination) {
        if let Some(cache) = *self.annex_slot(owner, Contents::DeduplicationKeys)
            && let Some(Deduplication::Cache { size, ttl_us }) = self.deduplication(owner)
        {
            self.bound_queue(cache, size, ttl_us);
        }
    }

    /// After a change of policy. An owner that no longer has a cache forgets its keys.
    pub(crate) fn reconfigure_keys(&mut self, owner: Destination) {
        if !matches!(self.deduplication(owner), Some(Deduplication::Cache { .. })) {
            let keys = self.annex_slot(owner, Contents::DeduplicationKeys).take();
            self.remove_annexes(Annexes { keys, ..Annexes::default() });
        }
        self.bound_keys(owner);
    }
}
