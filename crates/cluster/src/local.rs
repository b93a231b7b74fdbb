//! What every task of one node shares.

use crate::machine::Standing;
use crate::net::Report;
use crate::survey::Survey;
use crate::trim::CatchUp;
use crate::worker::{Worker, lock};
use crate::{ClusterId, Host, Level, Log, Machine, NodeId, Settings};
use leveret_store::{Replica, Tuning};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use tokio::time::Instant;

/// Raft holds this through its network, so this must not hold Raft.
pub(crate) struct Local {
    pub id: NodeId,
    pub settings: Settings,
    pub tuning: Tuning,
    pub host: Arc<dyn Host>,
    pub log: Log,
    pub machine: Machine,
    pub replica: Replica,
    /// Reads and writes the files of snapshots.
    pub copier: Worker,
    /// Held while a snapshot arrives.
    pub receiving: tokio::sync::Mutex<()>,
    pub catching_up: Mutex<BTreeMap<NodeId, CatchUp>>,
    /// When a leader was last heard.
    pub heard_at: Mutex<Option<Instant>>,
    /// The members, while this node leads them.
    pub leads: Mutex<Option<BTreeSet<NodeId>>>,
    pub survey: Mutex<Survey>,
    /// A member has asked who is here, so there is a cluster that counts on this address.
    pub is_wanted: AtomicBool,
    /// Why the node is not in a cluster yet.
    pub waits_for: Mutex<String>,
}

impl Local {
    pub fn standing(&self) -> Standing {
        self.machine.progress().standing
    }

    pub fn cluster(&self) -> Option<ClusterId> {
        if let Standing::Member(cluster) = self.standing() { Some(cluster) } else { None }
    }

    /// What a node must support to be sent this one's log. That counts a rise which is not yet committed.
    pub fn logged_level(&self) -> Level {
        let applied = self.machine.progress().level;
        self.log.index().level().map_or(applied, |logged| logged.max(applied))
    }

    pub fn report(&self) -> Report {
        Report {
            id: self.id,
            standing: self.standing(),
            levels: self.settings.levels,
            level: self.cluster().map(|_| self.machine.progress().level),
            peers: self.settings.peers.iter().cloned().collect(),
            leads: lock(&self.leads).clone(),
            is_short_of_disk: self.host.is_short_of_disk(),
            vitals: self.host.vitals(),
        }
    }
}
