//! What the process knows about itself, apart from the engine. Every thread shares one of these.

use crate::metrics::SyncLatency;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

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
}

impl Node {
    /// Why publishers must be blocked, in RabbitMQ's words.
    pub fn alarm(&self) -> Option<&'static str> {
        match (self.free_disk.is_alarmed.load(Relaxed), self.memory.is_alarmed.load(Relaxed)) {
            (true, true) => Some("low on disk & memory"),
            (true, false) => Some("low on disk"),
            (false, true) => Some("low on memory"),
            (false, false) => None,
        }
    }
}

pub struct Listener {
    /// As RabbitMQ names it: `amqp`, `amqp/ssl`, `http`, `https` or `http/prometheus`.
    pub protocol: &'static str,
    pub address: SocketAddr,
}

#[derive(Default)]
pub struct Gauge {
    pub bytes: AtomicU64,
    pub limit_bytes: AtomicU64,
    pub is_alarmed: AtomicBool,
}

/// Who is at the other end of an HTTP request. Each request carries one as an extension.
#[derive(Debug, Clone, Copy)]
pub struct Peer(pub SocketAddr);
