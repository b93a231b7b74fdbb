//! The way to the store and back: the batch that is being filled, the reads in it, and the memory for messages.

pub(crate) mod builder;
pub(crate) mod cache;
pub(crate) mod open;
pub(crate) mod reads;
pub(crate) mod recent;
pub(crate) mod throttle;
