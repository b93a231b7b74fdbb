//! The body of a classic or a quorum queue, whose messages go to subscribers.

mod deadlines;
pub(crate) mod departures;
mod intake;
pub(crate) mod line;
pub(crate) mod loop_watch;
mod paging;
pub(crate) mod serve;
mod settle;
pub(crate) mod state;
