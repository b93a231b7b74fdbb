//! The way of a batch from an engine to the disk, for a single node and for a cluster's member alike.
//!
//! ```text
//! engine ─► JournalWriter ─► commit point ─► Relay ─► Applier ─► checkpoints
//!   ▲                             │                      │
//!   └────── Notice::Committed ────┴── Notice::Applied ───┘
//! ```
//!
//! Only the commit point differs. On a single node it is the journal's own sync, and [`LocalCommit`] joins the first
//! stages. In a cluster it is a majority's sync, and Raft stands between the writer and the relay.
//!
//! No stage has a thread, a channel or a timer. Each says how long its caller may wait, and the caller decides where it
//! runs: a server gives the writer and the applier a thread each, and a simulation steps them as it likes.

mod applier;
mod local;
mod notice;
mod relay;
mod writer;

pub use applier::{Applier, Committed, DiskSpace, IDLE_AFTER, Logged};
pub use local::LocalCommit;
pub use notice::Notice;
pub use relay::{RELAY_PATIENCE, Relay, Urgency};
pub use writer::{JournalMonitor, JournalWriter, Journaled};
