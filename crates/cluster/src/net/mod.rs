//! What nodes say to each other.
//!
//! After a handshake, the node that connected sends requests, and the other answers each in order with a value or a
//! refusal in words. Every message is a length and then postcard's encoding.

mod client;
mod handshake;
mod link;
mod peer;
mod server;
mod snapshot;

pub(crate) use client::Network;
pub(crate) use peer::Peer;
pub use server::Visitor;
pub(crate) use server::serve;

use crate::machine::Standing;
use crate::{ClusterId, NodeId, Types};
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// Nodes talk only if they have the same. It covers these messages, the records in them, and the files of a snapshot.
const PROTOCOL_VERSION: u32 = 1;
/// How many requests may be unanswered. Times their size, it bounds a follower's memory.
const WINDOW: usize = 8;

type Answer<T> = Result<T, String>;

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Report {
        /// The node that asks takes this one's address for a member's.
        is_from_member: bool,
    },
    /// After the answer, the connection carries a client's bytes. The text means nothing to the cluster.
    Pass(String),
    /// A node answers only to its own id, so one that was wiped casts no vote in the name of the one before.
    Raft { cluster: Option<ClusterId>, target: NodeId, call: Box<Call> },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Call {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    Transfer(TransferLeaderRequest<Types>),
    Snapshot(snapshot::Offer),
}

/// What a node says of itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Report {
    pub id: NodeId,
    pub standing: Standing,
    pub peers: BTreeSet<String>,
    /// The members, if it leads them. A node that was removed may never get the entry that says so.
    pub leads: Option<BTreeSet<NodeId>>,
    pub is_short_of_disk: bool,
    pub vitals: String,
}
