//! The requests that a node can make of another, and the answers.

use crate::machine::Standing;
use crate::types::{SnapshotMeta, Types, Vote, batch_in};
use crate::{ClusterId, Level, Levels, NodeId};
use bytes::Bytes;
use leveret_store::Snapshot;
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// No further request is sent while this many, or this many bytes, are unanswered. That bounds a follower's memory.
pub(super) const WINDOW: usize = 8;
pub(super) const WINDOW_BYTES: usize = 16 << 20;

/// A value, or a refusal in words.
pub(super) type Answer<T> = Result<T, String>;

#[derive(Serialize, Deserialize)]
pub(crate) enum PeerRequest {
    Report {
        /// The asking node is a member, and so lists the asked address among its cluster's.
        is_from_member: bool,
    },
    /// After the answer, the connection carries a client's bytes. The cluster passes `description` on unread.
    Pass { description: String },
    /// A node answers only if it is `target`, so one that was wiped casts no vote in the name of its former self.
    Raft { cluster: Option<ClusterId>, target: NodeId, call: Box<RaftCall> },
}

impl PeerRequest {
    /// The records of each batch that the request carries.
    pub(super) fn records(&self) -> Vec<Bytes> {
        let Self::Raft { call, .. } = self else { return Vec::new() };
        let RaftCall::Append { request, .. } = &**call else { return Vec::new() };
        request.entries.iter().filter_map(batch_in).map(|batch| batch.records.clone()).collect()
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum RaftCall {
    Append {
        request: AppendEntriesRequest<Types>,
        /// The last entry that the follower has told this leader is synced.
        synced: Option<u64>,
    },
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    Transfer(TransferLeaderRequest<Types>),
    Snapshot(SnapshotOffer),
}

/// What a node says of itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct NodeReport {
    pub id: NodeId,
    pub standing: Standing,
    pub levels: Levels,
    /// Its cluster's feature level, as far as it has applied the log.
    pub level: Option<Level>,
    pub peers: BTreeSet<String>,
    /// The members, if the node leads them. A removed node learns of its removal from this, since it may never get
    /// the entry that says so.
    pub leads: Option<BTreeSet<NodeId>>,
    pub is_short_of_disk: bool,
    pub vitals: String,
}

/// Announces a snapshot. Its segments follow, with these `lengths`.
#[derive(Serialize, Deserialize)]
pub(crate) struct SnapshotOffer {
    pub vote: Vote,
    pub meta: SnapshotMeta,
    pub checkpoint: Bytes,
    pub lengths: Vec<u64>,
}

impl SnapshotOffer {
    pub fn new(vote: Vote, meta: SnapshotMeta, snapshot: &Snapshot) -> Self {
        Self { vote, meta, checkpoint: snapshot.checkpoint.clone().into(), lengths: snapshot.lengths().collect() }
    }
}
