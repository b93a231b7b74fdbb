//! This node: who it is, and its own log and store. Nothing here changes after the start but through those two.

use crate::log::RaftLog;
use crate::machine::{Standing, StateMachine};
use crate::{ClusterId, ClusterSettings, Host, Level, NodeId};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

/// Raft holds this through its network, so this must not hold Raft.
pub(crate) struct Local {
    pub id: NodeId,
    pub settings: ClusterSettings,
    pub host: Arc<dyn Host>,
    pub log: RaftLog,
    pub machine: StateMachine,
}

impl Local {
    pub fn lease(&self) -> Duration {
        self.settings.lease()
    }

    pub fn founding_peers(&self) -> BTreeSet<String> {
        self.settings.peers.iter().cloned().collect()
    }

    pub fn standing(&self) -> Standing {
        self.machine.progress().standing
    }

    pub fn cluster(&self) -> Option<ClusterId> {
        if let Standing::Member(cluster) = self.standing() { Some(cluster) } else { None }
    }

    /// The cluster's feature level, as far as the log is applied. `None` until this node has joined one.
    pub fn applied_level(&self) -> Option<Level> {
        self.cluster().map(|_| self.machine.progress().level)
    }

    /// The level that a node must support to be sent this one's log. It counts a rise that is not yet committed.
    pub fn logged_level(&self) -> Level {
        let applied = self.machine.progress().level;
        self.log.index().level().map_or(applied, |logged| logged.max(applied))
    }
}
