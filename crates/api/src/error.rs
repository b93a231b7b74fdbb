//! The body of every refusal.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Error")]
pub struct ErrorReply {
    pub error: String,
    pub reason: String,
    /// The cause, where RabbitMQ's `reason` does not name it
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The cluster has no leader, or has just changed it
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_leader: Option<bool>,
}

impl ErrorReply {
    /// The most telling of its texts.
    pub fn cause(&self) -> &str {
        self.detail.as_ref().unwrap_or(&self.reason)
    }
}
