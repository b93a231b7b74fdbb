//! `x-order-by`: the value by which a queue keeps messages in order.

use crate::message::new::properties_of;
use crate::settings::schema::ORDER_BY;
use leveret_codec::{Message, Table, Value};

/// Keys share lanes 1 to this, so one that is stuck holds up at most that share of the others. Lane 0 has the messages
/// with no key.
pub(crate) const KEY_LANES: u16 = 255;

#[derive(Debug, Clone)]
pub(crate) enum OrderBy {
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

    /// A hash of the message's value, unless it has none. Stored messages are in lanes by it, so it must never change.
    pub fn key(&self, message: &Message) -> Option<u32> {
        let hash = |bytes: &[u8]| (!bytes.is_empty()).then(|| crc32fast::hash(bytes));
        match self {
            Self::RoutingKey => hash(message.parts().routing_key),
            Self::CorrelationId => hash(properties_of(message).correlation_id?),
            Self::Header(name) => match properties_of(message).headers?.get(name)? {
                Value::Void => None,
                Value::String(bytes) | Value::Bytes(bytes) => hash(bytes),
                // Clients write 4711 as text, and as integers of any width.
                other => hash(other.as_integer().map_or_else(|| other.to_string(), |it| it.to_string()).as_bytes()),
            },
        }
    }

    pub fn lane_for(&self, message: &Message) -> u16 {
        self.key(message).map_or(0, |key| 1 + (key % u32::from(KEY_LANES)) as u16)
    }
}
