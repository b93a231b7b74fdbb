//! Messages with ids, and which keys find them.

use fastrand::Rng;
use leveret_codec::{Properties, TableBuf, Value};
use leveret_store::*;

pub const DEDUPLICATION_HEADER: &str = "x-deduplication-header";
pub const KINDS: [KeyKind; 3] = [KeyKind::MessageId, KeyKind::CorrelationId, KeyKind::Deduplication];

pub fn key(kind: KeyKind, id: impl ToString) -> Key {
    Key { kind, bytes: id.to_string().as_bytes().into() }
}

pub fn with_properties(message: &Message, properties: Properties) -> Message {
    Message::new(MessageParts { properties: &properties.encode(), ..message.parts() })
}

pub fn with_message_id(message: &Message, id: impl ToString) -> Message {
    with_properties(message, Properties { message_id: Some(id.to_string().as_bytes()), ..Properties::default() })
}

/// Each of the four places gets no id, an empty one, or a number below `ids`.
pub fn with_random_ids(message: &Message, ids: u32, random: &mut Rng) -> Message {
    let [message_id, correlation_id, spring, deduplication] = [(); 4].map(|()| match random.u8(..8) {
        ..3 => None,
        3 => Some(String::new()),
        _ => Some(random.u32(..ids).to_string()),
    });
    let headers = [(SPRING_CORRELATION_HEADER, &spring), (DEDUPLICATION_HEADER, &deduplication)];
    let headers: TableBuf = headers.iter().filter_map(|(name, id)| Some((name, Value::text(id.as_ref()?)))).collect();
    let properties = Properties {
        message_id: message_id.as_deref().map(str::as_bytes),
        correlation_id: correlation_id.as_deref().map(str::as_bytes),
        headers: Some(headers.view()),
        delivery_mode: random.choice([None, Some(1), Some(2)]).unwrap(),
        ..Properties::default()
    };
    with_properties(message, properties)
}

/// Every kind of key for which the message has `id`, which is not empty.
pub fn kinds_of(id: &[u8], message: &Message) -> Vec<KeyKind> {
    let Ok(properties) = Properties::parse(message.parts().properties) else { return Vec::new() };
    let header = |name| properties.headers?.get(name)?.as_string().filter(|id| !id.is_empty());
    let places = [
        (KeyKind::MessageId, properties.message_id),
        (KeyKind::CorrelationId, properties.correlation_id),
        (KeyKind::CorrelationId, header(SPRING_CORRELATION_HEADER)),
        (KeyKind::Deduplication, header(DEDUPLICATION_HEADER)),
    ];
    places.into_iter().filter(|&(_, held)| held == Some(id)).map(|(kind, _)| kind).collect()
}
