//! A message on its way into queues.

use crate::refusal::{Result, refuse};
use crate::settings::schema::TTL_MS_MAX;
use leveret_codec::{Message, Properties};
use leveret_store::ID_HEADERS;

/// A message with the properties that queues act on, read once however many queues get it.
#[derive(Clone)]
pub(crate) struct NewMessage {
    pub message: Message,
    pub body_bytes: u32,
    pub priority: u8,
    pub ttl_us: Option<u64>,
    pub traits: Traits,
}

/// What makes a message of interest to history. A queue gathers those of all that enter it, so that one whose
/// messages have none pays nothing.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Traits {
    pub has_id: bool,
    pub is_persistent: bool,
}

impl Traits {
    #[inline(always)]
    pub fn of(properties: &Properties) -> Self {
        let is_id = |(name, _)| ID_HEADERS.iter().any(|it| it.as_bytes() == name);
        let has_id_header = || properties.headers.is_some_and(|headers| headers.iter().any(is_id));
        let has_id = properties.message_id.is_some() || properties.correlation_id.is_some() || has_id_header();
        Self { has_id, is_persistent: properties.delivery_mode == Some(2) }
    }

    #[inline]
    pub fn add(&mut self, other: Self) {
        self.has_id |= other.has_id;
        self.is_persistent |= other.is_persistent;
    }
}

impl NewMessage {
    /// For a message that the broker has checked before.
    pub fn of(message: Message) -> Self {
        let properties @ Properties { priority, expiration, .. } = properties_of(&message);
        let traits = Traits::of(&properties);
        let ttl_us = expiration.and_then(|expiration| parse_expiration(expiration).ok());
        Self { body_bytes: message.parts().body.len() as u32, priority: priority.unwrap_or(0), ttl_us, traits, message }
    }
}

/// For a message that the broker holds.
pub(crate) fn properties_of(message: &Message) -> Properties<'_> {
    Properties::parse(message.parts().properties).expect("checked when it was published")
}

/// From milliseconds as text to microseconds.
pub(crate) fn parse_expiration(expiration: &[u8]) -> Result<u64> {
    let text = String::from_utf8_lossy(expiration);
    let cause = match text.parse::<i64>() {
        Ok(ms @ 0..=TTL_MS_MAX) => return Ok(ms as u64 * 1000),
        Ok(ms @ ..0) => format!("{{value_negative,{ms}}}"),
        Ok(ms) => format!("{{value_too_large,{ms}}}"),
        Err(_) => "no_integer".into(),
    };
    refuse!(PreconditionFailed, "invalid expiration '{text}': {cause}")
}
