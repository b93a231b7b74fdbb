//! A lost message as lost and found holds it: whole, as the body of another, so that its headers count toward the
//! size too.

use crate::message::annotations::Annotations;
use crate::message::new::properties_of;
use leveret_codec::{Message, MessageParts, Properties};
use leveret_store::Ids;

/// About what the outer message and its index entries add.
const OVERHEAD_BYTES: u64 = 128;

/// What `count` wrapped messages count toward the size of lost and found.
pub(crate) fn lost_cost(count: u64, body_bytes: u64) -> u64 {
    count * OVERHEAD_BYTES + body_bytes
}

/// The outer message repeats the ids, for the store to index.
pub(crate) fn wrap_lost(message: &Message, lost_at: u64, detail: &str) -> Message {
    let parts = message.parts();
    let inner = Annotations { loss: detail, ..Annotations::parse(parts.annotations) }.attach(parts);
    let mut ids = Properties::default().encode();
    Ids::of(&properties_of(message)).encode_short(&mut ids);
    Message::new(MessageParts {
        received_at: lost_at,
        properties: &ids,
        body: inner.as_ref(),
        ..MessageParts::default()
    })
}

pub(crate) fn unwrap_lost(item: &Message) -> Message {
    Message::from_bytes(item.parts().body).expect("the broker wrapped it")
}
