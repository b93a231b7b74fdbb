//! A message's properties as JSON, and back.

use crate::http::{Error, Result, extract};
use crate::json;
use leveret_api::{MessageProperties, lenient};
use leveret_codec::{Properties, TableBuf};
use serde::{Deserialize, Deserializer};

#[derive(Default, Deserialize)]
#[serde(default)]
struct GivenProperties {
    content_type: ShortString,
    content_encoding: ShortString,
    #[serde(deserialize_with = "extract::table")]
    headers: TableBuf,
    #[serde(deserialize_with = "lenient::scalar")]
    delivery_mode: Option<u8>,
    #[serde(deserialize_with = "lenient::scalar")]
    priority: Option<u8>,
    correlation_id: ShortString,
    reply_to: ShortString,
    expiration: ShortString,
    message_id: ShortString,
    #[serde(deserialize_with = "lenient::scalar")]
    timestamp: Option<u64>,
    #[serde(rename = "type")]
    kind: ShortString,
    user_id: ShortString,
    app_id: ShortString,
    cluster_id: ShortString,
}

/// A string that fits AMQP's `shortstr`.
#[derive(Default)]
struct ShortString(Option<String>);

impl<'de> Deserialize<'de> for ShortString {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        match Option::<String>::deserialize(from)? {
            Some(text) if text.len() > 255 => Err(serde::de::Error::invalid_length(text.len(), &"at most 255 bytes")),
            text => Ok(Self(text)),
        }
    }
}

impl ShortString {
    fn bytes(&self) -> Option<&[u8]> {
        self.0.as_deref().map(str::as_bytes)
    }
}

/// From the text of a JSON object to the form in a content header. As in RabbitMQ, unknown names are ignored.
pub fn encode(text: &str) -> Result<Vec<u8>> {
    // RabbitMQ's own `get` writes no properties as `[]`.
    let given: GivenProperties = extract::parse(if text == "[]" { "{}" } else { text }.as_bytes())
        .map_err(|error| Error::bad_request(format!("properties: {}", error.cause())))?;
    let properties = Properties {
        content_type: given.content_type.bytes(),
        content_encoding: given.content_encoding.bytes(),
        headers: Some(given.headers.view()).filter(|headers| !headers.is_empty()),
        delivery_mode: given.delivery_mode,
        priority: given.priority,
        correlation_id: given.correlation_id.bytes(),
        reply_to: given.reply_to.bytes(),
        expiration: given.expiration.bytes(),
        message_id: given.message_id.bytes(),
        timestamp: given.timestamp,
        kind: given.kind.bytes(),
        user_id: given.user_id.bytes(),
        app_id: given.app_id.bytes(),
        cluster_id: given.cluster_id.bytes(),
    };
    Ok(properties.encode())
}

pub fn render(encoded: &[u8]) -> MessageProperties {
    let properties = Properties::parse(encoded).expect("checked when the message was published");
    MessageProperties {
        content_type: properties.content_type.map(json::from_text),
        content_encoding: properties.content_encoding.map(json::from_text),
        headers: properties.headers.map(json::from_table),
        delivery_mode: properties.delivery_mode,
        priority: properties.priority,
        correlation_id: properties.correlation_id.map(json::from_text),
        reply_to: properties.reply_to.map(json::from_text),
        expiration: properties.expiration.map(json::from_text),
        message_id: properties.message_id.map(json::from_text),
        timestamp: properties.timestamp,
        kind: properties.kind.map(json::from_text),
        user_id: properties.user_id.map(json::from_text),
        app_id: properties.app_id.map(json::from_text),
        cluster_id: properties.cluster_id.map(json::from_text),
    }
}
