//! A lost message as its bin holds it: whole, as the body of another, so that its headers count toward the size too.

use crate::queue::Annotations;
use leveret_store::{Message, MessageParts, SPRING_CORRELATION_HEADER};
use leveret_wire::{Properties, TableBuf};

/// About what the outer message and its index entries add.
const OVERHEAD_BYTES: u64 = 128;

pub(super) fn cost(count: u64, body_bytes: u64) -> u64 {
    count * OVERHEAD_BYTES + body_bytes
}

/// The outer message repeats the ids, for the store to index.
pub(super) fn wrap(message: &Message, lost_at: u64, detail: &str) -> Message {
    let parts = message.parts();
    let annotations = Annotations { loss: detail, ..Annotations::parse(parts.annotations) }.encode();
    let inner = Message::new(MessageParts { annotations: annotations.view().as_bytes(), ..parts });

    let Properties { message_id, correlation_id, headers, .. } =
        Properties::parse(parts.properties).expect("checked when it was published");
    let spring = headers.and_then(|headers| headers.get(SPRING_CORRELATION_HEADER));
    let headers = spring.map(|id| TableBuf::from_iter([(SPRING_CORRELATION_HEADER, id)]));
    let ids = Properties {
        message_id,
        correlation_id,
        headers: headers.as_ref().map(TableBuf::view),
        ..Properties::default()
    };
    Message::new(MessageParts {
        received_at: lost_at,
        properties: &ids.encode(),
        body: inner.as_ref(),
        ..MessageParts::default()
    })
}

pub(crate) fn unwrap(item: &Message) -> Message {
    Message::from_bytes(item.parts().body).expect("the broker wrapped it")
}
