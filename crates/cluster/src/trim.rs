//! Giving back the part of the log that is in the checkpoint, and that no member is likely to need.

use crate::local::Local;
use crate::types::Metrics;
use crate::worker::lock;
use crate::{Cluster, NodeId};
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
        let (local, mut catching_up) = (&self.local, lock(&self.local.catching_up));
        let (index, bytes_max) = (local.log.index(), local.settings.log_bytes_max);
        let mut wanted = index.first_within(bytes_max.min(FILES_KEPT * local.tuning.journal_file_bytes));
        for (id, matched) in metrics.replication.iter().flatten() {
            if matched.next_index() >= index.first_within(bytes_max) {
                catching_up.remove(id);
            }
            let CatchUp { next, lag_bytes } = catching_up.get(id).copied().unwrap_or_default();
            let needed = next.max(matched.next_index());
            // One that needs what is gone will get a snapshot, and holds nothing back until then.
            if needed >= metrics.purged.next_index() {
                wanted = wanted.min(needed.max(index.first_within(bytes_max.saturating_add(lag_bytes))));
            }
        }
        let first_kept =
            metrics.snapshot.next_index().min(if local.host.is_short_of_disk() { u64::MAX } else { wanted });
        index.position_of(first_kept).is_in_later_file_than(index.position_of(0)).then_some(first_kept)
    }
}

/// What a member that was sent a snapshot needs of the log.
#[derive(Clone, Copy, Default)]
pub(crate) struct CatchUp {
    next: u64,
    /// How far behind the transfer has left it. It may lag by that much more than others, or under load a large
    /// snapshot would only ever be followed by another.
    lag_bytes: u64,
}

/// Keeps all the log after a snapshot while that is being sent.
pub(crate) struct Transfer<'a> {
    local: &'a Local,
    target: NodeId,
    next: u64,
}

impl<'a> Transfer<'a> {
    pub fn begin(local: &'a Local, target: NodeId, last: u64) -> Self {
        lock(&local.catching_up).insert(target, CatchUp { next: last + 1, lag_bytes: u64::MAX });
        Self { local, target, next: last + 1 }
    }

    pub fn succeed(self) {
        let (mut catching_up, index) = (lock(&self.local.catching_up), self.local.log.index());
        let lag_bytes = index.end.bytes_since(index.position_of(self.next));
        catching_up.insert(self.target, CatchUp { next: self.next, lag_bytes });
    }
}

impl Drop for Transfer<'_> {
    fn drop(&mut self) {
        lock(&self.local.catching_up).retain(|&id, it| (id, it.lag_bytes) != (self.target, u64::MAX));
    }
}
