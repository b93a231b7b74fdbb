//! Items of history. The store makes them, since it has the messages that leave and the engine may not.
//!
//! An item is a message in a queue of its own. Its time is that of the departure, in nanoseconds, and it is due at its
//! message's number plus one. So a queue of items is in order of departure, and its index in order of arrival.

use crate::index::Ids;
use crate::{Detail, Message, MessageParts};
use leveret_codec::{Properties, Table, TableBuf, Value};
use serde::{Deserialize, Serialize};

/// The annotation that has an item's [`Departure`].
const DEPARTURE_ANNOTATION: &str = "left";

/// What an item says beside its message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Departure<'a> {
    /// When the message came, in microseconds since the Unix epoch.
    pub received_at: u64,
    pub deliveries: u32,
    pub is_whole: bool,
    #[serde(with = "serde_bytes")]
    pub note: &'a [u8],
}

impl<'a> Departure<'a> {
    /// `None` unless the message is an item.
    pub fn of(item: &'a Message) -> Option<Self> {
        match Table::parse(item.parts().annotations).ok()?.get(DEPARTURE_ANNOTATION)? {
            Value::Bytes(bytes) => postcard::from_bytes(bytes).ok(),
            _ => None,
        }
    }
}

/// Makes items. It keeps its buffers, so that an item takes one allocation.
#[derive(Default)]
pub(crate) struct ItemMaker {
    ids: Vec<u8>,
    departure: Vec<u8>,
    annotations: TableBuf,
}

impl ItemMaker {
    /// The item for a message, unless `detail` passes it over.
    pub fn item(
        &mut self,
        message: &Message,
        detail: Detail,
        left_at: u64,
        deliveries: u32,
        note: &[u8],
    ) -> Option<Message> {
        let parts = message.parts();
        let properties = Properties::parse(parts.properties).ok()?;
        let kept = match detail {
            Detail::Trail => {
                Ids::of(&properties).encode_short(&mut self.ids)?;
                MessageParts { annotations: &[], properties: &self.ids, body: &[], ..parts }
            }
            Detail::WholeIfPersistent if properties.delivery_mode != Some(2) => return None,
            Detail::Whole | Detail::WholeIfPersistent => parts,
        };
        let departure =
            Departure { received_at: parts.received_at, deliveries, is_whole: detail != Detail::Trail, note };
        self.departure.clear();
        crate::folder::encode(&departure, &mut self.departure);
        self.annotations.assign(Table::parse(kept.annotations).ok()?);
        self.annotations.push(DEPARTURE_ANNOTATION, Value::Bytes(&self.departure));
        Some(Message::new(MessageParts {
            received_at: left_at,
            annotations: self.annotations.view().as_bytes(),
            ..kept
        }))
    }
}
