//! One engine's time as the leader's: from its first batch until it stops, or is discarded.

use crate::Level;
use crate::consensus::Consensus;
use crate::local::Local;
use crate::machine::StateMachine;
use crate::retention::Retention;
use crate::status::Observer;
use crate::types::{EncodedBatch, LeaderId, Proposal};
use crate::worker::lock;
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use leveret_store::pipeline::Notice;
use leveret_store::{Batch, Store};
use openraft::impls::ProgressResponder;
use std::sync::{Arc, Mutex};
use tokio::runtime::Handle;
use tokio::sync::{OwnedMutexGuard, mpsc};
use tokio::task::JoinHandle;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

pub enum TermEvent {
    /// As on a single node, but committed means synced on a majority.
    Notice(Notice),
    /// No further batch will be reported, though some may yet be committed. Discard the engine.
    Over,
}

/// Takes the batches of one engine. Dropping it ends the term, once what was submitted is committed.
pub struct Term {
    machine: StateMachine,
    batches: mpsc::UnboundedSender<Batch>,
    lease_end: Arc<Mutex<Instant>>,
    proposer: JoinHandle<()>,
}

impl Term {
    /// Lends the store to `build`, to make the engine from. The store has all that any earlier engine committed, and
    /// nothing more of theirs can come.
    pub fn with_store<T>(&self, build: impl FnOnce(&Store) -> T) -> T {
        self.machine.with_store(build)
    }

    /// A batch may hold only what this feature level allows. It can rise during the term, and never falls.
    pub fn level(&self) -> Level {
        self.machine.progress().level
    }

    pub fn submit(&self, batch: Batch) {
        let _ = self.batches.send(batch);
    }

    /// Whether the lease still holds. Ask before each turn of the engine: after a freeze this is false at once, before
    /// Raft has noticed anything.
    pub fn is_current(&self) -> bool {
        Instant::now() < *lock(&self.lease_end)
    }

    /// Returns once what was submitted is committed, or the term is over.
    pub async fn finish(self) {
        drop(self.batches);
        let _ = self.proposer.await;
    }
}

/// Hands out the terms of one node, one at a time.
pub(crate) struct Terms {
    local: Arc<Local>,
    consensus: Arc<Consensus>,
    observer: Arc<Observer>,
    retention: Arc<Retention>,
    /// One term must have stopped proposing before the next begins, or a batch could arrive too late.
    turn: Arc<tokio::sync::Mutex<()>>,
    /// Where Raft runs. A term is asked for from the engine's thread.
    runtime: Handle,
}

impl Terms {
    pub fn new(
        local: Arc<Local>,
        consensus: Arc<Consensus>,
        observer: Arc<Observer>,
        retention: Arc<Retention>,
    ) -> Self {
        Self { local, consensus, observer, retention, turn: Arc::default(), runtime: Handle::current() }
    }

    /// Waits until this node leads.
    pub async fn next(&self, listener: impl Fn(TermEvent) + Send + Sync + 'static) -> Term {
        let _turn = self.turn.clone().lock_owned().await;
        let (local, consensus, retention) = (self.local.clone(), self.consensus.clone(), self.retention.clone());
        let proposer = Proposer { local, consensus, retention, _turn };
        let (leader, lease_end) = loop {
            // Until it has asked them, a node that has just joined would tell operators that every member is out.
            match if self.observer.has_asked_all() { proposer.establish().await } else { None } {
                Some(established) => break established,
                None => sleep(self.local.lease() / 50).await,
            }
        };
        self.consensus.note_leader_heard();
        let (listener, machine) = (Arc::new(listener), self.local.machine.clone());
        let notified = listener.clone();
        machine.begin_term(leader, Arc::new(move |notice| notified(TermEvent::Notice(notice)))).await;
        let (lease_end, (batches, inbox)) = (Arc::new(Mutex::new(lease_end)), mpsc::unbounded_channel());
        let renewed = lease_end.clone();
        let propose = async move {
            proposer.run(leader, inbox, &renewed).await;
            *lock(&renewed) = Instant::now();
            drop(proposer);
            listener(TermEvent::Over);
        };
        Term { machine, batches, lease_end, proposer: self.runtime.spawn(propose) }
    }
}

/// Puts one term's batches in the log. Dropping it ends the term.
struct Proposer {
    local: Arc<Local>,
    consensus: Arc<Consensus>,
    retention: Arc<Retention>,
    _turn: OwnedMutexGuard<()>,
}

impl Drop for Proposer {
    fn drop(&mut self) {
        self.local.machine.end_term();
    }
}

impl Proposer {
    /// Commits a blank entry, so that whatever an earlier engine proposed is before it in the log, or nowhere. Returns
    /// this node as the leader of that entry, and the end of its lease.
    async fn establish(&self) -> Option<(LeaderId, Instant)> {
        self.consensus.leader_metrics()?;
        let written = timeout(2 * self.local.lease(), self.consensus.running_raft().write_blank()).await.ok()?.ok()?;
        Some((written.log_id.leader_id, self.lease_of(written.log_id.leader_id)?))
    }

    fn lease_of(&self, leader: LeaderId) -> Option<Instant> {
        let metrics = self.consensus.metrics().filter(|metrics| metrics.vote.leader_id == leader)?;
        self.consensus.lease_end(&metrics)
    }

    fn has_room(&self) -> bool {
        !self.retention.is_overdue(self.local.machine.progress().checkpointed) && self.local.log.index().has_room()
    }

    /// Returns when the term is over.
    async fn run(
        &self,
        leader: LeaderId,
        mut batches: mpsc::UnboundedReceiver<Batch>,
        lease_end: &Mutex<Instant>,
    ) -> Option<()> {
        let (mut verdicts, mut is_open) = (FuturesOrdered::new(), true);
        let mut renewals = interval(self.local.lease() / 20);
        renewals.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while is_open || !verdicts.is_empty() {
            let batch = tokio::select! {
                biased;
                _ = renewals.tick() => {
                    *lock(lease_end) = self.lease_of(leader)?;
                    continue;
                }
                // The batches after a refused one would be ignored, so nothing can be done but start again.
                Some(verdict) = verdicts.next() => match verdict {
                    Ok(Ok(_)) => continue,
                    _ => return None,
                },
                batch = batches.recv(), if is_open && self.has_room() => batch,
            };
            is_open = batch.is_some();
            let proposal =
                batch.as_ref().filter(|batch| !batch.records.is_empty()).map(EncodedBatch::of).map(Proposal::Batch);
            batch.into_iter().for_each(|batch| self.local.machine.expect(batch));
            if let Some(proposal) = proposal {
                let (responder, verdict) = ProgressResponder::complete_only();
                self.consensus.running_raft().write(proposal).with_leader(leader).responder(responder).await.ok()?;
                verdicts.push_back(verdict);
            }
        }
        Some(())
    }
}
