//! What nodes say to each other.
//!
//! After a handshake, the node that connected sends requests, and the other answers each in order with a value or a
//! refusal in words. Every message is a length and then the encoding of [`wire`].

mod handshake;
mod link;
mod message;
mod peer;
mod raft_client;
mod responder;
mod snapshot;
mod wire;

pub(crate) use message::{NodeReport, PeerRequest};
pub(crate) use peer::PeerClient;
pub(crate) use raft_client::RaftNetwork;
pub use responder::PassedClient;
pub(crate) use responder::Responder;
pub(crate) use snapshot::SnapshotCopier;
