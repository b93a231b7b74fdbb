//! Starting a node, and the tasks that keep it going.

use crate::local::Local;
use crate::net::{self, Network, Peer};
use crate::survey::Surveyor;
use crate::types::{Metrics, Raft, Runtime};
use crate::worker::{Worker, lock};
use crate::{Connection, Error, Folder, Host, Leader, NodeId, Settings, Stream, Visitor, founding, members};
use openraft::async_runtime::WatchReceiver;
use openraft::{Config, SnapshotPolicy};
use std::io;
use std::sync::{Arc, Mutex, OnceLock};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::sleep;

/// One node's view of its cluster. Clones share it.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) local: Arc<Local>,
    /// Set once there is a cluster to be in.
    raft: Arc<OnceLock<Raft>>,
    leader: watch::Sender<Option<Leader>>,
    pub(crate) turn: Arc<tokio::sync::Mutex<()>>,
    pub(crate) runtime: Handle,
}

impl Cluster {
    /// Its tasks run on the current runtime. Give every connection from a peer to [`Self::accept`].
    pub fn start(folder: Folder, settings: Settings, host: Arc<dyn Host>) -> Result<Self, Error> {
        let (id, tuning, replica) = (folder.card.id, folder.tuning, folder.replica.clone());
        let (log, machine) = folder.start(&host)?;
        let local = Local {
            id,
            settings,
            tuning,
            copier: Worker::start(&*host, "snapshots"),
            host,
            log,
            machine,
            replica,
            receiving: Default::default(),
            catching_up: Default::default(),
            heard_at: Default::default(),
            leads: Default::default(),
            survey: Default::default(),
            is_wanted: Default::default(),
            waits_for: Mutex::new("it is starting".into()),
        };
        let (local, leader, runtime) = (Arc::new(local), watch::Sender::new(None), Handle::current());
        let cluster = Self { local, raft: Arc::default(), leader, turn: Arc::default(), runtime };
        tokio::spawn(cluster.clone().run());
        Ok(cluster)
    }

    pub fn id(&self) -> NodeId {
        self.local.id
    }

    /// The leader, while this node hears from it. [`Self::status`] says why there is none.
    pub fn leader(&self) -> watch::Receiver<Option<Leader>> {
        self.leader.subscribe()
    }

    /// Serves a peer's connection until it ends, or turns out to be for a client.
    pub async fn accept(&self, connection: Connection) -> io::Result<Option<Visitor>> {
        net::serve(&self.local, &self.raft, connection).await
    }

    /// Asks the leader to take a client. The client must be the first to speak on the connection.
    pub async fn pass(&self, leader: &Leader, description: String) -> io::Result<Box<dyn Stream>> {
        Peer::new(self.local.clone(), leader.address.clone()).pass(description).await
    }

    /// Takes a checkpoint, so that the next start is quick.
    pub async fn checkpoint(&self) {
        if self.local.cluster().is_some() {
            self.local.machine.checkpoint().await;
        }
    }

    /// For a backup, on the leader. It has all that its engine was told is committed. `None` if the disk is too full.
    pub async fn snapshot(&self) -> Option<leveret_store::Snapshot> {
        self.local.machine.fresh_snapshot(self.local.host.is_short_of_disk()).await
    }

    /// Only where there are [`Self::metrics`].
    pub(crate) fn raft(&self) -> &Raft {
        self.raft.get().expect("it has metrics")
    }

    pub(crate) fn metrics(&self) -> Option<Metrics> {
        Some(self.raft.get()?.metrics().borrow_watched().clone())
    }

    async fn run(self) {
        let local = &self.local;
        founding::find_cluster(local).await;
        let (config, network) = (Arc::new(configure(&local.settings)), Network::new(local.clone()));
        let raft = Raft::new(local.id, config, network, local.log.clone(), local.machine.clone());
        match Runtime::scope(u64::from_le_bytes(local.host.random()), raft).await {
            Ok(raft) => drop(self.raft.set(raft)),
            Err(error) => return local.host.fail(&error),
        }
        tokio::spawn(self.clone().survey_members());
        tokio::spawn(self.clone().tend_members());
        tokio::spawn(self.clone().raise_level());
        tokio::spawn(self.clone().trim_log());
        self.watch().await;
    }

    async fn survey_members(self) {
        let mut surveyor = Surveyor::new(self.local.clone());
        loop {
            surveyor.publish(members::addresses(&self.members())).await;
            sleep(self.local.settings.lease() / 5).await;
        }
    }

    async fn watch(&self) {
        while let Some(metrics) = self.metrics() {
            if let Err(error) = metrics.running_state {
                return self.local.host.fail(&error);
            }
            let leader = self.leader_in(&metrics);
            let members = || metrics.membership_config.nodes().map(|(&id, _)| id).collect();
            *lock(&self.local.leads) = self.has_lease(&metrics).then(members);
            if *self.leader.borrow() != leader {
                match &leader {
                    Some(leader) if leader.id == self.local.id => tracing::info!("this node leads the cluster"),
                    Some(leader) => tracing::info!("the node at {} leads the cluster", leader.address),
                    None => tracing::warn!("the cluster's leader is gone"),
                }
                self.leader.send_replace(leader);
            }
            sleep(self.local.settings.lease() / 40).await;
        }
    }
}

fn configure(settings: &Settings) -> Config {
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
        // It may have sent entries that its own disk lost, and would give their ids to others.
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
