//! This node's Raft, and what can be read from it: who leads, the lease, and the members.

use crate::local::Local;
use crate::machine::Raft;
use crate::net::{NodeReport, RaftNetwork};
use crate::types::{Membership, RaftMetrics, Runtime, Types};
use crate::worker::lock;
use crate::{ClusterSettings, NodeId};
use openraft::async_runtime::WatchReceiver;
use openraft::errors::Fatal;
use openraft::{Config, Instant as _, ServerState, SnapshotPolicy};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use tokio::time::Instant;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Leader {
    pub id: NodeId,
    pub address: String,
}

pub(crate) struct Consensus {
    local: Arc<Local>,
    /// Set once there is a cluster to be in.
    raft: OnceLock<Raft>,
    leader_heard_at: Mutex<Option<Instant>>,
}

impl Consensus {
    pub fn new(local: Arc<Local>) -> Self {
        Self { local, raft: OnceLock::new(), leader_heard_at: Mutex::default() }
    }

    pub async fn start(&self, network: RaftNetwork) -> Result<(), Fatal<Types>> {
        let Local { id, settings, host, log, machine } = &*self.local;
        let raft = Raft::new(*id, Arc::new(configure(settings)), network, log.clone(), machine.clone());
        let raft = Runtime::scope(u64::from_le_bytes(host.random()), raft).await?;
        self.raft.get_or_init(|| raft);
        Ok(())
    }

    /// `None` until [`Self::start`] has returned.
    pub fn raft(&self) -> Option<&Raft> {
        self.raft.get()
    }

    /// For callers that have seen [`Self::metrics`], and so know that Raft has started.
    pub fn running_raft(&self) -> &Raft {
        self.raft().expect("there are metrics, so Raft has started")
    }

    pub fn metrics(&self) -> Option<RaftMetrics> {
        Some(self.raft()?.metrics().borrow_watched().clone())
    }

    /// The metrics, if this node leads and its lease has not run out.
    pub fn leader_metrics(&self) -> Option<RaftMetrics> {
        self.metrics().filter(|metrics| self.lease_end(metrics).is_some())
    }

    pub fn members(&self) -> Membership {
        self.metrics().map(|metrics| metrics.membership_config.membership().clone()).unwrap_or_default()
    }

    /// If this node leads, the time until which no other can have been elected. No confirm's safety rests on it.
    pub fn lease_end(&self, metrics: &RaftMetrics) -> Option<Instant> {
        let is_alone = metrics.membership_config.voter_ids().eq([self.local.id]);
        let now = Instant::now();
        let silence = if is_alone { Duration::ZERO } else { metrics.last_quorum_acked?.elapsed() };
        (metrics.state == ServerState::Leader).then_some(now + self.local.lease().checked_sub(silence)?)
    }

    pub fn note_leader_heard(&self) {
        *lock(&self.leader_heard_at) = Some(Instant::now());
    }

    /// Whether this node has led, or heard from a leader, since its start.
    pub fn has_known_leader(&self) -> bool {
        lock(&self.leader_heard_at).is_some()
    }

    /// The leader that `metrics` name, unless it has been silent for a whole lease.
    pub fn leader_in(&self, metrics: &RaftMetrics) -> Option<Leader> {
        let id = metrics.current_leader?;
        let is_heard = || lock(&self.leader_heard_at).is_some_and(|at| at.elapsed() < self.local.lease());
        let is_there = if id == self.local.id { self.lease_end(metrics).is_some() } else { is_heard() };
        Some(Leader { id, address: metrics.membership_config.get_node(&id).filter(|_| is_there)?.clone() })
    }

    /// What this node says of itself to any other that asks.
    pub fn report(&self) -> NodeReport {
        let local = &self.local;
        NodeReport {
            id: local.id,
            standing: local.standing(),
            levels: local.settings.levels,
            level: local.applied_level(),
            peers: local.founding_peers(),
            leads: self.leader_metrics().map(|metrics| metrics.membership_config.nodes().map(|(&id, _)| id).collect()),
            is_short_of_disk: local.host.is_short_of_disk(),
            vitals: local.host.vitals(),
        }
    }
}

fn configure(settings: &ClusterSettings) -> Config {
    let lease_ms = settings.lease().as_millis() as u64;
    let config = Config {
        election_timeout_min: lease_ms / 2,
        election_timeout_max: lease_ms,
        heartbeat_interval: lease_ms / 10,
        backoff: format!("{}ms ...{}ms", lease_ms / 20, lease_ms / 5),
        // A node that was cut off must not unseat a working leader when it comes back.
        enable_pre_vote: Some(true),
        // A leader that is heard but cannot hear falls silent for a while, so that another can be elected.
        quorum_loss_probe_interval: Some(2 * lease_ms),
        // A restarted leader may have sent entries that its own disk lost, and would reuse their ids.
        enable_leader_restore: Some(false),
        // A follower that has lost entries must not go on voting. It retires its id before Raft hears of the loss.
        allow_log_reversion: Some(false),
        // The store takes checkpoints by size, and `trim` purges by size too.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        ..Config::default()
    };
    config.validate().expect("the election timeout was checked")
}
