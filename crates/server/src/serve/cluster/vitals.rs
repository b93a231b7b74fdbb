//! What a node tells the others of itself, for them to show.

use crate::names::Names;
use crate::node::Node;
use crate::system;
use crate::tls::Dates;
use leveret_cluster::{Member, NodeId, Status};
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

/// Cached, since counting the processors reads several files.
static PROCESSORS: LazyLock<Option<usize>> = LazyLock::new(|| thread::available_parallelism().map(usize::from).ok());

/// Vitals travel as JSON, so that a later release can add fields. Raft's thread gathers them several times a second, so
/// every field must be cheap.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Vitals {
    pub name: String,
    pub cluster_name: Option<String>,
    pub version: String,
    pub pid: u32,
    pub uptime_ms: u64,
    pub processors: Option<usize>,
    pub open_files: Option<u64>,
    pub open_files_max: Option<u64>,
    pub data_dir: String,
    pub config_file: Option<String>,
    /// Each listener's protocol and address.
    pub listeners: Vec<(String, SocketAddr)>,
    /// The same for each listener that has TLS, with the validity of its certificates.
    pub certificates: Vec<(String, SocketAddr, Dates)>,
    pub memory: Reading,
    pub free_disk: Reading,
    /// See [`Node::slowest_sync`].
    pub slowest_sync_ms: u64,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    pub bytes: u64,
    pub limit_bytes: u64,
    pub is_alarmed: bool,
}

impl Vitals {
    pub fn of(node: &Node) -> Self {
        let [memory, free_disk] = [&node.memory, &node.free_disk].map(|gauge| Reading {
            bytes: gauge.bytes.load(Relaxed),
            limit_bytes: gauge.limit_bytes.load(Relaxed),
            is_alarmed: gauge.is_alarmed.load(Relaxed),
        });
        let secure = node.listeners.iter().filter_map(|it| Some((it, it.identity.as_ref()?.current().dates)));
        Self {
            name: node.name.clone(),
            cluster_name: node.names.cluster(),
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            uptime_ms: node.started.elapsed().as_millis() as u64,
            processors: *PROCESSORS,
            open_files: system::open_files_if_counted(),
            open_files_max: system::open_files_max(),
            data_dir: node.data_dir.to_string_lossy().into(),
            config_file: node.config_file.as_ref().map(|path| path.to_string_lossy().into()),
            listeners: node.listeners.iter().map(|listener| (listener.protocol.into(), listener.address)).collect(),
            certificates: secure.map(|(it, dates)| (it.protocol.into(), it.address, dates)).collect(),
            memory,
            free_disk,
            slowest_sync_ms: node.slowest_sync().as_millis() as u64,
        }
    }

    /// `None` if the member is out.
    pub fn of_member(member: &Member) -> Option<Self> {
        serde_json::from_str(member.vitals.as_ref().ok()?).ok()
    }

    /// The resources that the node is low on, as RabbitMQ names them.
    pub fn alarms(&self) -> Vec<&'static str> {
        let readings = [("disk", self.free_disk), ("memory", self.memory)];
        readings.into_iter().filter_map(|(resource, reading)| reading.is_alarmed.then_some(resource)).collect()
    }
}

pub fn role(status: &Status, member: &Member) -> &'static str {
    match &status.leader {
        Ok(leader) if leader.id == member.id => "leader",
        _ if member.is_voter => "follower",
        _ => "learner",
    }
}

/// Remembers the name of each member that answers, and the cluster's name as another node that leads gives it.
pub(super) fn note_names(names: &Names, status: &Status, own: NodeId) {
    names.retain_members(|address| status.members.iter().any(|member| member.address == address));
    for member in &status.members {
        let Some(Vitals { name, cluster_name, .. }) = Vitals::of_member(member) else { continue };
        names.set_member(member.address.clone(), name);
        if let Some(name) = cluster_name.filter(|_| member.id != own && role(status, member) == "leader") {
            names.set_cluster(name);
        }
    }
}

/// The node of the cluster that has passed an HTTP request on to this one.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Via {
    pub node: NodeId,
    /// The request had the token in that node's data folder.
    pub is_owner: bool,
    pub vitals: Box<Vitals>,
}
