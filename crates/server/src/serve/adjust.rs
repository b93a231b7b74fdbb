//! Changing a node's limits and its log while it runs.

use super::memory;
use crate::config::Adjustment;
use crate::logging;
use crate::node::Node;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The change lasts until the process ends. The disk alarm follows with the store's next measurement.
pub fn adjust(node: &Arc<Node>, adjustment: Adjustment) {
    match adjustment {
        Adjustment::MemoryLimit(limit) => {
            node.memory.limit_bytes.store(node.thresholds.memory(limit), Relaxed);
            memory::measure(node);
        }
        Adjustment::DiskLimit(limit) => node.free_disk.limit_bytes.store(node.thresholds.free_disk(limit), Relaxed),
        Adjustment::LogLevel(level) => logging::set_level(level),
    }
}
