//! The client against a real broker: the binary that `LEVERET` names, or else the one beside these tests.

mod consumer;
#[cfg(feature = "exactly-once")]
mod exactly_once;
mod outage;
mod publisher;
mod support;
