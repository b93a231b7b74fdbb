//! Messages that the broker holds: finding, listing and moving them.

use crate::filter::{Hindrance, MessageFilter};
use crate::lenient;
use crate::object::ObjectName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

/// One of these is required, or else a `filter`
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct FindQuery {
    pub message_id: Option<String>,
    /// The property, or Spring's `spring_returned_message_correlation` header
    pub correlation_id: Option<String>,
}

/// One copy of a message, wherever it waits
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct HeldMessage {
    /// Names this copy in a move, a replay, a discard or a cancel
    pub id: String,
    /// The queue or the exchange that holds the message, or that lost it
    pub source: ObjectName,
    pub state: MessageState,
    /// When the message came to this place
    pub received_at: String,
    /// Only in a stream, out of which nothing can be moved
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    /// Where it failed before it came here: a queue, or the exchange and the routing key that led to its consumer
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// When a delayed or retrying message goes on
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_at: Option<String>,
    /// Why the message was lost, in one word
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Why the message was lost, as a sentence
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(flatten)]
    pub content: MessageContent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MessageState {
    Ready,
    Unacked,
    Retrying,
    Delayed,
    Lost,
}

impl MessageState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Unacked => "unacked",
            Self::Retrying => "retrying",
            Self::Delayed => "delayed",
            Self::Lost => "lost",
        }
    }
}

/// A message in the fields that RabbitMQ's `get` has for it
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct MessageContent {
    pub exchange: String,
    pub routing_key: String,
    pub properties: MessageProperties,
    pub payload: String,
    pub payload_encoding: PayloadEncoding,
    /// The size of the whole payload, even if `truncate` has shortened it
    pub payload_bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PayloadEncoding {
    String,
    Base64,
}

impl PayloadEncoding {
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Base64 => "base64",
        }
    }
}

/// Only the properties that the message has are present
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct MessageProperties {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_encoding: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Map<String, Json>>")]
    pub headers: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery_mode: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlation_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiration: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<u64>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
}

/// Selects ready messages by `ids`, `message_id`, `filter` or `all`
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MoveRequest {
    pub ids: Option<Vec<String>>,
    pub message_id: Option<String>,
    /// Narrows any of the other ways, too
    pub filter: Option<MessageFilter>,
    #[serde(deserialize_with = "lenient::scalar")]
    pub all: bool,
    /// Selects no more than this many
    pub limit: Option<u64>,
    /// Without it, each message goes back to where it failed
    pub to_queue: Option<String>,
    /// Counts what would happen, and changes nothing
    #[serde(deserialize_with = "lenient::scalar")]
    pub dry_run: bool,
    /// From the reply to a dry run. What has come since is not touched
    pub as_of: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Moved {
    pub moved: u64,
    /// Messages that were selected but cannot go, and stay
    pub remaining: u64,
    pub why: Vec<Hindrance>,
    /// Only for a dry run
    #[serde(skip_serializing_if = "Option::is_none")]
    pub as_of: Option<String>,
}

/// Selects ready messages by `ids`, `filter` or `all`
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DiscardRequest {
    pub ids: Option<Vec<String>>,
    pub filter: Option<MessageFilter>,
    #[serde(deserialize_with = "lenient::scalar")]
    pub all: bool,
    /// Counts what would happen, and changes nothing
    #[serde(deserialize_with = "lenient::scalar")]
    pub dry_run: bool,
    /// From the reply to a dry run. What has come since is not touched
    pub as_of: Option<String>,
}

/// A key whose next message must wait until an earlier one has left the queue
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StuckKey {
    /// Its first 255 characters
    pub key: String,
    /// How many messages wait behind it, with those of the other keys that share its lane
    pub waiting: u64,
    /// When the first of those came
    pub since: String,
    /// When the earlier message is tried again. Null if a consumer has it
    pub retry_at: Option<String>,
}

/// The messages in a queue that failed in the same way
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FailureGroup {
    /// Selects the group in a `filter`. Null for the rest, once there are 10,000 groups
    pub failure: Option<String>,
    /// As for a message
    pub origin: Option<String>,
    /// Why they were dead-lettered, or `republished`
    pub reason: Option<String>,
    /// The root cause, as the first of them has it
    pub exception: Option<String>,
    pub count: u64,
    pub first_at: String,
    pub last_at: String,
}
