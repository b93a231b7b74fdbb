//! The journal, replicated: one Raft group holds every batch, and its leader runs the engine.
//!
//! A [`Cluster`] keeps a [`MemberFolder`] in step with its peers, and finds, replaces and promotes members by itself.
//! When its node leads, it hands out a [`Term`], which takes an engine's batches as the journal would on a single node.
//! Sockets, threads and the disk come from a [`Host`], so a simulation can supply them. See `docs/clustering.md`.

mod cluster;
mod consensus;
mod error;
mod folder;
mod format;
mod founding;
mod handover;
mod host;
mod level;
mod local;
mod log;
mod machine;
mod members;
mod net;
mod raise;
mod retention;
mod status;
mod survey;
mod term;
mod trim;
mod types;
mod worker;

pub use cluster::Cluster;
pub use consensus::Leader;
pub use error::Error;
pub use folder::MemberFolder;
pub use format::MemberFormat;
pub use host::{ClusterSettings, Host, PeerConnection, Stream};
pub use level::{Level, Levels, Unsupported};
pub use members::MEMBERS_MAX;
pub use net::PassedClient;
pub use status::{Member, Status};
pub use term::{Term, TermEvent};
pub use types::{ClusterId, NodeId};

/// What openraft's own test suite needs of a store.
#[cfg(feature = "testing")]
pub mod testing {
    pub use crate::log::RaftLog;
    pub use crate::machine::StateMachine;
    pub use crate::types::Types;
}
