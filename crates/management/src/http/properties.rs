//! A message's properties as JSON, and back.

use super::{Error, Result, extract};
use crate::json;
use leveret_wire::{Properties, TableBuf};
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Given {
    content_type: Short,
    content_encoding: Short,
    #[serde(deserialize_with = "extract::table")]
    headers: TableBuf,
    #[serde(deserialize_with = "extract::scalar")]
    delivery_mode: Option<u8>,
    #[serde(deserialize_with = "extract::scalar")]
    priority: Option<u8>,
    correlation_id: Short,
    reply_to: Short,
    expiration: Short,
    message_id: Short,
    #[serde(deserialize_with = "extract::scalar")]
    timestamp: Option<u64>,
    #[serde(rename = "type")]
    kind: Short,
    user_id: Short,
    app_id: Short,
    cluster_id: Short,
}

#[derive(Default)]
struct Short(Option<String>);

impl<'de> Deserialize<'de> for Short {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        match Option::<String>::deserialize(from)? {
            Some(text) if text.len() > 255 => Err(serde::de::Error::invalid_length(text.len(), &"at most 255 bytes")),
            text => Ok(Self(text)),
        }
    }
}

impl Short {
    fn bytes(&self) -> Option<&[u8]> {
        self.0.as_deref().map(str::as_bytes)
    }
}

/// From the text of a JSON object to the form in a content header. As in RabbitMQ, unknown names are ignored.
pub fn encode(text: &str) -> Result<Vec<u8>> {
    // RabbitMQ's own `get` writes no properties as `[]`.
    let given: Given = extract::parse(if text == "[]" { "{}" } else { text }.as_bytes())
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

pub fn render(encoded: &[u8]) -> Json {
    let properties = Properties::parse(encoded).expect("checked when the message was published");
    let text = |bytes: Option<&[u8]>| bytes.map(json::from_text);
    let fields = [
        ("content_type", text(properties.content_type)),
        ("content_encoding", text(properties.content_encoding)),
        ("headers", properties.headers.map(json::from_table)),
        ("delivery_mode", properties.delivery_mode.map(Json::from)),
        ("priority", properties.priority.map(Json::from)),
        ("correlation_id", text(properties.correlation_id)),
        ("reply_to", text(properties.reply_to)),
        ("expiration", text(properties.expiration)),
        ("message_id", text(properties.message_id)),
        ("timestamp", properties.timestamp.map(Json::from)),
        ("type", text(properties.kind)),
        ("user_id", text(properties.user_id)),
        ("app_id", text(properties.app_id)),
        ("cluster_id", text(properties.cluster_id)),
    ];
    fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}
