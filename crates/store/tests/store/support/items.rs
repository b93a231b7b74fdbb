//! What an item of history must be.

use leveret_codec::{Properties, TableBuf, Value};
use leveret_store::*;

/// For a message with no annotations and short ids.
pub fn item(message: &Message, detail: Detail, left_at: u64, deliveries: u32, note: &[u8]) -> Option<Message> {
    let parts = message.parts();
    let properties = Properties::parse(parts.properties).ok()?;
    let departure = Departure { received_at: parts.received_at, deliveries, is_whole: detail != Detail::Trail, note };
    let annotations = TableBuf::from_iter([("left", Value::Bytes(&postcard::to_stdvec(&departure).unwrap()))]);
    let whole = MessageParts { received_at: left_at, annotations: annotations.view().as_bytes(), ..parts };
    match detail {
        Detail::Whole => Some(Message::new(whole)),
        Detail::WholeIfPersistent => (properties.delivery_mode == Some(2)).then(|| Message::new(whole)),
        Detail::Trail => Some(Message::new(MessageParts { properties: &ids(&properties)?, body: &[], ..whole })),
    }
}

fn ids(properties: &Properties) -> Option<Vec<u8>> {
    let spring = properties.headers.and_then(|headers| headers.get(SPRING_CORRELATION_HEADER)?.as_string());
    let mut correlations = Vec::from_iter(properties.correlation_id.into_iter().chain(spring));
    correlations.retain(|id| !id.is_empty());
    correlations.dedup();
    let (message_id, correlation_id) =
        (properties.message_id.filter(|id| !id.is_empty()), correlations.first().copied());
    let headers = correlations.get(1).map(|id| TableBuf::from_iter([(SPRING_CORRELATION_HEADER, Value::String(id))]));
    let headers = headers.as_ref().map(TableBuf::view);
    message_id
        .or(correlation_id)
        .map(|_| Properties { message_id, correlation_id, headers, ..Default::default() }.encode())
}
