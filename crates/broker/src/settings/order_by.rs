//! `x-order-by`: the value by which a queue keeps messages in order.

use crate::message::long_ids::long_id;
use crate::message::new::properties_of;
use crate::settings::schema::ORDER_BY;
use leveret_codec::{Message, Table, Value};
use leveret_store::LONG_CORRELATION_ID;
use std::borrow::Cow;

/// Keys share lanes 1 to this, so one that is stuck holds up at most that share of the others. Lane 0 has the messages
/// with no key.
pub(crate) const KEY_LANES: u16 = 255;

#[derive(Debug, Clone)]
pub enum OrderBy {
    RoutingKey,
    CorrelationId,
    Header(Box<[u8]>),
}

impl OrderBy {
    pub fn new(arguments: Table) -> Option<Self> {
        Some(match arguments.get(ORDER_BY)?.as_string()? {
            b"routing_key" => Self::RoutingKey,
            b"correlation_id" => Self::CorrelationId,
            header => Self::Header(header.into()),
        })
    }

    /// The message's key, unless it has none.
    pub fn value<'a>(&self, message: &'a Message) -> Option<Cow<'a, [u8]>> {
        let value: Cow<[u8]> = match self {
            Self::RoutingKey => message.parts().routing_key.into(),
            Self::CorrelationId => {
                let properties = properties_of(message);
                properties.correlation_id.or_else(|| long_id(message, &properties, LONG_CORRELATION_ID))?.into()
            }
            Self::Header(name) => match properties_of(message).headers?.get(name)? {
                Value::Void => return None,
                Value::String(bytes) | Value::Bytes(bytes) => bytes.into(),
                // Clients write 4711 as text, and as integers of any width.
                other => other.as_integer().map_or_else(|| other.to_string(), |it| it.to_string()).into_bytes().into(),
            },
        };
        (!value.is_empty()).then_some(value)
    }

    /// A hash of that. Stored messages are in lanes by it, so it must never change.
    pub fn key(&self, message: &Message) -> Option<u32> {
        self.value(message).map(|value| crc32fast::hash(&value))
    }

    pub fn lane_for(&self, message: &Message) -> u16 {
        self.key(message).map_or(0, |key| 1 + (key % u32::from(KEY_LANES)) as u16)
    }
}
