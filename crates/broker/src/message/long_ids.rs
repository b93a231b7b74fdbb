//! Where a message of another protocol has an id that is binary, or too long for its property.

use crate::message::annotations::original_of;
use leveret_codec::{Message, Properties, Value};

pub(crate) fn long_id<'a>(message: &Message, properties: &Properties<'a>, header: &str) -> Option<&'a [u8]> {
    match properties.headers.filter(|_| !original_of(message).is_empty())?.get(header)? {
        Value::Bytes(id) | Value::String(id) => Some(id),
        _ => None,
    }
}
