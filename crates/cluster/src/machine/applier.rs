//! Applies the committed log: batches through the store's [`Applier`], and the other entries to the applied state.

use super::progress::StoreProgress;
use crate::format::AppliedState;
use crate::log::RaftLog;
use crate::types::{
    LeaderId, LogEntry, LogId, Membership, Proposal, RaftSnapshot, SnapshotMeta, StoredMembership, batch_in,
};
use crate::{ClusterId, Error, Level};
use leveret_store::pipeline::{Applier, Committed, Logged, Notice};
use leveret_store::{Batch, EarlyReads, Pace, Release, Snapshot, Store};
use openraft::EntryPayload;
use std::sync::Arc;
use tokio::sync::watch;

/// Tells the engine of a term what has become of its batches.
pub(crate) type Notify = Arc<dyn Fn(Notice) + Send + Sync>;

type Errand = Box<dyn FnOnce(&mut LogApplier) -> Result<(), Error> + Send>;

pub(super) enum StoreJob {
    /// A committed entry, without its records, that no engine on this node waits for.
    Entry(LogEntry),
    /// A batch of this node's engine, and the entry that holds its records, if it has any.
    Own(Batch, Option<LogId>),
    Call(Errand),
}

pub(super) struct LogApplier {
    applier: Applier,
    log: RaftLog,
    state: AppliedState,
    progress: watch::Sender<StoreProgress>,
    /// Set while this node has an engine.
    engine: Option<Notify>,
}

impl LogApplier {
    pub fn new(applier: Applier, log: RaftLog, state: AppliedState, progress: watch::Sender<StoreProgress>) -> Self {
        Self { applier, log, state, progress, engine: None }
    }

    pub fn store(&self) -> &Store {
        self.applier.store()
    }

    pub fn state(&self) -> &AppliedState {
        &self.state
    }

    /// Does every job and then maintains the store. An empty round means that the node is idle.
    pub fn run_round(&mut self, round: Vec<StoreJob>) -> Result<(), Error> {
        let pace = if round.is_empty() { Pace::Idle } else { Pace::Busy };
        for job in round {
            // A small entry can make history copy a large message, so a round's size says little about its memory.
            if self.store().has_full_tails() {
                self.maintain(pace)?;
            }
            match job {
                StoreJob::Entry(entry) => self.apply_entry(entry)?,
                StoreJob::Own(batch, entry) => self.apply_own(batch, entry),
                StoreJob::Call(call) => {
                    self.wrap_up();
                    call(self)?;
                }
            }
        }
        self.maintain(pace)
    }

    fn maintain(&mut self, pace: Pace) -> Result<(), Error> {
        self.wrap_up();
        // A single node's data must stay as it is until the cluster is founded.
        if self.state.applied.is_some() {
            let release = self.applier.maintain(pace, tell(&self.engine))?;
            self.note_checkpoint(release)?;
        }
        Ok(())
    }

    pub fn begin_term(&mut self, engine: Notify, early: EarlyReads) {
        self.engine = Some(engine);
        self.applier.store_mut().set_early_reads(early);
    }

    pub fn end_term(&mut self) -> Result<(), Error> {
        self.engine = None;
        self.applier.store_mut().set_early_reads(EarlyReads::default());
        Ok(self.applier.store_mut().clear_scratch()?)
    }

    /// Makes the store's contents the first entry of a new cluster. Every other member thus starts from a snapshot.
    pub fn found(&mut self, cluster: ClusterId, members: Membership, level: Level) -> Result<(), Error> {
        let first = Some(LogId::new(LeaderId { term: 0, node_id: 0 }, 0));
        self.state = AppliedState { cluster, applied: first, members: StoredMembership::new(first, members), level };
        self.wrap_up();
        self.applier.store_mut().checkpoint(Pace::Idle)?;
        self.publish_progress().map(drop)
    }

    /// Takes a checkpoint if the disk has space, and returns whether it did. The folder is then a member's.
    pub fn checkpoint(&mut self, pace: Pace) -> Result<bool, Error> {
        self.applier.store_mut().set_applied_state(self.state.encode());
        let release = self.applier.checkpoint(pace)?;
        self.note_checkpoint(release).map(|()| release.is_some())
    }

    /// The checkpoint on disk, unless the folder is no member's yet.
    pub fn last_snapshot(&self) -> Result<Option<RaftSnapshot>, Error> {
        let Some(AppliedState { applied, members, .. }) = self.publish_progress()? else { return Ok(None) };
        let meta = SnapshotMeta { last_log_id: applied, last_membership: members };
        Ok(Some(RaftSnapshot { meta, snapshot: self.store().snapshot()? }))
    }

    pub fn install(&mut self, snapshot: Snapshot) -> Result<(), Error> {
        self.applier.store_mut().install(snapshot)?;
        self.state = self.publish_progress()?.expect("only a member sends a snapshot");
        Ok(())
    }

    fn apply_entry(&mut self, entry: LogEntry) -> Result<(), Error> {
        self.state.applied = Some(entry.log_id);
        match entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(members) => {
                self.state.members = StoredMembership::new(Some(entry.log_id), members)
            }
            EntryPayload::Normal(Proposal::Level(level)) => {
                self.state.level = self.state.level.max(level);
                self.progress.send_modify(|progress| progress.level = self.state.level);
            }
            EntryPayload::Normal(Proposal::Batch(_)) => {
                let entry = self.log.load(entry.log_id.index)?;
                let batch = batch_in(&entry).expect("a committed entry never changes");
                let logged = Logged::Replicated { bytes: batch.records.len() as u64 };
                self.applier.apply_foreign(Committed { batch: batch.decode()?, logged });
            }
        }
        Ok(())
    }

    fn apply_own(&mut self, batch: Batch, entry: Option<LogId>) {
        self.state.applied = entry.or(self.state.applied);
        let logged = Logged::Replicated { bytes: batch.footprint };
        self.applier.apply(Committed { batch, logged }, tell(&self.engine));
    }

    /// Tells the engine what is applied, and leaves the store ready for a checkpoint.
    fn wrap_up(&mut self) {
        self.applier.report(tell(&self.engine));
        if self.state.applied.is_some() {
            self.applier.store_mut().set_applied_state(self.state.encode());
        }
    }

    /// The log is purged separately, so of a release only the pace matters.
    fn note_checkpoint(&self, release: Option<Release>) -> Result<(), Error> {
        let Some(Release { pace, .. }) = release else { return Ok(()) };
        self.log.set_pace(pace);
        self.publish_progress().map(drop)
    }

    /// Lets other tasks know of the checkpoint on disk, and returns its applied state.
    fn publish_progress(&self) -> Result<Option<AppliedState>, Error> {
        let state = self.store().checkpointed_applied_state().map(AppliedState::decode).transpose()?;
        // The checkpoint is ahead of `self.state` if it came as a snapshot, and otherwise behind.
        let progress = StoreProgress::of(self.store(), state.as_ref());
        self.progress.send_replace(StoreProgress { level: progress.level.max(self.state.level), ..progress });
        Ok(state)
    }
}

fn tell(engine: &Option<Notify>) -> impl FnOnce(Notice) {
    move |notice| engine.as_ref().map_or((), |notify| notify(notice))
}
