//! What tells one publish from another, for deduplication.

use crate::message::annotations::Annotations;
use crate::message::long_ids::long_id;
use crate::message::new::properties_of;
use crate::settings::deduplication::Deduplication;
use crate::settings::rule::amount;
use crate::settings::schema::{CACHE_TTL, TTL_MS_MAX};
use leveret_codec::{Message, MessageParts};
use leveret_store::{Key, KeyKind, LONG_ID};
use sha2::{Digest as _, Sha256};
use std::cell::OnceCell;

/// Stands for a key of any length. Nobody can make two keys that share a digest.
pub(crate) type KeyDigest = [u8; 16];

pub(crate) fn key_digest(key: &[u8]) -> KeyDigest {
    *Sha256::digest(key).first_chunk().expect("SHA-256 is longer")
}

/// How long the publisher wants the message's key to count.
pub(crate) fn own_key_ttl_us(message: &Message) -> Option<u64> {
    amount(properties_of(message).headers?.get(CACHE_TTL)?).map(|ms| ms.clamp(0, TTL_MS_MAX) as u64 * 1000)
}

/// When a message that a queue holds stops being the first copy of its key, or 0 for never.
pub(crate) fn key_counts_until(message: &Message, expires_at: u64) -> u64 {
    let own = own_key_ttl_us(message).map(|ttl_us| message.parts().received_at + ttl_us);
    own.into_iter().chain((expires_at != 0).then_some(expires_at)).min().unwrap_or(0)
}

/// The keys that a message could be known by.
pub(crate) struct MessageIdentity<'a> {
    parts: MessageParts<'a>,
    header: Option<Key>,
    message_id: Option<&'a [u8]>,
    /// The id is in [`LONG_ID`].
    has_long_id: bool,
    /// Of the id and the body. They are hashed once, however many filters the publish meets.
    fingerprint: OnceCell<KeyDigest>,
    /// A queue will look for this among its own messages, so the message must carry it.
    carried: Option<KeyDigest>,
}

/// The key by which one filter knows a message.
pub(crate) struct FilterKey {
    /// What to ask the store for.
    pub key: Key,
    pub digest: KeyDigest,
    /// Whether to ask in the filter's queue of keys, or else among the filtering queue's own messages.
    pub is_in_memory: bool,
}

impl<'a> MessageIdentity<'a> {
    pub fn of(message: &'a Message) -> Self {
        let properties = properties_of(message);
        let long_id = properties.message_id.is_none().then(|| long_id(message, &properties, LONG_ID)).flatten();
        Self {
            parts: message.parts(),
            header: Key::for_deduplication(&properties),
            message_id: properties.message_id.or(long_id).filter(|id| !id.is_empty()),
            has_long_id: long_id.is_some(),
            fingerprint: OnceCell::new(),
            carried: None,
        }
    }

    /// `None` if the message has no key, and so passes.
    pub fn key_for(&mut self, filter: Deduplication) -> Option<FilterKey> {
        let is_in_memory = filter.memory.is_some() && (filter.remembers_header || self.header.is_none());
        let (key, digest) = match (&self.header, self.message_id) {
            (Some(header), _) => (header.clone(), key_digest(&header.bytes)),
            (None, Some(id)) if filter.ignores_body && !self.has_long_id => {
                (Key { kind: KeyKind::MessageIdProperty, bytes: id.into() }, key_digest(id))
            }
            (None, id) => {
                let fingerprint = if filter.ignores_body { key_digest(id?) } else { self.fingerprint(id?) };
                self.carried = (!is_in_memory).then_some(fingerprint).or(self.carried);
                (Key { kind: KeyKind::Deduplication, bytes: fingerprint.into() }, fingerprint)
            }
        };
        let key = if is_in_memory { Key { kind: KeyKind::MessageId, bytes: digest.into() } } else { key };
        Some(FilterKey { key, digest, is_in_memory })
    }

    /// The message as queues must hold it for later look-ups to find it, if that is not as it came.
    pub fn annotated(&self) -> Option<Message> {
        let fingerprint = self.carried.as_ref()?;
        Some(Annotations { fingerprint, ..Annotations::parse(self.parts.annotations) }.attach(self.parts))
    }

    fn fingerprint(&self, id: &[u8]) -> KeyDigest {
        *self.fingerprint.get_or_init(|| {
            let hash = Sha256::new().chain_update([id.len() as u8]).chain_update(id).chain_update(self.parts.body);
            *hash.finalize().first_chunk().expect("SHA-256 is longer")
        })
    }
}
