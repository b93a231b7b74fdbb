//! The body of a stream: a log whose messages every reader gets, and that only retention shortens.
//!
//! A message's number is its offset. Each reader has a window of its own, which new messages join while it keeps up,
//! and which is filled from the store while it does not.

mod reader;
mod retention;
mod serve;
pub(crate) mod state;
