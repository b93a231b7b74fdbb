//! What a replay or a move does to a message, and where its headers say that it failed.

use crate::message::annotations::Annotations;
use crate::message::new::properties_of;
use crate::names::ObjectName;
use leveret_codec::{Message, MessageParts, Properties, TableBuf, Value};

const REPLAY_COUNT: &str = "x-replay-count";
/// Spring discards a message that fails fatally while it has `x-death`.
const SHED: [&str; 3] = ["x-death", "x-delivery-count", REPLAY_COUNT];
const SHED_PREFIXES: [&str; 2] = ["x-first-death-", "x-last-death-"];

#[derive(Clone, Copy)]
pub(crate) struct Address<'a> {
    exchange: &'a [u8],
    routing_key: &'a [u8],
}

/// Where a message is sent on to.
pub(crate) struct Way<'a> {
    /// A queue takes the message directly, and an exchange routes it.
    pub to: ObjectName,
    /// What the message is to carry in place of its own exchange and routing key.
    pub address: Option<Address<'a>>,
}

impl<'a> Way<'a> {
    /// Back to where the message failed, if its headers say where that was.
    pub fn back(message: &'a Message) -> Option<Self> {
        let headers = properties_of(message).headers?;
        let short = |value: Option<Value<'a>>| value?.as_string().filter(|text| text.len() <= 255);
        let address = |exchange, key| Some(Address { exchange: short(exchange)?, routing_key: short(key)? });
        let first = |value: Option<Value<'a>>| value?.as_array()?.iter().next();
        let death = first(headers.get("x-death")).and_then(Value::as_table).unwrap_or_default();
        if let Some(queue) = death.get("queue").and_then(Value::as_str) {
            let address = address(death.get("exchange"), first(death.get("routing-keys")));
            return Some(Self { to: ObjectName::queue(queue), address });
        }
        let address = address(headers.get("x-original-exchange"), headers.get("x-original-routingKey"))?;
        Some(Self { to: ObjectName::exchange(str::from_utf8(address.exchange).ok()?), address: Some(address) })
    }

    /// The message with no history of failures and no TTL, as if it had been published at `now_us`.
    pub fn afresh(&self, message: &Message, now_us: u64) -> Message {
        let (parts, properties) = (message.parts(), properties_of(message));
        let old = properties.headers.unwrap_or_default();
        let is_shed = |name: &[u8]| {
            SHED.iter().any(|shed| name == shed.as_bytes())
                || SHED_PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
        };
        let mut headers: TableBuf = old.iter().filter(|(name, _)| !is_shed(name)).collect();
        let replays = old.get(REPLAY_COUNT).and_then(Value::as_integer).unwrap_or(0);
        headers.push(REPLAY_COUNT, Value::I64(replays.max(0).saturating_add(1)));

        let Annotations { bcc, rerouted, fingerprint, .. } = Annotations::parse(parts.annotations);
        Annotations { bcc, rerouted, fingerprint, resent: true, ..Annotations::default() }.attach(MessageParts {
            received_at: now_us,
            exchange: self.address.map_or(parts.exchange, |address| address.exchange),
            routing_key: self.address.map_or(parts.routing_key, |address| address.routing_key),
            properties: &Properties { headers: Some(headers.view()), expiration: None, ..properties }.encode(),
            ..parts
        })
    }
}
