//! From the limits that an operator asks for to the bytes at which this node's alarms are set.

use crate::config::Limit;

#[derive(Clone, Copy)]
pub(crate) struct Thresholds {
    /// 0 if that is not known.
    pub total_memory_bytes: u64,
    /// The free space that the store needs.
    pub least_disk_bytes: u64,
}

pub(crate) struct Threshold {
    pub bytes: u64,
    /// Says why that is not what was asked for, if it is not.
    pub note: Option<String>,
}

impl Threshold {
    fn new(bytes: u64, note: Option<String>) -> Self {
        note.iter().for_each(|note| tracing::warn!("{note}"));
        Self { bytes, note }
    }
}

impl Thresholds {
    pub fn memory(self, limit: Limit) -> Threshold {
        let (bytes, total) = (self.bytes(limit), self.total_memory_bytes);
        if total == 0 && matches!(limit, Limit::Share(share) if share > 0.0) {
            let note =
                "the memory's size is not known, so there is no alarm; set total_memory_available_override_value";
            return Threshold::new(i64::MAX.cast_unsigned(), Some(note.into()));
        }
        // The process would be killed before it reached a higher limit.
        if (1..bytes).contains(&total) {
            let note = format!("vm_memory_high_watermark is lowered to the {} MiB that there are", total >> 20);
            return Threshold::new(total, Some(note));
        }
        Threshold::new(bytes, None)
    }

    pub fn free_disk(self, limit: Limit) -> Threshold {
        let least = self.least_disk_bytes;
        let note = matches!(limit, Limit::Bytes(bytes) if (1..least).contains(&bytes))
            .then(|| format!("disk_free_limit is raised to the {} MiB that the store needs", least >> 20));
        Threshold::new(self.bytes(limit).max(least), note)
    }

    fn bytes(self, limit: Limit) -> u64 {
        match limit {
            Limit::Bytes(bytes) => bytes,
            Limit::Share(share) => (self.total_memory_bytes as f64 * share) as u64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn share_of_an_unknown_memory_blocks_nobody() {
        let unknown = Thresholds { total_memory_bytes: 0, least_disk_bytes: 0 };
        let Threshold { bytes, note } = unknown.memory(Limit::Share(0.6));
        assert!(bytes > 1 << 60 && note.is_some());
        assert_eq!(unknown.memory(Limit::Share(0.0)).bytes, 0);
    }
}
