//! Raft's state machine, which is the store. A snapshot is its last checkpoint.

mod applier;
mod pending;
mod progress;
mod queue;

pub(crate) use applier::Notify;
pub(crate) use progress::{Standing, StoreProgress};

use crate::format::AppliedState;
use crate::log::RaftLog;
use crate::types::{
    LeaderId, LogEntry, LogId, Membership, RaftSnapshot, SnapshotMeta, StoredMembership, Types, batch_in,
};
use crate::worker::{lock, outcome};
use crate::{ClusterId, Error, Host, Level};
use applier::{LogApplier, StoreJob};
use futures_util::{Stream, TryStreamExt};
use leveret_store::pipeline::{Applier, Notice, Urgency};
use leveret_store::{Batch, Pace, Snapshot, Store, early_reads};
use openraft::RaftSnapshotBuilder;
use openraft::storage::{EntryResponder, RaftStateMachine};
use pending::Pending;
use queue::StoreQueue;
use std::io;
use std::sync::{Arc, Mutex};
use tokio::sync::{oneshot, watch};

pub(crate) type Raft = openraft::Raft<Types, StateMachine>;

/// Raft counts an entry as applied once it is in the store's queue, so that a checkpoint holds up no confirm. All that
/// Raft asks afterwards goes through the same queue, and so sees that entry.
#[derive(Clone)]
pub struct StateMachine {
    queue: Arc<StoreQueue>,
    applier: Arc<Mutex<LogApplier>>,
    log: RaftLog,
    progress: watch::Sender<StoreProgress>,
    /// Set while this node has an engine.
    pending: Arc<Mutex<Option<Pending>>>,
}

impl StateMachine {
    pub(crate) fn start(host: &Arc<dyn Host>, applier: Applier, state: Option<AppliedState>, log: RaftLog) -> Self {
        let progress = watch::Sender::new(StoreProgress::of(applier.store(), state.as_ref()));
        let applier = LogApplier::new(applier, log.clone(), state.unwrap_or_default(), progress.clone());
        let applier = Arc::new(Mutex::new(applier));
        Self { queue: StoreQueue::start(host, applier.clone()), applier, log, progress, pending: Arc::default() }
    }

    pub(crate) fn progress(&self) -> StoreProgress {
        *self.progress.borrow()
    }

    pub(crate) fn watch_progress(&self) -> watch::Receiver<StoreProgress> {
        self.progress.subscribe()
    }

    /// Blocks until the store's worker is between two rounds.
    pub(crate) fn with_store<T>(&self, read: impl FnOnce(&Store) -> T) -> T {
        read(lock(&self.applier).store())
    }

    pub(crate) async fn found(&self, cluster: ClusterId, members: Membership, level: Level) {
        self.call(move |applier| applier.found(cluster, members, level)).await;
    }

    /// Returns once the store has all that was committed before the call.
    pub(crate) async fn begin_term(&self, leader: LeaderId, notify: Notify) {
        let reader = notify.clone();
        let (post, early) = early_reads(move |page| reader(Notice::Early(page.into())));
        *lock(&self.pending) = Some(Pending::new(leader, notify.clone(), post, self.queue.clone()));
        let begin = |applier: &mut LogApplier| {
            applier.begin_term(notify, early);
            Ok(())
        };
        self.call(begin).await;
    }

    /// Takes a batch of the term's engine, before its records are proposed.
    pub(crate) fn expect(&self, batch: Batch) {
        lock(&self.pending).as_mut().expect("a term has begun").push(batch);
    }

    /// Those of the term's batches that are committed later are applied as on a follower.
    pub(crate) fn end_term(&self) {
        *lock(&self.pending) = None;
        self.queue.push(StoreJob::Call(Box::new(LogApplier::end_term)), Urgency::Awaited);
    }

    /// Takes a checkpoint if the disk has space. The folder is then a member's.
    pub(crate) async fn checkpoint(&self) {
        self.call(|applier| applier.checkpoint(Pace::Idle)).await;
    }

    /// A snapshot with all that the engine knows to be committed. `None` if the disk has no space for a checkpoint.
    pub(crate) async fn fresh_snapshot(&self) -> Option<Snapshot> {
        // A batch is queued just after the engine hears of its commit, under this lock.
        drop(lock(&self.pending));
        self.call(|applier| Ok(applier.checkpoint(Pace::Busy)?.then(|| applier.store().snapshot()).transpose()?)).await
    }

    fn queue_committed(&self, entry: LogEntry) {
        if let Some(pending) = lock(&self.pending).as_mut().filter(|pending| pending.is_next(&entry)) {
            return pending.commit(Some(entry.log_id));
        }
        let urgency = match batch_in(&entry) {
            Some(_) => Urgency::Deferrable { bytes: self.log.bytes_at(entry.log_id.index) },
            None => Urgency::Awaited,
        };
        self.queue.push(StoreJob::Entry(entry), urgency);
    }

    /// Runs `job` on the store's worker, after all that is queued. An error fails the node.
    async fn call<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut LogApplier) -> Result<T, Error> + Send + 'static,
    ) -> T {
        let (reply, answer) = oneshot::channel();
        let call = |applier: &mut LogApplier| job(applier).map(|value| drop(reply.send(value)));
        self.queue.push(StoreJob::Call(Box::new(call)), Urgency::Awaited);
        outcome(answer).await
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = Snapshot;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        let AppliedState { applied, members, .. } = self.call(|applier| Ok(applier.state().clone())).await;
        Ok((applied, members))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.queue_committed(entry);
            responder.into_iter().for_each(|responder| responder.send(()));
        }
        Ok(())
    }

    /// The store decides when to take a checkpoint, unless Raft insists.
    async fn try_create_snapshot_builder(&mut self, force: bool) -> Option<Self> {
        if force {
            self.checkpoint().await;
        }
        matches!(self.progress().standing, Standing::Member(_)).then(|| self.clone())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.checkpoint().await;
        self.clone()
    }

    async fn install_snapshot(&mut self, _: &SnapshotMeta, snapshot: Snapshot) -> io::Result<()> {
        self.call(|applier| applier.install(snapshot)).await;
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<RaftSnapshot>> {
        Ok(self.call(|applier| applier.last_snapshot()).await)
    }
}

impl RaftSnapshotBuilder<Types> for StateMachine {
    type SnapshotData = Snapshot;

    async fn build_snapshot(&mut self) -> io::Result<RaftSnapshot> {
        self.get_current_snapshot().await?.ok_or_else(|| io::Error::other("there is no checkpoint"))
    }
}
