//! Publishes that need an answer from the store first: is this a duplicate, and what does this cancel?
//!
//! They wait in one line and are decided in order, while their look-ups are all on the way together. So a publisher
//! pays for the disk's throughput, not its latency, and two copies of a message cannot both be told that they are first.

mod added;
mod check;
pub(crate) mod line;
mod pass;
