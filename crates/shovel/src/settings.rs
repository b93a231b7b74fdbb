//! The value of a `shovel` parameter, under RabbitMQ's names.

use crate::client::Uri;
use crate::client::uri::MASK;
use leveret_broker::STREAM_OFFSET;
use leveret_codec::{TableBuf, Value};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value as Json};
use std::ops::Deref;

const URIS_MAX: usize = 16;
/// As JSON. Its arguments and its forward header must each fit in a frame.
const VALUE_BYTES_MAX: usize = 32 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Shovel {
    pub src_uri: Uris,
    pub dest_uri: Uris,
    #[serde(default)]
    src_protocol: Protocol,
    #[serde(default)]
    dest_protocol: Protocol,
    pub src_queue: Option<Name>,
    pub src_exchange: Option<Name>,
    pub src_exchange_key: Option<Name>,
    pub dest_queue: Option<Name>,
    pub dest_exchange: Option<Name>,
    pub dest_exchange_key: Option<Name>,
    #[serde(default)]
    pub(crate) src_queue_args: Arguments,
    #[serde(default)]
    pub(crate) src_consumer_args: Arguments,
    #[serde(default)]
    pub(crate) dest_queue_args: Arguments,
    #[serde(default)]
    pub(crate) src_predeclared: bool,
    #[serde(default)]
    pub(crate) dest_predeclared: bool,
    pub(crate) src_consumer_name: Option<Name>,
    #[serde(alias = "prefetch-count")]
    pub(crate) src_prefetch_count: Option<u16>,
    #[serde(default, alias = "delete-after")]
    pub(crate) src_delete_after: DeleteAfter,
    #[serde(default, alias = "add-forward-headers")]
    pub(crate) dest_add_forward_headers: bool,
    #[serde(default, alias = "add-timestamp-header")]
    pub(crate) dest_add_timestamp_header: bool,
    #[serde(alias = "publish-properties")]
    pub(crate) dest_publish_properties: Option<NewProperties>,
    #[serde(default)]
    pub(crate) ack_mode: AckMode,
    /// In seconds, and 0 for never.
    pub(crate) reconnect_delay: Option<u32>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Protocol {
    #[default]
    Amqp091,
    Local,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum AckMode {
    #[default]
    OnConfirm,
    OnPublish,
    NoAck,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case", expecting = "expected \"never\", \"queue-length\" or a count")]
pub(crate) enum DeleteAfter {
    #[default]
    Never,
    QueueLength,
    #[serde(untagged)]
    Count(u64),
}

/// These replace a message's own.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewProperties {
    pub content_type: Option<Name>,
    pub content_encoding: Option<Name>,
    pub delivery_mode: Option<u8>,
    pub priority: Option<u8>,
    pub correlation_id: Option<Name>,
    pub reply_to: Option<Name>,
    pub expiration: Option<Name>,
    pub message_id: Option<Name>,
    pub timestamp: Option<u64>,
    #[serde(rename = "type")]
    pub kind: Option<Name>,
    pub user_id: Option<Name>,
    pub app_id: Option<Name>,
    pub cluster_id: Option<Name>,
}

/// Text that fits in a short string.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.len() <= 255 { Ok(Self(text)) } else { Err("it is longer than 255 bytes") }
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// One or several, which are tried in turn.
pub struct Uris(pub Vec<Uri>);

impl<'de> Deserialize<'de> for Uris {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Json::deserialize(deserializer)?;
        let all = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        if !(1..=URIS_MAX).contains(&all.len()) {
            return Err(D::Error::custom(format_args!("give from 1 to {URIS_MAX} URIs")));
        }
        all.iter()
            .map(|it| it.as_str().unwrap_or_default().parse())
            .collect::<Result<_, String>>()
            .map(Self)
            .map_err(D::Error::custom)
    }
}

/// A flat JSON object as a field table.
#[derive(Default, Deserialize)]
#[serde(try_from = "Map<String, Json>")]
pub struct Arguments(pub TableBuf);

impl TryFrom<Map<String, Json>> for Arguments {
    type Error = &'static str;

    fn try_from(all: Map<String, Json>) -> Result<Self, Self::Error> {
        let entries = all.iter().map(|(name, value)| match value {
            _ if name.len() > 255 => Err("a name is longer than 255 bytes"),
            Json::String(text) => Ok((name, Value::text(text))),
            Json::Bool(flag) => Ok((name, Value::Bool(*flag))),
            other => {
                let number = other.as_i64().map(Value::I64).or(other.as_f64().map(Value::F64));
                Ok((name, number.ok_or("an argument must be a text, a number or a flag")?))
            }
        });
        entries.collect::<Result<_, _>>().map(Self)
    }
}

impl Shovel {
    /// The error names the mistake, and quotes no URI.
    pub fn parse(value: &Json) -> Result<Self, String> {
        if !value.is_object() || value.to_string().len() > VALUE_BYTES_MAX {
            return Err(format!("a shovel is a JSON object of at most {VALUE_BYTES_MAX} bytes"));
        }
        if ["src-protocol", "dest-protocol"].iter().any(|key| value[key] == "amqp10") {
            return Err("a shovel speaks only AMQP 0-9-1: use the protocol amqp091".into());
        }
        let mut shovel: Self = serde_path_to_error::deserialize(value).map_err(|error| match error.to_string() {
            // A URI under the wrong key would be quoted.
            text if text.contains("://") && !text.contains("amqp[s]://") => {
                format!("{}: a URI does not belong here", error.path())
            }
            text => text,
        })?;
        for (uris, protocol) in
            [(&mut shovel.src_uri, &shovel.src_protocol), (&mut shovel.dest_uri, &shovel.dest_protocol)]
        {
            uris.0.iter_mut().filter(|_| *protocol == Protocol::Local).for_each(|uri| uri.host.clear());
        }
        let is_empty = |name: &Option<Name>| name.as_deref() == Some("");
        let mistake = match &shovel {
            Self { src_queue: None, src_exchange: None, .. } => "Must specify 'src-exchange' or 'src-queue'",
            Self { src_queue: Some(_), src_exchange: Some(_), .. } => "Cannot specify 'src-exchange' and 'src-queue'",
            Self { dest_queue: Some(_), dest_exchange: Some(_), .. } => {
                "Cannot specify 'dest-exchange' and 'dest-queue'"
            }
            Self { ack_mode: AckMode::NoAck, src_delete_after: DeleteAfter::Count(_), .. } => {
                "Cannot specify 'no-ack' and numerical 'delete-after'"
            }
            Self { src_queue, dest_queue, .. } if is_empty(src_queue) || is_empty(dest_queue) => {
                "a queue's name is empty"
            }
            _ => return Ok(shovel),
        };
        Err(mistake.into())
    }

    /// Whether each message that it sends has left a queue of its own broker.
    pub fn empties_a_local_queue(&self) -> bool {
        self.src_uri.0.iter().all(Uri::is_local) && !self.reads_a_stream()
    }

    /// As far as the settings show. A message of any queue may have an offset from an earlier stream.
    pub fn reads_a_stream(&self) -> bool {
        self.src_consumer_args.0.view().get(STREAM_OFFSET).is_some()
            || self.src_queue_args.0.view().get("x-queue-type") == Some(Value::text("stream"))
    }

    pub fn uris(&self) -> impl Iterator<Item = &Uri> {
        self.src_uri.0.iter().chain(&self.dest_uri.0)
    }
}

/// The value of a shovel that was accepted, for someone who may not see its passwords.
pub fn without_passwords(value: &Json) -> Json {
    let mask = |uri: &mut Json| {
        let parts = uri.as_str().and_then(|text| text.split_once("://").zip(text.rsplit_once('@')));
        if let Some(((scheme, rest), (_, address))) = parts {
            *uri = format!("{scheme}://{}:{MASK}@{address}", rest.split([':', '@']).next().unwrap_or_default()).into();
        }
    };
    let mut value = value.clone();
    for key in ["src-uri", "dest-uri"] {
        match &mut value[key] {
            Json::Array(uris) => uris.iter_mut().for_each(mask),
            uri => mask(uri),
        }
    }
    value
}
