//! A message on its way into queues.

use crate::refusal::{Result, refuse};
use crate::settings::schema::TTL_MS_MAX;
use leveret_codec::{Message, Properties};

/// A message with the properties that queues act on, read once however many queues get it.
#[derive(Clone)]
pub(crate) struct NewMessage {
    pub message: Message,
    pub body_bytes: u32,
    pub priority: u8,
    pub ttl_us: Option<u64>,
}

impl NewMessage {
    /// For a message that the broker has checked before.
    pub fn of(message: Message) -> Self {
        let Properties { priority, expiration, .. } = properties_of(&message);
        let ttl_us = expiration.and_then(|expiration| parse_expiration(expiration).ok());
        Self { body_bytes: message.parts().body.len() as u32, priority: priority.unwrap_or(0), ttl_us, message }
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
