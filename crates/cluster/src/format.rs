//! How Raft's state is stored. None of openraft's own types reaches the disk, so that openraft is free to change them.

use crate::level::{FIRST_LEVEL, Level};
use crate::types::{
    ClusterId, EncodedBatch, LeaderId, LogEntry, LogId, Membership, NodeId, Proposal, StoredMembership, Vote,
};
use bytes::Bytes;
use leveret_store::BatchId;
use leveret_store::check::ClusterFormat;
use openraft::{EntryPayload, LogIdOptionExt};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// A term, and the node that leads or would lead in it.
type StoredLeader = (u64, NodeId);
type StoredLogId = (StoredLeader, u64);
/// One set of voters, or two during a change, and every member's address.
type StoredMembers = (Vec<BTreeSet<NodeId>>, BTreeMap<NodeId, String>);

/// Stored by position, so a new kind goes at the end.
#[derive(Serialize, Deserialize)]
enum EntryKind {
    Blank,
    Batch(BatchId),
    Members(StoredMembers),
    Level(Level),
}

/// Encodes all of an entry but its index and its records.
pub(crate) fn encode_head(entry: &LogEntry) -> Vec<u8> {
    let kind = match &entry.payload {
        EntryPayload::Blank => EntryKind::Blank,
        EntryPayload::Normal(Proposal::Batch(batch)) => EntryKind::Batch(batch.id),
        EntryPayload::Normal(Proposal::Level(level)) => EntryKind::Level(*level),
        EntryPayload::Membership(members) => EntryKind::Members(store_members(members)),
    };
    encode(&(store_log_id(entry.log_id).0, kind))
}

pub(crate) fn decode_head(index: u64, bytes: &[u8]) -> postcard::Result<LogEntry> {
    let (leader, kind) = postcard::from_bytes(bytes)?;
    let payload = match kind {
        EntryKind::Blank => EntryPayload::Blank,
        EntryKind::Batch(id) => EntryPayload::Normal(Proposal::Batch(EncodedBatch { id, records: Bytes::new() })),
        EntryKind::Level(level) => EntryPayload::Normal(Proposal::Level(level)),
        EntryKind::Members(members) => EntryPayload::Membership(load_members(members)),
    };
    Ok(LogEntry { log_id: load_log_id((leader, index)), payload })
}

/// What a node must remember across restarts, besides its log and its store.
#[derive(Debug, Clone, Copy)]
pub(crate) struct HardState {
    pub id: NodeId,
    pub vote: Option<Vote>,
    /// The last entry that was purged. The log starts after it.
    pub purged: Option<LogId>,
}

impl HardState {
    pub fn encode(&self) -> Vec<u8> {
        let vote = self.vote.map(|vote| ((vote.leader_id.term, vote.leader_id.node_id), vote.committed));
        encode(&(self.id, vote, self.purged.map(store_log_id)))
    }

    pub fn decode(bytes: &[u8]) -> postcard::Result<Self> {
        let (id, vote, purged): (_, Option<(StoredLeader, bool)>, Option<_>) = postcard::from_bytes(bytes)?;
        let vote = vote.map(|((term, node_id), committed)| Vote { leader_id: LeaderId { term, node_id }, committed });
        Ok(Self { id, vote, purged: purged.map(load_log_id) })
    }
}

/// How far the log is applied to a store. It is part of each checkpoint, and so of each snapshot.
#[derive(Debug, Clone)]
pub(crate) struct AppliedState {
    pub cluster: ClusterId,
    pub applied: Option<LogId>,
    pub members: StoredMembership,
    pub level: Level,
}

impl Default for AppliedState {
    fn default() -> Self {
        Self { cluster: 0, applied: None, members: StoredMembership::default(), level: FIRST_LEVEL }
    }
}

impl AppliedState {
    pub fn encode(&self) -> Vec<u8> {
        let (since, members) = (self.members.log_id().map(store_log_id), store_members(self.members.membership()));
        let mut bytes = encode(&(self.cluster, self.applied.map(store_log_id), since, members));
        if self.level != FIRST_LEVEL {
            bytes.extend(encode(&self.level));
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> postcard::Result<Self> {
        let ((cluster, applied, since, members), rest): ((_, Option<_>, Option<_>, _), _) =
            postcard::take_from_bytes(bytes)?;
        let level = if rest.is_empty() { FIRST_LEVEL } else { postcard::from_bytes(rest)? };
        let members = StoredMembership::new(since.map(load_log_id), load_members(members));
        Ok(Self { cluster, applied: applied.map(load_log_id), members, level })
    }
}

/// Lets the store check a member's folder.
pub struct MemberFormat;

impl ClusterFormat for MemberFormat {
    fn first_unapplied(&self, applied_state: &[u8]) -> postcard::Result<u64> {
        Ok(AppliedState::decode(applied_state)?.applied.next_index())
    }

    fn batch_id(&self, head: &[u8]) -> postcard::Result<Option<BatchId>> {
        let (_, kind): (StoredLeader, _) = postcard::from_bytes(head)?;
        Ok(if let EntryKind::Batch(id) = kind { Some(id) } else { None })
    }

    fn check_hard_state(&self, hard_state: &[u8]) -> postcard::Result<()> {
        HardState::decode(hard_state).map(drop)
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("a Vec accepts every write")
}

fn store_log_id(id: LogId) -> StoredLogId {
    ((id.leader_id.term, id.leader_id.node_id), id.index)
}

fn load_log_id(((term, node_id), index): StoredLogId) -> LogId {
    LogId::new(LeaderId { term, node_id }, index)
}

fn store_members(members: &Membership) -> StoredMembers {
    (members.get_joint_config().clone(), members.nodes().map(|(&id, address)| (id, address.clone())).collect())
}

fn load_members((voters, addresses): StoredMembers) -> Membership {
    if voters.is_empty() {
        Membership::default()
    } else {
        Membership::new(voters, addresses).expect("the membership was valid when it was stored")
    }
}

/// If one of these fails, existing data folders can no longer be read.
#[cfg(test)]
mod tests {
    use super::*;

    const LOG_ID: StoredLogId = ((2, 300), 9);
    const MEMBERS: &[u8] = b"\x01\x01\x07\x02\x07\x03a:1\x08\x03b:1";

    fn members() -> Membership {
        load_members((vec![[7].into()], [(7, "a:1".into()), (8, "b:1".into())].into()))
    }

    #[test]
    fn every_kind_of_entry_keeps_its_bytes() {
        let batch = EncodedBatch { id: BatchId { epoch: 4, sequence: 5 }, records: Bytes::new() };
        for (payload, kind) in [
            (EntryPayload::Blank, vec![0]),
            (EntryPayload::Normal(Proposal::Batch(batch)), vec![1, 4, 5]),
            (EntryPayload::Normal(Proposal::Level(6)), vec![3, 6]),
            (EntryPayload::Membership(members()), [&[2], MEMBERS].concat()),
        ] {
            let bytes = [b"\x02\xac\x02".to_vec(), kind].concat();
            assert_eq!(encode_head(&LogEntry { log_id: load_log_id(LOG_ID), payload }), bytes);
            assert_eq!(encode_head(&decode_head(9, &bytes).unwrap()), bytes);
        }
    }

    #[test]
    fn the_hard_state_and_the_applied_state_keep_their_bytes() {
        let id = Some(load_log_id(LOG_ID));
        let hard_state = b"\x07\x01\x03\x08\x01\x01\x02\xac\x02\x09";
        assert_eq!(HardState { id: 7, vote: Some(Vote::new_committed(3, 8)), purged: id }.encode(), hard_state);
        assert_eq!(HardState::decode(hard_state).unwrap().encode(), hard_state);
        for (level, tail) in [(FIRST_LEVEL, &b""[..]), (5, b"\x05")] {
            let applied_state = [b"\x06\x01\x02\xac\x02\x09\x00", MEMBERS, tail].concat();
            let members = StoredMembership::new(None, members());
            assert_eq!(AppliedState { cluster: 6, applied: id, members, level }.encode(), applied_state);
            assert_eq!(AppliedState::decode(&applied_state).unwrap().encode(), applied_state);
        }
    }
}
