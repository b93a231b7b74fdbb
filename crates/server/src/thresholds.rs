//! From the limits that an operator asks for to the bytes at which this node's alarms are set.

use crate::config::Limit;

#[derive(Clone, Copy)]
pub(crate) struct Thresholds {
    /// 0 if that is not known.
    pub total_memory_bytes: u64,
    /// The free space that the store needs.
    pub least_disk_bytes: u64,
}

impl Thresholds {
    pub fn memory(self, limit: Limit) -> u64 {
        let (bytes, total) = (self.bytes(limit), self.total_memory_bytes);
        // The process would be killed before it reached a higher limit.
        if (1..bytes).contains(&total) {
            tracing::warn!("vm_memory_high_watermark is lowered to the {} MiB that there are", total >> 20);
            return total;
        }
        bytes
    }

    pub fn free_disk(self, limit: Limit) -> u64 {
        let least = self.least_disk_bytes;
        if matches!(limit, Limit::Bytes(bytes) if (1..least).contains(&bytes)) {
            tracing::warn!("disk_free_limit is raised to the {} MiB that the store needs", least >> 20);
        }
        self.bytes(limit).max(least)
    }

    fn bytes(self, limit: Limit) -> u64 {
        match limit {
            Limit::Bytes(bytes) => bytes,
            Limit::Share(share) => (self.total_memory_bytes as f64 * share) as u64,
        }
    }
}
