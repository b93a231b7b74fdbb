//! Messages that come from another broker.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// In one request.
pub const ARRIVALS_MAX: usize = 1000;

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ArrivalsQuery {
    /// For a copy of a stream: a global parameter that commits with the messages, and is set to the offset after the last
    pub bookmark: Option<String>,
    /// The offset that the first message had there
    pub first_offset: Option<u64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Arrived {
    /// How many of the first messages are safe in their queues
    pub taken: u64,
    /// Why the others were not taken
    pub stopped_by: Option<String>,
    /// The `room` that is left in those of their queues that have a limit
    pub room: BTreeMap<String, u64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RoomForArrivals {
    /// About how many more messages fit in the queue, if it has a limit
    pub room: Option<u64>,
}
