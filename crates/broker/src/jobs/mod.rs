//! An operator's work on messages, which may have to wait for the store.
//!
//! Each job is begun, and then polled after every turn until it is ready. What it changed is safe once
//! [`Broker::is_safe`](crate::Broker::is_safe) holds for a safe point taken after that.

mod admit;
mod begin;
mod fetch;
mod rewind;
pub(crate) mod scan;
pub(crate) mod table;
mod types;

pub use crate::flow::answer::Published;
pub use crate::flow::history::bookmarks::RewindKey;
pub use crate::flow::resend::{DryRun, Obstacle};
pub use admit::{Arrival, SHOVEL_QUEUE, admit, room_for_arrivals};
pub use begin::{
    PublicationGate, begin_audit_scan, begin_publication, begin_scan, check_destination, discard_lost, history_now,
    poll_publication, poll_scan,
};
pub use fetch::{begin_fetch, poll_fetch};
pub use rewind::{begin_rewind, earlier_rewinds, finish_rewind, has_room_in_history};
pub use types::{Action, Fetched, Held, HeldState, ScanRequest, Scanned, Sending, WIDE_PAGE_BYTES};
