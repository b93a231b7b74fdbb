//! A connection, from its greeting to its end.

pub(crate) mod close;
mod frames;
pub(crate) mod handshake;
pub(crate) mod input;
mod limits;
mod publishes;
pub(crate) mod state;
pub(crate) mod sweep;
