//! A channel: the methods that a client calls on it, and the state that those leave behind.

pub(crate) mod answer;
pub(crate) mod confirms;
pub(crate) mod consume;
mod declare;
pub(crate) mod deliver;
mod dialect;
pub(crate) mod dispatch;
pub(crate) mod incoming;
pub(crate) mod publish;
pub(crate) mod state;
pub(crate) mod transaction;
