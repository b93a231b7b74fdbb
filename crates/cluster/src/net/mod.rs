//! What nodes say to each other.
//!
//! After a handshake, the node that connected sends requests, and the other answers each in order with a value or a
//! refusal in words. Every message is a length and then the encoding of [`wire`].

mod client;
mod handshake;
mod link;
mod peer;
mod server;
mod snapshot;
mod wire;

pub(crate) use client::Network;
pub(crate) use peer::Peer;
pub use server::Visitor;
pub(crate) use server::serve;

use crate::machine::Standing;
use crate::{ClusterId, Level, Levels, NodeId, Types};
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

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
    Pass { description: String },
    /// A node answers only to its own id, so one that was wiped casts no vote in the name of the one before.
    Raft { cluster: Option<ClusterId>, target: NodeId, call: Box<Call> },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Call {
    Append {
        request: AppendEntriesRequest<Types>,
        /// The last entry that the follower has told this leader is synced.
        synced: Option<u64>,
    },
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
    pub levels: Levels,
    /// Its cluster's feature level, as far as it has applied the log.
    pub level: Option<Level>,
    pub peers: BTreeSet<String>,
    /// The members, if it leads them. A node that was removed may never get the entry that says so.
    pub leads: Option<BTreeSet<NodeId>>,
    pub is_short_of_disk: bool,
    pub vitals: String,
}
