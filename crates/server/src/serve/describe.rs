//! A node's name and limits, from its settings and its machine.

use super::listeners::{Listener, Service};
use super::room;
use crate::config::{Limit, Settings};
use crate::node::{Gauge, Node};
use crate::system;
use anyhow::Result;
use std::path::{self, PathBuf};
use std::time::Instant;

const CLUSTER_PORT: u16 = 25672;

pub fn total_memory(settings: &Settings) -> Option<u64> {
    settings.memory_total.or_else(system::total_memory_bytes)
}

pub fn describe_node(settings: &Settings, config_file: Option<PathBuf>, listeners: &[Listener]) -> Result<Node> {
    let host = system::host_name().unwrap_or_else(|| "localhost".into());
    // Several nodes on one machine differ by their ports.
    let port = listeners.iter().find(|it| it.plan.service == Service::Cluster).map(|it| it.address.port());
    let usual_name =
        port.filter(|&port| port != CLUSTER_PORT).map_or("leveret".into(), |port| format!("leveret-{port}"));
    let name = settings.node_name.as_deref().unwrap_or(&usual_name);
    let memory_bytes = total_memory(settings).unwrap_or(0);
    let gauge = |limit, least: u64| {
        let bytes = match limit {
            Limit::Bytes(bytes) => bytes,
            Limit::Share(share) => (memory_bytes as f64 * share) as u64,
        };
        Gauge { limit_bytes: bytes.max(least).into(), ..Gauge::default() }
    };
    // The process would be killed before it reached a higher limit.
    let memory_limit = match settings.memory_limit {
        Limit::Bytes(bytes) if (1..bytes).contains(&memory_bytes) => {
            tracing::warn!("vm_memory_high_watermark is lowered to the {} MiB that there are", memory_bytes >> 20);
            Limit::Share(1.0)
        }
        limit => limit,
    };
    if let Limit::Bytes(1..room::RESERVE_BYTES) = settings.disk_limit {
        tracing::warn!("disk_free_limit is raised to the {} MiB that the store needs", room::RESERVE_BYTES >> 20);
    }
    Ok(Node {
        name: if name.contains('@') { name.into() } else { format!("{name}@{host}") },
        started: Instant::now(),
        data_dir: path::absolute(&settings.data_dir)?,
        config_file: config_file.map(path::absolute).transpose()?,
        listeners: listeners.iter().map(Listener::describe).collect(),
        free_disk: gauge(settings.disk_limit, room::RESERVE_BYTES),
        memory: gauge(memory_limit, 0),
        sync_latency: Default::default(),
        spare_disk: i64::MAX.into(),
        engine: Default::default(),
        is_stopping: Default::default(),
        cluster: Default::default(),
        snapshots: Default::default(),
        has_full_peer: Default::default(),
        has_full_journal: Default::default(),
        names: Default::default(),
    })
}
