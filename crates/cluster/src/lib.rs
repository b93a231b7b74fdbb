//! The journal, replicated: one Raft group holds every batch, and its leader runs the engine.
//!
//! A [`Cluster`] keeps a [`Folder`] in step with its peers, and finds, replaces and promotes members by itself. When
//! its node leads, it hands out a [`Term`], which takes an engine's batches as the journal would on a single node.
//! Sockets, threads and the disk come from a [`Host`], so a simulation can supply them. See `docs/clustering.md`.

mod cluster;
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
mod status;
mod survey;
mod term;
mod trim;
mod types;
mod worker;

pub use cluster::Cluster;
pub use folder::{Error, Folder};
pub use format::MemberFormat;
pub use host::{Connection, Host, Settings, Stream};
pub use level::{Level, Levels, Unsupported};
pub use log::Log;
pub use machine::Machine;
pub use members::MEMBERS_MAX;
pub use net::Visitor;
pub use status::{Leader, Member, Status};
pub use term::{Outcome, Term};
pub use types::{ClusterId, NodeId, Types};
