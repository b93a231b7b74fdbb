//! The types that openraft works with.

use crate::Level;
use bytes::Bytes;
use leveret_store::{Batch, BatchId};
use openraft::EntryPayload;
use openraft::type_config::alias;
use serde::{Deserialize, Serialize};
use std::fmt;

/// A node's id is random, and kept in the data folder. A node that has lost its disk is thus a new node.
pub type NodeId = u64;
pub type ClusterId = u64;

openraft::declare_raft_types!(pub Types: D = Proposal, R = (), NodeId = NodeId, Node = String, AsyncRuntime = Runtime);

/// Gives Raft its randomness from a seed, so that a simulation repeats. Raft must be started inside `Runtime::scope`.
pub(crate) type Runtime = openraft_rt::deterministic_rng::DeterministicRng<openraft::TokioRuntime>;

pub(crate) type LogEntry = alias::EntryOf<Types>;
pub(crate) type LogId = alias::LogIdOf<Types>;
pub(crate) type LeaderId = alias::CommittedLeaderIdOf<Types>;
pub(crate) type Vote = alias::VoteOf<Types>;
/// Each node is known by its address.
pub(crate) type Membership = openraft::Membership<NodeId, String>;
pub(crate) type StoredMembership = alias::StoredMembershipOf<Types>;
pub(crate) type SnapshotMeta = alias::SnapshotMetaOf<Types>;
pub(crate) type RaftSnapshot = alias::SnapshotOf<Types, leveret_store::Snapshot>;
pub(crate) type RaftMetrics = openraft::RaftMetrics<Types>;

/// What the leader puts in the log.
#[derive(Clone, Serialize, Deserialize)]
pub enum Proposal {
    Batch(EncodedBatch),
    /// The cluster is at this feature level from here on.
    Level(Level),
}

/// The durable part of a batch. It is encoded once, and journaled and sent as these bytes.
#[derive(Clone, Serialize, Deserialize)]
pub struct EncodedBatch {
    pub(crate) id: BatchId,
    /// Empty if the records are only on disk, and have yet to be read back.
    pub(crate) records: Bytes,
}

impl EncodedBatch {
    pub(crate) fn of(batch: &Batch) -> Self {
        Self { id: batch.id, records: batch.encode_records().into() }
    }

    pub(crate) fn decode(&self) -> postcard::Result<Batch> {
        Batch::decode(self.id, &self.records)
    }
}

pub(crate) fn batch_in(entry: &LogEntry) -> Option<&EncodedBatch> {
    if let EntryPayload::Normal(Proposal::Batch(batch)) = &entry.payload { Some(batch) } else { None }
}

pub(crate) fn level_in(entry: &LogEntry) -> Option<Level> {
    if let EntryPayload::Normal(Proposal::Level(level)) = entry.payload { Some(level) } else { None }
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Batch(EncodedBatch { id, .. }) => write!(f, "batch {} of epoch {}", id.sequence, id.epoch),
            Self::Level(level) => write!(f, "feature level {level}"),
        }
    }
}

/// Shows no records, so that no message reaches the log file.
impl fmt::Debug for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
