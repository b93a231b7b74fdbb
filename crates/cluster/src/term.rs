//! One engine's time as the leader's: from its first batch until it stops, or is discarded.

use crate::types::{EncodedBatch, LeaderId, Proposal};
use crate::worker::lock;
use crate::{Cluster, Level, Machine};
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use leveret_store::{Batch, Page, Store, Ticket};
use openraft::impls::ProgressResponder;
use std::sync::{Arc, Mutex, MutexGuard};
use tokio::sync::{OwnedMutexGuard, mpsc};
use tokio::task::JoinHandle;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

pub enum Outcome {
    /// Every batch up to this one is synced on a majority.
    Committed(Ticket),
    Applied(Ticket, Vec<Page>),
    /// No further batch will be reported, though some may yet be committed. Discard the engine.
    Over,
}

pub(crate) type Listener = Arc<dyn Fn(Outcome) + Send + Sync>;

/// Dropping it ends the term, once what was submitted is committed.
pub struct Term {
    machine: Machine,
    batches: mpsc::UnboundedSender<Batch>,
    lease_end: Arc<Mutex<Instant>>,
    proposer: JoinHandle<()>,
}

impl Term {
    /// To build the engine from. It has all that any earlier engine committed, and nothing more of theirs can come.
    pub fn store(&self) -> MutexGuard<'_, Store> {
        self.machine.store()
    }

    /// A batch may hold only what this feature level allows. It can rise during the term, and never falls.
    pub fn level(&self) -> Level {
        self.machine.progress().level
    }

    pub fn submit(&self, batch: Batch) {
        let _ = self.batches.send(batch);
    }

    /// Ask before each turn of the engine. After a freeze this is false at once, before Raft has noticed anything.
    pub fn is_current(&self) -> bool {
        Instant::now() < *lock(&self.lease_end)
    }

    /// Returns once what was submitted is committed, or the term is over.
    pub async fn finish(self) {
        drop(self.batches);
        let _ = self.proposer.await;
    }
}

/// The right to propose. One term's must have stopped before the next begins, or a batch could arrive too late.
struct Proposer {
    cluster: Cluster,
    _turn: OwnedMutexGuard<()>,
}

impl Drop for Proposer {
    fn drop(&mut self) {
        self.cluster.local.machine.end_term();
    }
}

impl Cluster {
    /// Waits until this node leads. `listener` hears what becomes of the term's batches.
    pub async fn lead(&self, listener: impl Fn(Outcome) + Send + Sync + 'static) -> Term {
        let proposer = Proposer { cluster: self.clone(), _turn: self.turn.clone().lock_owned().await };
        let (leader, lease_end) = loop {
            match self.establish().await {
                Some(established) => break established,
                None => sleep(self.local.settings.lease() / 50).await,
            }
        };
        let (listener, machine): (Listener, _) = (Arc::new(listener), self.local.machine.clone());
        machine.begin_term(leader, listener.clone()).await;
        let (lease_end, (batches, inbox)) = (Arc::new(Mutex::new(lease_end)), mpsc::unbounded_channel());
        let renewed = lease_end.clone();
        let propose = async move {
            proposer.run(leader, inbox, &renewed).await;
            *lock(&renewed) = Instant::now();
            drop(proposer);
            listener(Outcome::Over);
        };
        Term { machine, batches, lease_end, proposer: self.runtime.spawn(propose) }
    }

    /// Commits a blank entry. Whatever an earlier engine proposed is before it in the log, or nowhere.
    async fn establish(&self) -> Option<(LeaderId, Instant)> {
        self.metrics().filter(|metrics| self.has_lease(metrics))?;
        let written = timeout(2 * self.local.settings.lease(), self.raft().write_blank()).await.ok()?.ok()?;
        Some((written.log_id.leader_id, self.lease_of(written.log_id.leader_id)?))
    }

    fn lease_of(&self, leader: LeaderId) -> Option<Instant> {
        let metrics = self.metrics().filter(|metrics| metrics.vote.leader_id == leader)?;
        self.lease_end(&metrics)
    }
}

impl Proposer {
    /// Returns when the term is over.
    async fn run(
        &self,
        leader: LeaderId,
        mut batches: mpsc::UnboundedReceiver<Batch>,
        lease_end: &Mutex<Instant>,
    ) -> Option<()> {
        let (cluster, mut verdicts, mut is_open) = (&self.cluster, FuturesOrdered::new(), true);
        let mut renewals = interval(cluster.local.settings.lease() / 20);
        renewals.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while is_open || !verdicts.is_empty() {
            let batch = tokio::select! {
                biased;
                _ = renewals.tick() => {
                    *lock(lease_end) = cluster.lease_of(leader)?;
                    continue;
                }
                // The batches after a refused one would be ignored, so nothing can be done but start again.
                Some(verdict) = verdicts.next() => match verdict {
                    Ok(Ok(_)) => continue,
                    _ => return None,
                },
                batch = batches.recv(), if is_open && cluster.local.log.index().has_room() => batch,
            };
            is_open = batch.is_some();
            let proposal =
                batch.as_ref().filter(|batch| !batch.records.is_empty()).map(EncodedBatch::of).map(Proposal::Batch);
            batch.into_iter().for_each(|batch| cluster.local.machine.expect(batch));
            if let Some(proposal) = proposal {
                let (responder, verdict) = ProgressResponder::complete_only();
                cluster.raft().write(proposal).with_leader(leader).responder(responder).await.ok()?;
                verdicts.push_back(verdict);
            }
        }
        Some(())
    }
}
