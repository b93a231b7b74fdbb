//! Raft's state machine, which is the store. A snapshot is its last checkpoint.

mod keeper;
mod pending;

pub(crate) use keeper::{Progress, Standing};

use crate::format::Mark;
use crate::term::Listener;
use crate::types::{ClusterId, LeaderId, LogId, Membership, Snapshot, SnapshotMeta, StoredMembership};
use crate::worker::{lock, outcome};
use crate::{Error, Host, Level, Log, Types};
use futures_util::{Stream, TryStreamExt};
use keeper::{Job, Keeper};
use leveret_store::{Batch, Pace, Store, unless_full};
use openraft::RaftSnapshotBuilder;
use openraft::storage::{EntryResponder, RaftStateMachine};
use pending::Pending;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use tokio::sync::{mpsc, oneshot};

/// Raft takes an entry for applied once it is in the keeper's queue, so that a checkpoint holds up no confirm. All
/// that Raft asks afterwards goes through the same queue.
#[derive(Clone)]
pub struct Machine {
    keeper: mpsc::UnboundedSender<Job>,
    store: Arc<Mutex<Store>>,
    progress: Arc<Mutex<Progress>>,
    pending: Arc<Mutex<Option<Pending>>>,
}

impl Machine {
    pub(crate) fn start(host: &Arc<dyn Host>, store: Store, mark: Option<Mark>, log: Log) -> Self {
        let progress = Arc::new(Mutex::new(Progress::of(&store, mark.as_ref())));
        let (store, (jobs, inbox)) = (Arc::new(Mutex::new(store)), mpsc::unbounded_channel());
        let keeper = Keeper::new(host.clone(), log, mark.unwrap_or_default(), progress.clone());
        host.spawn_disk_work("store", Box::pin(keeper.run(store.clone(), inbox)));
        Self { keeper: jobs, store, progress, pending: Arc::default() }
    }

    pub(crate) fn progress(&self) -> Progress {
        *lock(&self.progress)
    }

    /// This waits for the keeper to pause.
    pub(crate) fn store(&self) -> MutexGuard<'_, Store> {
        lock(&self.store)
    }

    pub(crate) async fn found(&self, cluster: ClusterId, members: Membership, level: Level) {
        self.call(move |keeper, store| keeper.found(store, cluster, members, level)).await;
    }

    /// Returns once the store has all that was committed before.
    pub(crate) async fn begin_term(&self, leader: LeaderId, listener: Listener) {
        *lock(&self.pending) = Some(Pending::new(leader, listener.clone()));
        let begin = |keeper: &mut Keeper, _: &mut Store| {
            keeper.listener = Some(listener);
            Ok(())
        };
        self.call(begin).await;
    }

    pub(crate) fn expect(&self, batch: Batch) {
        lock(&self.pending).as_mut().expect("a term has begun").push(batch, &self.keeper);
    }

    /// What is committed of the term's batches after this is applied as a follower would.
    pub(crate) fn end_term(&self) {
        *lock(&self.pending) = None;
        let end = |keeper: &mut Keeper, store: &mut Store| {
            keeper.listener = None;
            Ok(store.clear_scratch()?)
        };
        let _ = self.keeper.send(Job::Call(Box::new(end)));
    }

    /// Takes one if the disk has room. The folder is a member's after that.
    pub(crate) async fn checkpoint(&self) {
        let checkpoint = |keeper: &mut Keeper, store: &mut Store| {
            store.set_applied_state(keeper.mark.encode());
            unless_full(store.checkpoint(Pace::Idle))?;
            keeper.announce(store).map(drop)
        };
        self.call(checkpoint).await;
    }

    pub(crate) async fn fresh_snapshot(&self, is_short_of_disk: bool) -> Option<leveret_store::Snapshot> {
        // The engine hears of a commit just before the keeper does, under this lock.
        drop(lock(&self.pending));
        let take = move |keeper: &mut Keeper, store: &mut Store| {
            let may_checkpoint = !is_short_of_disk || store.checkpoint_growth_bytes() == 0;
            if !may_checkpoint || unless_full(store.checkpoint(Pace::Busy))?.is_none() {
                return Ok(None);
            }
            keeper.announce(store)?;
            Ok(Some(store.snapshot()?))
        };
        self.call(take).await
    }

    /// An error fails the node.
    async fn call<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Keeper, &mut Store) -> Result<T, Error> + Send + 'static,
    ) -> T {
        let (reply, answer) = oneshot::channel();
        let _ =
            self.keeper.send(Job::Call(Box::new(|keeper, store| job(keeper, store).map(|it| drop(reply.send(it))))));
        outcome(answer).await
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = leveret_store::Snapshot;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        Ok(self.call(|keeper, _| Ok((keeper.mark.applied, keeper.mark.members.clone()))).await)
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            match lock(&self.pending).as_mut().filter(|pending| pending.is_next(&entry)) {
                Some(pending) => pending.pass_on(Some(entry), &self.keeper),
                None => drop(self.keeper.send(Job::Apply(entry, None))),
            }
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

    async fn install_snapshot(&mut self, _: &SnapshotMeta, snapshot: Self::SnapshotData) -> io::Result<()> {
        let install = |keeper: &mut Keeper, store: &mut Store| {
            store.install(snapshot)?;
            keeper.mark = keeper.announce(store)?.expect("only a member sends a snapshot");
            Ok(())
        };
        self.call(install).await;
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let pin = |keeper: &mut Keeper, store: &mut Store| {
            let Some(Mark { applied, members, .. }) = keeper.announce(store)? else { return Ok(None) };
            let meta = SnapshotMeta { last_log_id: applied, last_membership: members };
            Ok(Some(Snapshot { meta, snapshot: store.snapshot()? }))
        };
        Ok(self.call(pin).await)
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = leveret_store::Snapshot;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        self.get_current_snapshot().await?.ok_or_else(|| io::Error::other("there is no checkpoint"))
    }
}
