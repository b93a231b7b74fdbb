//! Choosing messages by what is in them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

/// All of its conditions must hold
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MessageFilter {
    /// In history, the time of leaving is this or later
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
}
