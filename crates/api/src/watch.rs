//! Queues that need attention, and long work that is under way.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// As of the last sample, in the virtual hosts that the user may see
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct QueuesInTrouble {
    /// Each is null just after a start, until there are enough samples to tell
    pub stuck: Option<TroubledQueues>,
    pub growing: Option<TroubledQueues>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TroubledQueues {
    pub count: u64,
    /// Up to five, the worst first
    pub items: Vec<TroubledQueue>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TroubledQueue {
    pub vhost: String,
    pub name: String,
    pub trouble: Trouble,
    /// Ready, unacknowledged or retrying
    pub messages: u64,
    /// How many more are ready than half a minute ago
    pub gained: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trouble {
    Paused,
    NoConsumer,
    OnlyRetries,
    NoAcknowledgement,
    Growing,
}

/// How far a request with the header `X-Work-Id` has come
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct WorkProgress {
    /// Messages that it has looked at, or counted in a dry run
    pub examined: u64,
    /// Messages that it has moved, rewound or discarded
    pub done: u64,
}
