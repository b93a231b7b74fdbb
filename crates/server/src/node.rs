//! What the process knows about itself, apart from the engine. Every thread shares one of these.

use crate::latency::SyncLatency;
use crate::serve::{EngineHandle, Names, Snapshots, Vitals};
use crate::tls::Identity;
use leveret_cluster::{Cluster, NodeId};
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;
use tokio::sync::watch;

pub struct Node {
    /// As in `leveret@host`.
    pub name: String,
    pub started: Instant,
    pub data_dir: PathBuf,
    pub config_file: Option<PathBuf>,
    pub listeners: Vec<Listener>,
    /// Publishers are blocked while less than its limit is free.
    pub free_disk: Gauge,
    /// Publishers are blocked while more than its limit is resident.
    pub memory: Gauge,
    pub sync_latency: SyncLatency,
    /// How many more bytes lost and found may take, or must give up.
    pub spare_disk: AtomicI64,
    /// The engine that takes clients. A cluster's node has one only while it leads.
    pub engine: watch::Sender<Option<EngineHandle>>,
    pub is_stopping: watch::Sender<bool>,
    pub cluster: OnceLock<Cluster>,
    /// Only on a single node.
    pub snapshots: OnceLock<Snapshots>,
    /// Another member has a disk alarm. With two of them full, not even an acknowledgement could be committed.
    pub has_full_peer: AtomicBool,
    /// The journal finds no room. Under a quota, or with no inode left, the disk may still report plenty.
    pub has_full_journal: AtomicBool,
    pub names: Names,
}

impl Node {
    pub fn engine(&self) -> Option<EngineHandle> {
        self.engine.borrow().clone()
    }

    /// Why publishers must be blocked, in RabbitMQ's words.
    pub fn alarm(&self) -> Option<&'static str> {
        let is_short_of_disk = self.free_disk.is_alarmed.load(Relaxed) || self.has_full_peer.load(Relaxed);
        match (is_short_of_disk, self.memory.is_alarmed.load(Relaxed)) {
            (true, true) => Some("low on disk & memory"),
            (true, false) => Some("low on disk"),
            (false, true) => Some("low on memory"),
            (false, false) => None,
        }
    }
}

pub struct Listener {
    /// As RabbitMQ names it: `amqp`, `amqp/ssl`, `http`, `https`, `http/prometheus` or `clustering`.
    pub protocol: &'static str,
    pub address: SocketAddr,
    pub identity: Option<Arc<Identity>>,
}

#[derive(Default)]
pub struct Gauge {
    pub bytes: AtomicU64,
    pub limit_bytes: AtomicU64,
    pub is_alarmed: AtomicBool,
}

/// The extension of an HTTP request that another node of the cluster has passed on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Via {
    pub node: NodeId,
    /// The request had the token in that node's data folder.
    pub is_owner: bool,
    pub vitals: Box<Vitals>,
}
