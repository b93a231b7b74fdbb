//! A connection: its handshake, the way of its frames to their channels, and its end.

pub(crate) mod close;
pub(crate) mod frames;
pub(crate) mod handshake;
mod publishes;
pub(crate) mod refusal;
pub(crate) mod resumption;
pub(crate) mod state;
