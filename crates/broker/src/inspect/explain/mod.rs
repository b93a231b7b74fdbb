//! Explain: the way that a message would take, and the bindings that it nearly matched.

pub(crate) mod near_miss;
pub(crate) mod search;
pub(crate) mod step;
pub(crate) mod trace;
mod trial;
