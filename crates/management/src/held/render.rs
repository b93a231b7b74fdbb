//! Messages, names and times in the API's types.

use super::ids::HeldId;
use super::text::{Encoding, ItemText, Payload};
use super::{failure, properties};
use crate::json;
use leveret_api::{HeldMessage, MessageContent, MessageState, ObjectKind, ObjectName};
use leveret_broker::Origin;
use leveret_broker::definition::DestinationKind;
use leveret_broker::jobs::{Held, HeldState};

/// With an empty `payload`, which [`ItemText`] fills in.
pub fn content(Payload { message, encoding, .. }: &Payload) -> MessageContent {
    let parts = message.parts();
    MessageContent {
        exchange: json::from_text(parts.exchange),
        routing_key: json::from_text(parts.routing_key),
        properties: properties::render(parts.properties),
        payload: String::new(),
        payload_encoding: *encoding,
        payload_bytes: parts.body.len() as u64,
    }
}

pub(super) fn held_message(held: &Held, truncate: Option<usize>) -> ItemText {
    let (state, loss) = match held.state {
        HeldState::Ready => (MessageState::Ready, None),
        HeldState::Unacked => (MessageState::Unacked, None),
        HeldState::Retrying => (MessageState::Retrying, None),
        HeldState::Delayed => (MessageState::Delayed, None),
        HeldState::Lost(reason) => (MessageState::Lost, Some(reason)),
        HeldState::Past => unreachable!("history has a list of its own"),
    };
    let payload = Payload::new(&held.stored.message, Encoding::Auto, truncate);
    let item = HeldMessage {
        id: HeldId::of(held).text(),
        source: object_name(&held.source),
        state,
        received_at: time(held.since),
        offset: held.offset,
        origin: Origin::of(&held.stored.message).map(failure::origin_name),
        due_at: matches!(state, MessageState::Retrying | MessageState::Delayed).then(|| time(held.stored.due_at)),
        lost_at: loss.map(|_| time(held.since)),
        reason: loss.map(|reason| reason.name().into()),
        detail: loss.map(|_| held.detail().into()),
        content: content(&payload),
    };
    ItemText::new(item, Some(payload))
}

/// Microseconds since the Unix epoch, in RFC 3339.
pub fn time(wall_us: u64) -> String {
    jiff::Timestamp::from_microsecond(wall_us.cast_signed()).unwrap_or(jiff::Timestamp::MAX).to_string()
}

pub fn object_name(source: &leveret_broker::ObjectName) -> ObjectName {
    ObjectName { kind: object_kind(source.kind), name: source.name.clone() }
}

pub fn object_kind(kind: DestinationKind) -> ObjectKind {
    match kind {
        DestinationKind::Queue => ObjectKind::Queue,
        DestinationKind::Exchange => ObjectKind::Exchange,
    }
}
