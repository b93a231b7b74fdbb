//! Choosing messages by what is in them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

/// All of its conditions must hold
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MessageFilter {
    /// The message came to its place, or in history left it, at this time or later
    pub since: Option<String>,
    /// That time is before this
    pub until: Option<String>,
    pub exchange: Option<String>,
    pub routing_key: Option<String>,
    /// Each of these headers has that value
    pub headers: Map<String, Json>,
    /// JSON pointers into the body, and their values, as in `{"/order/id": 4711}`
    pub json: Map<String, Json>,
    /// Text that is in the body, or in the value of a header
    pub contains: Option<String>,
    /// One `failure` of a queue's summary
    pub failure: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct FilterQuery {
    /// A `MessageFilter`, as JSON
    pub filter: Option<String>,
}

/// Why some messages have not gone
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Hindrance {
    /// `ambiguous`, `no_origin`, `no_route`, `no_queue`, `full`, `not_permitted`, `no_body` or `gone`
    pub cause: String,
    pub count: u64,
    /// For `ambiguous`: up to 20 of the queues in which the messages may have failed
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queues: Vec<String>,
}
