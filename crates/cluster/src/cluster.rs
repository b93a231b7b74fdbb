//! Putting a node's parts together, and starting the tasks that keep it going.

use crate::consensus::{Consensus, Leader};
use crate::founding::Founding;
use crate::local::Local;
use crate::members::{self, Members};
use crate::net::{PassedClient, PeerClient, RaftNetwork, Responder, SnapshotCopier};
use crate::retention::Retention;
use crate::status::{Observer, Status};
use crate::survey::{Survey, Surveyor};
use crate::term::{Term, TermEvent, Terms};
use crate::{ClusterSettings, Error, Host, MemberFolder, NodeId, PeerConnection, Stream, handover, raise, trim};
use leveret_store::Snapshot;
use leveret_store::pipeline::DiskSpace;
use std::io;
use std::sync::Arc;
use tokio::sync::watch;
use tokio::time::sleep;

/// One node's view of its cluster. Clones share it.
#[derive(Clone)]
pub struct Cluster {
    local: Arc<Local>,
    consensus: Arc<Consensus>,
    responder: Arc<Responder>,
    observer: Arc<Observer>,
    members: Arc<Members>,
    terms: Arc<Terms>,
    leader: watch::Sender<Option<Leader>>,
}

impl Cluster {
    /// The node's tasks run on the current runtime. Give every connection from a peer to [`Self::accept`].
    pub fn start(
        folder: MemberFolder,
        settings: ClusterSettings,
        host: Arc<dyn Host>,
        space: Box<dyn DiskSpace>,
    ) -> Result<Self, Error> {
        let (id, tuning, replica) = (folder.hard_state.id, folder.tuning, folder.replica.clone());
        let (log, machine) = folder.start(&host, space)?;
        let copier = Arc::new(SnapshotCopier::start(&*host, replica, settings.lease()));
        let retention = Arc::new(Retention::new(log.clone(), tuning, settings.log_bytes_max));
        let local = Arc::new(Local { id, settings, host, log, machine });
        let consensus = Arc::new(Consensus::new(local.clone()));
        let responder = Arc::new(Responder::new(local.clone(), consensus.clone(), copier.clone()));
        let founding = Founding::new(local.clone(), responder.clone());
        let survey = watch::Sender::new(Survey::default());
        let observer =
            Arc::new(Observer::new(local.clone(), consensus.clone(), survey.subscribe(), founding.obstacle()));
        let members = Arc::new(Members::new(local.clone(), consensus.clone(), observer.clone()));
        let terms = Arc::new(Terms::new(local.clone(), consensus.clone(), observer.clone(), retention.clone()));
        let network = RaftNetwork::new(local.clone(), copier, retention.clone());
        let cluster = Self { local, consensus, responder, observer, members, terms, leader: watch::Sender::new(None) };
        tokio::spawn(cluster.clone().run(founding, network, retention, survey));
        Ok(cluster)
    }

    pub fn id(&self) -> NodeId {
        self.local.id
    }

    pub fn status(&self) -> Status {
        self.observer.status()
    }

    /// The leader, while this node hears from it. [`Self::status`] says why there is none.
    pub fn leader(&self) -> watch::Receiver<Option<Leader>> {
        self.leader.subscribe()
    }

    /// Returns once `node` no longer answers as a member.
    pub async fn silence_of(&self, node: &Leader) {
        self.observer.silence_of(node).await;
    }

    /// Waits until this node leads. `listener` hears what becomes of the term's batches.
    pub async fn lead(&self, listener: impl Fn(TermEvent) + Send + Sync + 'static) -> Term {
        self.terms.next(listener).await
    }

    /// The voter that would take over: the one at `address`, or else the one that lags least.
    pub fn successor(&self, address: Option<&str>) -> Result<Leader, String> {
        handover::successor(self.status(), self.id(), address)
    }

    /// Returns once another node leads. Finish the term first, so that its clients get their confirms.
    pub async fn hand_over(&self, successor: &Leader) -> Result<(), String> {
        handover::hand_over(&self.local, self.consensus.running_raft(), self.leader(), successor).await
    }

    /// Takes in the empty node at `address`, which votes once it has caught up. Only the leader can do this.
    pub async fn add_member(&self, address: String) -> Result<(), String> {
        self.members.add(address).await
    }

    /// Only the leader can do this. It refuses if the voters that remain would have no majority.
    pub async fn remove_member(&self, address: &str) -> Result<(), String> {
        self.members.remove(address).await
    }

    /// Serves a peer's connection until it ends, or turns out to be for a client.
    pub async fn accept(&self, connection: PeerConnection) -> io::Result<Option<PassedClient>> {
        self.responder.serve(connection).await
    }

    /// Asks the leader to take a client.
    pub async fn pass(&self, leader: &Leader, description: String) -> io::Result<Box<dyn Stream>> {
        PeerClient::new(self.local.clone(), leader.address.clone()).pass(description).await
    }

    /// Takes a checkpoint, so that the next start is quick.
    pub async fn checkpoint(&self) {
        if self.local.cluster().is_some() {
            self.local.machine.checkpoint().await;
        }
    }

    /// A snapshot for a backup, with all that this node's engine was told is committed. `None` if the disk is too full.
    pub async fn snapshot(&self) -> Option<Snapshot> {
        self.local.machine.fresh_snapshot().await
    }

    async fn run(
        self,
        founding: Founding,
        network: RaftNetwork,
        retention: Arc<Retention>,
        survey: watch::Sender<Survey>,
    ) {
        founding.run().await;
        if let Err(error) = self.consensus.start(network).await {
            return self.local.host.fail(&error);
        }
        tokio::spawn(survey_members(self.local.clone(), self.consensus.clone(), survey));
        tokio::spawn(self.members.clone().tend());
        tokio::spawn(raise::raise_level(self.local.clone(), self.consensus.clone(), self.observer.clone()));
        tokio::spawn(trim::trim_log(self.local.clone(), self.consensus.clone(), retention));
        self.follow_leader().await;
    }

    /// Keeps [`Self::leader`] up to date, and fails the node if Raft stops.
    async fn follow_leader(&self) {
        let mut is_stalled = false;
        while let Some(metrics) = self.consensus.metrics() {
            if let Err(error) = metrics.running_state {
                return self.local.host.fail(&error);
            }
            // Raft follows no new leader before it has stored the vote, which a disk that hangs keeps it from.
            let heard = self.consensus.leader_in(&metrics);
            is_stalled = heard.is_none() && (is_stalled || self.local.host.has_hung_disk());
            let leader = if is_stalled { self.observer.reported_leader() } else { heard };
            if *self.leader.borrow() != leader {
                match &leader {
                    Some(leader) if leader.id == self.local.id => tracing::info!("this node leads the cluster"),
                    Some(leader) => tracing::info!("the node at {} leads the cluster", leader.address),
                    None => tracing::warn!("the cluster's leader is gone"),
                }
                self.leader.send_replace(leader);
            }
            sleep(self.local.lease() / 40).await;
        }
    }
}

async fn survey_members(local: Arc<Local>, consensus: Arc<Consensus>, latest: watch::Sender<Survey>) {
    let mut surveyor = Surveyor::new(local.clone());
    loop {
        surveyor.publish(members::addresses(&consensus.members()), &latest).await;
        sleep(local.lease() / 5).await;
    }
}
