//! What a node tells the others of itself, for them to show.

use crate::node::Node;
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;

/// It travels as JSON, so that nodes of different versions can add to it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Vitals {
    pub name: String,
    pub version: String,
    pub uptime_ms: u64,
    pub listeners: Vec<(String, SocketAddr)>,
    pub memory: Reading,
    pub free_disk: Reading,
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
        Self {
            name: node.name.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            uptime_ms: node.started.elapsed().as_millis() as u64,
            listeners: node.listeners.iter().map(|listener| (listener.protocol.into(), listener.address)).collect(),
            memory,
            free_disk,
        }
    }

    /// `None` if the member is out.
    pub fn of_member(member: &leveret_cluster::Member) -> Option<Self> {
        serde_json::from_str(member.vitals.as_ref().ok()?).ok()
    }
}
