//! Giving back the part of the log that is in the checkpoint, and that no member is likely to need.

use crate::Cluster;
use crate::types::Metrics;
use crate::worker::lock;
use openraft::LogIdOptionExt;

/// Every node keeps this many journal files' worth, so that as the next leader it can serve whoever lags a little.
const FILES_KEPT: u64 = 2;

impl Cluster {
    pub(crate) async fn trim_log(self) {
        loop {
            tokio::time::sleep(self.local.settings.lease() / 10).await;
            let Some(metrics) = self.metrics() else { continue };
            // These fail only if Raft has stopped, which the watch notices.
            if metrics.snapshot.map(|id| id.index) < self.local.machine.progress().checkpointed {
                let _ = self.raft().trigger().snapshot().await;
            } else if let Some(first_kept) = self.trim_point(&metrics) {
                let _ = self.raft().trigger().purge_log(first_kept - 1).await;
            }
        }
    }

    /// The first entry to keep, if that frees a file.
    fn trim_point(&self, metrics: &Metrics) -> Option<u64> {
        let (local, offered) = (&self.local, lock(&self.local.offered));
        let needs = metrics
            .replication
            .iter()
            .flatten()
            .map(|(id, matched)| matched.next_index().max(offered.get(id).map_or(0, |last| last + 1)));
        // One that needs what is gone will get a snapshot, and holds nothing back until then.
        let needed = needs.filter(|&next| next >= metrics.purged.next_index()).min().unwrap_or(u64::MAX);
        let index = local.log.index();
        let wanted = match local.host.is_short_of_disk() {
            true => u64::MAX,
            false => {
                let least = index.first_within(FILES_KEPT * local.tuning.journal_file_bytes);
                needed.min(least).max(index.first_within(local.settings.log_bytes_max))
            }
        };
        let first_kept = wanted.min(metrics.snapshot.next_index());
        index.position_of(first_kept).is_in_later_file_than(index.position_of(0)).then_some(first_kept)
    }
}
