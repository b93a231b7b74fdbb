//! A node's name and limits, from its settings and its machine.

use super::disk_space;
use super::listeners::{Listener, Service};
use crate::config::{Limit, Settings};
use crate::node::{Gauge, Node};
use crate::system;
use anyhow::Result;
use std::path::{self, PathBuf};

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
    if let Limit::Bytes(1..disk_space::RESERVE_BYTES) = settings.disk_limit {
        tracing::warn!("disk_free_limit is raised to the {} MiB that the store needs", disk_space::RESERVE_BYTES >> 20);
    }
    Ok(Node::new(
        if name.contains('@') { name.into() } else { format!("{name}@{host}") },
        path::absolute(&settings.data_dir)?,
        config_file.map(path::absolute).transpose()?,
        listeners.iter().map(Listener::describe).collect(),
        gauge(settings.disk_limit, disk_space::RESERVE_BYTES),
        gauge(memory_limit, 0),
        total_memory(settings),
    ))
}
