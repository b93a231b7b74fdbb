//! Opening a data folder as a cluster's node, and turning it back into a single node's.

use crate::format::{self, AppliedState, HardState};
use crate::log::{LogIndex, RaftLog};
use crate::machine::StateMachine;
use crate::types::{LogEntry, batch_in, level_in};
use crate::{Error, Host, Level, Levels, NodeId};
use leveret_store::disk::Disk;
use leveret_store::pipeline::{Applier, DiskSpace};
use leveret_store::{Journal, LogChange, Position, Replica, Store, Tuning};
use openraft::LogIdOptionExt;
use std::path::PathBuf;
use std::sync::Arc;

/// A data folder that has been recovered, and is not yet in use.
pub struct MemberFolder {
    journal: Journal,
    store: Store,
    pub(crate) replica: Replica,
    pub(crate) tuning: Tuning,
    index: LogIndex,
    pub(crate) hard_state: HardState,
    /// `None` if the hard state on disk is missing or stale, and must be written before the log is used.
    log_start: Option<Position>,
    applied_state: Option<AppliedState>,
    root: PathBuf,
}

impl MemberFolder {
    /// `seed` salts checksums, and `new_id` is for a node that has no id yet. Both should be unpredictable.
    pub fn open(disk: Arc<dyn Disk>, tuning: Tuning, levels: Levels, seed: u64, new_id: NodeId) -> Result<Self, Error> {
        let (root, mut found, mut unreadable) = (disk.root().to_owned(), Vec::<(LogEntry, _)>::new(), Ok(()));
        let mut visit = |change: LogChange, location| match change {
            LogChange::Append { index, head, .. } => match format::decode_head(index, head) {
                Ok(entry) => found.push((entry, location)),
                Err(error) => unreadable = Err(error),
            },
            LogChange::Cut { from } => while found.pop_if(|(entry, _)| entry.log_id.index >= from).is_some() {},
        };
        let (journal, store, replica) = leveret_store::open_replica(disk, tuning, seed, &mut visit)?;
        let applied_state = store.checkpointed_applied_state().map(AppliedState::decode).transpose()?;
        if let Some(applied_state) = &applied_state {
            // Before `unreadable`, since a level that is too new would explain an unreadable entry.
            levels
                .check(found.iter().filter_map(|(entry, _)| level_in(entry)).fold(applied_state.level, Level::max))?;
        }
        unreadable?;
        let (hard_state, log_start) = match replica.hard_state()? {
            Some((hard_state, start)) if applied_state.is_some() => (HardState::decode(&hard_state)?, Some(start)),
            // A folder that is no member has no log, even if it once had one in a cluster that it left.
            Some((hard_state, _)) => (HardState { purged: None, ..HardState::decode(&hard_state)? }, None),
            None => (HardState { id: new_id, vote: None, purged: None }, None),
        };
        let mut index = LogIndex::new(hard_state, journal.end());
        for (entry, location) in
            found.into_iter().filter(|(entry, _)| entry.log_id.index >= hard_state.purged.next_index())
        {
            if entry.log_id.index != index.next() {
                return Err(Error::Gap(index.next()));
            }
            index.push(entry, Some(location));
        }
        Ok(Self { journal, store, replica, tuning, index, hard_state, log_start, applied_state, root })
    }

    /// The two halves of openraft's storage, for its test suite.
    #[cfg(feature = "testing")]
    pub fn into_raft_storage(
        self,
        host: &Arc<dyn Host>,
        space: Box<dyn DiskSpace>,
    ) -> Result<(RaftLog, StateMachine), Error> {
        self.start(host, space)
    }

    /// Starts the workers that write the journal and the store.
    pub(crate) fn start(
        self,
        host: &Arc<dyn Host>,
        space: Box<dyn DiskSpace>,
    ) -> Result<(RaftLog, StateMachine), Error> {
        let log_start = self.log_start.unwrap_or(self.journal.end());
        if self.log_start.is_none() {
            self.replica.write_hard_state(&self.hard_state.encode(), log_start)?;
        }
        let log = RaftLog::start(host, self.index, self.journal, self.replica, log_start);
        Ok((log.clone(), StateMachine::start(host, Applier::new(self.store, space), self.applied_state, log)))
    }

    /// Makes this a single node's folder, with all that its log holds. What was not committed was not confirmed either,
    /// so keeping it can only make duplicates.
    pub fn leave(mut self) -> Result<(), Error> {
        let applied_state = self.applied_state.ok_or(Error::NotClustered(self.root))?;
        for slot in self.index.slots(applied_state.applied.next_index()..) {
            if let Some(batch) = batch_in(&slot.clone().load(&self.replica)?) {
                self.store.apply_replicated(batch.decode()?, batch.records.len() as u64);
            }
        }
        self.store.leave_cluster(self.journal.end())?;
        Ok(self.replica.remove_hard_state()?)
    }
}
