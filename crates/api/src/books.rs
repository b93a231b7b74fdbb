//! The count of what entered a queue, and where it went.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// `in` equals `acknowledged` + `moved` + all of `dropped` + `held`
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct QueueBooks {
    #[serde(rename = "in")]
    pub entered: u64,
    pub acknowledged: u64,
    /// Messages that left for another queue
    pub moved: u64,
    /// By reason
    pub dropped: BTreeMap<String, u64>,
    pub held: u64,
}

/// RabbitMQ's fields, and the books
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct WithBooks {
    /// Absent from a queue with `disable_stats`, and from the overview without the tag `monitoring`
    pub books: Option<QueueBooks>,
}
