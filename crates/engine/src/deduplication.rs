//! What a queue or an exchange remembers of the messages that it has seen.
//!
//! A cache of keys is an annex with a length limit. Each key is a message there, whose id is the key's digest.

use crate::definition::Contents;
use crate::queue::{Annexes, Annotations, Cause, Offer, WAITING_LANE};
use crate::routing::Destination;
use crate::topology::TTL_MS_MAX;
use crate::{Engine, QueueKey};
use leveret_store::{DropReason, Key, KeyKind, Message, MessageParts, Seq, Stored};
use leveret_wire::{Properties, Table, Value};
use sha2::{Digest as _, Sha256};
use std::cell::OnceCell;

pub(crate) const EXCHANGE_KIND: &str = "x-message-deduplication";
pub(crate) const KEY_ARGUMENT: &str = "x-deduplication-key";
/// What stands in for `x-deduplication-header` in a message without one. The first is the default.
pub(crate) const KEYS: &[&str] = &["message_id_and_body", "message_id"];
/// An argument, and a header that overrides it.
const TTL: &str = "x-cache-ttl";
const EXCHANGE_TTL_US: u64 = 600_000_000;

/// Stands for a key of any length. Nobody can make two keys that share one.
pub(crate) type Digest = [u8; 16];

pub(crate) fn digest(key: &[u8]) -> Digest {
    *Sha256::digest(key).first_chunk().expect("SHA-256 is longer")
}

/// A size or a TTL: an integer, or its digits.
pub(crate) fn amount(value: Value) -> Option<i64> {
    value.as_integer().or_else(|| value.as_str()?.parse().ok())
}

/// How long the publisher wants the message's key to count.
pub(crate) fn own_ttl_us(message: &Message) -> Option<u64> {
    let headers = Properties::parse(message.parts().properties).expect("checked when it was published").headers?;
    amount(headers.get(TTL)?).map(|ms| ms.clamp(0, TTL_MS_MAX) as u64 * 1000)
}

/// When a message that a queue holds stops being the first copy of its key, or 0 for never.
pub(crate) fn counts_until(message: &Message, expires_at: u64) -> u64 {
    let own = own_ttl_us(message).map(|ttl_us| message.parts().received_at + ttl_us);
    own.into_iter().chain((expires_at != 0).then_some(expires_at)).min().unwrap_or(0)
}

/// The same for a message or a key that a look-up found.
pub(crate) fn found_counts_until(Stored { seq, due_at, message, .. }: &Stored) -> u64 {
    let is_retrying = seq.lane() == WAITING_LANE;
    counts_until(
        message,
        if is_retrying { Annotations::parse(message.parts().annotations).expires_at } else { *due_at },
    )
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Deduplication {
    /// Without one, a queue looks among its own messages.
    cache: Option<Cache>,
    /// The plugin ignores a queue's cache, so the header goes into one only if that was set up for Leveret.
    caches_header: bool,
    ignores_body: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Cache {
    size: u64,
    ttl_us: Option<u64>,
}

impl Deduplication {
    /// The arguments have been checked.
    pub fn of_queue(arguments: Table) -> Option<Self> {
        is_switched_on(arguments).then(|| Self::new(arguments))
    }

    pub fn of_exchange(matching_kind: &str, arguments: Table) -> Option<Self> {
        let asked = Self::new(arguments);
        let cache = asked.cache.or(Some(Cache { size: u64::MAX, ttl_us: Some(EXCHANGE_TTL_US) }));
        (matching_kind == EXCHANGE_KIND || is_switched_on(arguments)).then_some(Self {
            cache,
            caches_header: true,
            ..asked
        })
    }

    fn new(arguments: Table) -> Self {
        let number = |name| arguments.get(name).and_then(amount).map(i64::unsigned_abs);
        let (size, ttl_ms, key) = (number("x-cache-size"), number(TTL), arguments.get(KEY_ARGUMENT));
        Self {
            cache: size
                .or(ttl_ms)
                .map(|_| Cache { size: size.unwrap_or(u64::MAX), ttl_us: ttl_ms.map(|ms| ms * 1000) }),
            caches_header: key.is_some(),
            ignores_body: key == Some(Value::text(KEYS[1])),
        }
    }
}

fn is_switched_on(arguments: Table) -> bool {
    arguments.get("x-message-deduplication") == Some(Value::Bool(true))
}

/// What tells one publish from another.
pub(crate) struct Identity<'a> {
    parts: MessageParts<'a>,
    header: Option<Key>,
    message_id: Option<&'a [u8]>,
    /// Of the id and the body. Hashed once, however many filters the publish meets.
    fingerprint: OnceCell<Digest>,
    /// A queue will look for it among its own messages, so the message must carry it.
    is_fingerprint_needed: bool,
}

/// Where a filter would have a key, and under what.
pub(crate) struct Place {
    pub memory: QueueKey,
    pub key: Key,
    pub digest: Digest,
}

impl<'a> Identity<'a> {
    pub fn of(message: &'a Message) -> Self {
        let parts = message.parts();
        let properties = Properties::parse(parts.properties).expect("checked when it was published");
        let (header, message_id) =
            (Key::for_deduplication(&properties), properties.message_id.filter(|id| !id.is_empty()));
        Self { parts, header, message_id, fingerprint: OnceCell::new(), is_fingerprint_needed: false }
    }

    fn fingerprint(&self, id: &[u8]) -> Digest {
        *self.fingerprint.get_or_init(|| {
            let hash = Sha256::new().chain_update([id.len() as u8]).chain_update(id).chain_update(self.parts.body);
            *hash.finalize().first_chunk().expect("SHA-256 is longer")
        })
    }

    /// The message as queues must hold it for later look-ups to find it, if that is not as it came.
    pub fn annotated(&self) -> Option<Message> {
        let fingerprint = self.fingerprint.get().filter(|_| self.is_fingerprint_needed)?;
        let annotations = Annotations { fingerprint, ..Annotations::parse(self.parts.annotations) }.encode();
        Some(Message::new(MessageParts { annotations: annotations.view().as_bytes(), ..self.parts }))
    }
}

impl Engine {
    /// `None` also if `filter` is gone.
    fn deduplication(&self, filter: Destination) -> Option<Deduplication> {
        match filter {
            Destination::Queue(key) => self.queues.get(key)?.settings.deduplication.as_deref().copied(),
            Destination::Exchange(key) => self.exchanges.get(key)?.deduplication,
        }
    }

    /// `None` if the publish has no key, and so passes.
    pub(crate) fn key_place(&mut self, filter: Destination, identity: &mut Identity) -> Option<Place> {
        let Deduplication { cache, caches_header, ignores_body } = self.deduplication(filter)?;
        let is_cached = cache.is_some() && (caches_header || identity.header.is_none());
        let (key, digest) = match (&identity.header, identity.message_id) {
            (Some(header), _) => (header.clone(), digest(&header.bytes)),
            (None, Some(id)) if ignores_body => (Key { kind: KeyKind::MessageId, bytes: id.into() }, digest(id)),
            (None, id) => {
                let fingerprint = identity.fingerprint(id?);
                identity.is_fingerprint_needed |= !is_cached;
                (Key { kind: KeyKind::Deduplication, bytes: fingerprint.into() }, fingerprint)
            }
        };
        Some(match filter {
            Destination::Queue(memory) if !is_cached => Place { memory, key, digest },
            _ => {
                let key = Key { kind: KeyKind::MessageId, bytes: digest.into() };
                Place { memory: self.annex(filter, Contents::DeduplicationKeys), key, digest }
            }
        })
    }

    /// The lowest number in `memory` that still counts: a cache is trimmed some time after it is over its size, and a
    /// purge forgets the keys of unacknowledged messages too, as in the plugin.
    pub(crate) fn oldest_remembered(&self, memory: QueueKey) -> u64 {
        let queue = &self.queues[memory];
        match queue.contents {
            Some(_) => queue.ready.next_number.saturating_sub(queue.settings.max_length),
            None => queue.waiting.purged_below,
        }
    }

    /// Whether a key that was found in `memory`, and counts `until` then, still does.
    pub(crate) fn is_remembered(&self, memory: QueueKey, seq: Seq, until: u64) -> bool {
        let has_expired = until != 0 && until <= self.now.wall_us;
        // One that has stopped waiting for a retry is still held, in another lane.
        let is_gone =
            self.queues[memory].contents.is_none() && seq.lane() != WAITING_LANE && self.reads.was_taken(memory, seq);
        !has_expired && !is_gone && seq.number() >= self.oldest_remembered(memory)
    }

    /// A queue has given up on a message, which a look-up on its way may still find.
    pub(crate) fn forget_key_of(&mut self, key: QueueKey, seq: Seq) {
        if !self.screening.is_idle() && self.queues[key].settings.deduplication.is_some() {
            self.reads.note_taken(key, seq);
        }
    }

    /// Puts the key of `original` in the cache of `filter`. Returns when it will be forgotten, or 0.
    pub(crate) fn remember(&mut self, filter: Destination, cache: QueueKey, digest: Digest, original: &Message) -> u64 {
        let ttl_us = own_ttl_us(original).or_else(|| self.deduplication(filter)?.cache?.ttl_us);
        let properties = &Properties { message_id: Some(&digest), ..Properties::default() }.encode();
        let message = self.meter.admit(Message::new(MessageParts { properties, ..MessageParts::default() }));
        self.enqueue(&[cache], &Offer { message, body_bytes: 0, priority: 0, ttl_us }, Cause::Publish);
        ttl_us.map_or(0, |ttl_us| self.now.wall_us + ttl_us)
    }

    /// A queue counts duplicates in its own books, and an exchange in those of its cache.
    pub(crate) fn count_duplicate(&mut self, filter: Destination, memory: QueueKey) {
        self.tally(if let Destination::Queue(queue) = filter { queue } else { memory }, DropReason::Duplicate, 1);
    }

    /// Gives the cache of `owner`, if it has one, the size that now applies.
    pub(crate) fn bound_keys(&mut self, owner: Destination) {
        if let Some(cache) = *self.annex_slot(owner, Contents::DeduplicationKeys)
            && let Some(Deduplication { cache: Some(Cache { size, .. }), .. }) = self.deduplication(owner)
        {
            self.bound_queue(cache, size);
        }
    }

    /// After a change of policy. An owner that no longer has a cache forgets its keys.
    pub(crate) fn reconfigure_keys(&mut self, owner: Destination) {
        if self.deduplication(owner).is_none_or(|deduplication| deduplication.cache.is_none()) {
            let keys = self.annex_slot(owner, Contents::DeduplicationKeys).take();
            self.remove_annexes(Annexes { keys, ..Annexes::default() });
        }
        self.bound_keys(owner);
    }
}
