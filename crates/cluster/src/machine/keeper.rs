//! The store's worker. It applies what is committed, and takes checkpoints.

use crate::format::Mark;
use crate::level::FIRST_LEVEL;
use crate::term::Listener;
use crate::types::{ClusterId, Entry, LeaderId, LogId, Membership, Proposal, StoredMembership, batch_in};
use crate::worker::lock;
use crate::{Error, Host, Level, Log, Outcome};
use leveret_store::{Batch, Pace, Store, Ticket};
use openraft::EntryPayload;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::mpsc;

/// After this long with no batch, the store tidies up.
const IDLE_AFTER: Duration = Duration::from_secs(1);
/// A checkpoint is considered after this much, however many entries wait.
const ROUND_BYTES_MAX: u64 = 4 << 20;

/// What a data folder holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Standing {
    Empty,
    /// The data of a single node, which no snapshot may replace.
    Alone,
    Member(ClusterId),
}

pub(crate) type Call = Box<dyn FnOnce(&mut Keeper, &mut Store) -> Result<(), Error> + Send>;

pub(crate) enum Job {
    /// With the batch, if this node's engine made it.
    Apply(Entry, Option<Batch>),
    /// A batch with no records.
    Local(Batch),
    Call(Call),
}

/// What others may know without waiting their turn.
#[derive(Clone, Copy)]
pub(crate) struct Progress {
    pub standing: Standing,
    /// The index of the last entry in the checkpoint.
    pub checkpointed: Option<u64>,
    /// As far as the log is applied.
    pub level: Level,
}

pub(crate) struct Keeper {
    host: Arc<dyn Host>,
    log: Log,
    pub mark: Mark,
    progress: Arc<Mutex<Progress>>,
    /// The engine, while there is one.
    pub listener: Option<Listener>,
    /// The engine has yet to hear that this is applied.
    untold: Option<Ticket>,
    round_bytes: u64,
}

impl Keeper {
    pub fn new(host: Arc<dyn Host>, log: Log, mark: Mark, progress: Arc<Mutex<Progress>>) -> Self {
        Self { host, log, mark, progress, listener: None, untold: None, round_bytes: 0 }
    }

    pub async fn run(mut self, store: Arc<Mutex<Store>>, mut jobs: mpsc::UnboundedReceiver<Job>) {
        loop {
            let first = match tokio::time::timeout(IDLE_AFTER, jobs.recv()).await {
                Ok(None) => return,
                waited => waited.ok().flatten(),
            };
            if let Err(error) = self.round(&mut lock(&store), first, &mut jobs) {
                return self.host.fail(&error);
            }
        }
    }

    fn round(
        &mut self,
        store: &mut Store,
        mut next: Option<Job>,
        jobs: &mut mpsc::UnboundedReceiver<Job>,
    ) -> Result<(), Error> {
        let pace = if next.is_some() { Pace::Busy } else { Pace::Idle };
        while let Some(job) = next {
            match job {
                Job::Apply(entry, own) => self.apply_entry(store, entry, own)?,
                Job::Local(batch) => self.apply_own(store, batch),
                Job::Call(call) => {
                    self.wrap_up(store);
                    call(self, store)?;
                }
            }
            next = (self.round_bytes < ROUND_BYTES_MAX).then(|| jobs.try_recv().ok()).flatten();
        }
        self.wrap_up(store);
        // A single node's data waits as it is for the cluster to be founded.
        if self.mark.applied.is_some()
            && let Some(release) = self.host.maintain(store, pace, std::mem::take(&mut self.round_bytes))?
        {
            self.log.set_pace(release.pace);
            self.announce(store)?;
        }
        Ok(())
    }

    fn apply_entry(&mut self, store: &mut Store, entry: Entry, own: Option<Batch>) -> Result<(), Error> {
        self.mark.applied = Some(entry.log_id);
        match (entry.payload, own) {
            (_, Some(batch)) => self.apply_own(store, batch),
            (EntryPayload::Blank, _) => {}
            (EntryPayload::Membership(members), _) => {
                self.mark.members = StoredMembership::new(Some(entry.log_id), members);
            }
            (EntryPayload::Normal(Proposal::Level(level)), _) => {
                self.mark.level = self.mark.level.max(level);
                lock(&self.progress).level = self.mark.level;
            }
            (EntryPayload::Normal(Proposal::Batch(_)), _) => {
                let entry = self.log.load(entry.log_id.index)?;
                let batch = batch_in(&entry).expect("a committed entry never changes");
                self.round_bytes += batch.records.len() as u64;
                store.apply_replicated(batch.decode()?, batch.records.len() as u64);
            }
        }
        Ok(())
    }

    fn apply_own(&mut self, store: &mut Store, batch: Batch) {
        let (ticket, bytes) = (batch.ticket, batch.footprint);
        self.round_bytes += bytes;
        let pages = store.apply_replicated(batch, bytes);
        self.untold = pages.is_empty().then_some(ticket);
        if let Some(listener) = self.listener.as_ref().filter(|_| !pages.is_empty()) {
            listener(Outcome::Applied(ticket, pages));
        }
    }

    /// Leaves the store ready for a checkpoint.
    fn wrap_up(&mut self, store: &mut Store) {
        if let Some((ticket, listener)) = self.untold.take().zip(self.listener.as_ref()) {
            listener(Outcome::Applied(ticket, Vec::new()));
        }
        if self.mark.applied.is_some() {
            store.set_applied_state(self.mark.encode());
        }
    }

    /// Makes the store's contents the first entry of a new cluster. Every other member thus starts from a snapshot.
    pub fn found(
        &mut self,
        store: &mut Store,
        cluster: ClusterId,
        members: Membership,
        level: Level,
    ) -> Result<(), Error> {
        let first = Some(LogId::new(LeaderId { term: 0, node_id: 0 }, 0));
        self.mark = Mark { cluster, applied: first, members: StoredMembership::new(first, members), level };
        self.wrap_up(store);
        store.checkpoint(Pace::Idle)?;
        self.announce(store).map(drop)
    }

    /// Tells of the checkpoint on disk, and returns its mark.
    pub fn announce(&self, store: &Store) -> Result<Option<Mark>, Error> {
        let mark = store.checkpointed_applied_state().map(Mark::decode).transpose()?;
        // The checkpoint is ahead if it came as a snapshot, and otherwise behind.
        let checkpointed = Progress::of(store, mark.as_ref());
        *lock(&self.progress) = Progress { level: checkpointed.level.max(self.mark.level), ..checkpointed };
        Ok(mark)
    }
}

impl Progress {
    pub fn of(store: &Store, checkpointed: Option<&Mark>) -> Self {
        let standing = match checkpointed {
            Some(mark) => Standing::Member(mark.cluster),
            None if store.is_unused() => Standing::Empty,
            None => Standing::Alone,
        };
        let level = checkpointed.map_or(FIRST_LEVEL, |mark| mark.level);
        Self { standing, checkpointed: checkpointed.and_then(|mark| mark.applied).map(|id| id.index), level }
    }
}
