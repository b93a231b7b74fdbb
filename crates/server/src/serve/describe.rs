//! A node's name and limits, from its settings and its machine.

use super::listeners::{Listener, Service};
use crate::config::{Limit, Settings, USUAL_WATERMARK};
use crate::node::Node;
use crate::system;
use crate::thresholds::Thresholds;
use anyhow::Result;
use leveret_broker::DiskRoom;
use std::path::{self, PathBuf};

const CLUSTER_PORT: u16 = 25672;

/// No watermark shrinks the budget below that of this much memory. One of 0 is a way to block publishers.
const USABLE_BYTES_MIN: u64 = 256_000_000;

fn total_memory(settings: &Settings) -> Option<u64> {
    settings.memory_total.or_else(system::total_memory_bytes)
}

/// The memory that budgets are shares of. It is less with a low watermark, or they could hold up the alarm for good.
pub fn usable_memory(settings: &Settings) -> Option<u64> {
    let total = total_memory(settings)?;
    let watermark = match settings.memory_limit {
        Limit::Bytes(bytes) => bytes as f64,
        Limit::Share(share) => total as f64 * share,
    };
    Some(total.min(USABLE_BYTES_MIN.max((watermark / USUAL_WATERMARK).round() as u64)))
}

pub fn describe_node(settings: &Settings, config_file: Option<PathBuf>, listeners: &[Listener]) -> Result<Node> {
    let host = system::host_name().unwrap_or_else(|| "localhost".into());
    // Several nodes on one machine differ by their ports.
    let port = listeners.iter().find(|it| it.plan.service == Service::Cluster).map(|it| it.address.port());
    let usual_name =
        port.filter(|&port| port != CLUSTER_PORT).map_or("leveret".into(), |port| format!("leveret-{port}"));
    let name = settings.node_name.as_deref().unwrap_or(&usual_name);
    let thresholds = Thresholds {
        total_memory_bytes: total_memory(settings).unwrap_or(0),
        least_disk_bytes: DiskRoom::least_limit(settings.broker.message_bytes_max),
    };
    Ok(Node::new(
        if name.contains('@') { name.into() } else { format!("{name}@{host}") },
        path::absolute(&settings.data_dir)?,
        config_file.map(path::absolute).transpose()?,
        listeners.iter().map(Listener::describe).collect(),
        settings,
        thresholds,
        usable_memory(settings),
    ))
}
