//! How much log to keep behind the checkpoint, for members that lag or are being sent a snapshot.

use crate::NodeId;
use crate::log::RaftLog;
use crate::types::RaftMetrics;
use crate::worker::lock;
use leveret_store::Tuning;
use openraft::LogIdOptionExt;
use std::collections::BTreeMap;
use std::sync::Mutex;

/// Every node keeps this many journal files' worth, so that as the next leader it can serve whoever lags a little.
const FILES_KEPT: u64 = 2;

pub(crate) struct Retention {
    log: RaftLog,
    /// How much is kept even if no member lags, and the most that is kept for one that does.
    bytes_min: u64,
    bytes_max: u64,
    checkpoint_bytes: u64,
    /// The last entry of the checkpoint behind which the log was last trimmed.
    trimmed: Mutex<Option<u64>>,
    catching_up: Mutex<BTreeMap<NodeId, CatchUp>>,
}

/// What a member that was sent a snapshot needs of the log.
#[derive(Clone, Copy)]
struct CatchUp {
    /// The first entry after the snapshot.
    next: u64,
    /// How far behind the transfer has left the member. It may lag by that much more than others, or under load a
    /// large snapshot would only ever be followed by another. `None` during the transfer, when all is kept.
    lag_bytes: Option<u64>,
}

impl Retention {
    pub fn new(log: RaftLog, tuning: Tuning, bytes_max: u64) -> Self {
        let bytes_min = bytes_max.min(FILES_KEPT * tuning.journal_file_bytes);
        let (trimmed, catching_up) = Default::default();
        Self { log, bytes_min, bytes_max, checkpoint_bytes: tuning.checkpoint_bytes, trimmed, catching_up }
    }

    pub fn note_trimmed(&self, checkpointed: Option<u64>) {
        *lock(&self.trimmed) = checkpointed;
    }

    /// Whether the log has reached its bound, and must not grow until it is trimmed behind the latest checkpoint.
    pub fn is_overdue(&self, checkpointed: Option<u64>) -> bool {
        let index = self.log.index();
        let bytes = index.end.bytes_since(index.position_of(0));
        *lock(&self.trimmed) < checkpointed && bytes >= self.bytes_max.saturating_add(self.checkpoint_bytes)
    }

    /// The first entry to keep, if purging all before it would free a file.
    pub fn first_kept(&self, metrics: &RaftMetrics, is_short_of_disk: bool) -> Option<u64> {
        let (mut catching_up, index) = (lock(&self.catching_up), self.log.index());
        let mut wanted = index.first_within(self.bytes_min);
        for (id, matched) in metrics.replication.iter().flatten() {
            if matched.next_index() >= index.first_within(self.bytes_max) {
                catching_up.remove(id);
            }
            let catch_up = catching_up.get(id);
            let needed = catch_up.map_or(0, |it| it.next).max(matched.next_index());
            let extra_bytes = catch_up.map_or(0, |it| it.lag_bytes.unwrap_or(u64::MAX));
            // A member that needs purged entries will get a snapshot, and holds nothing back until then.
            if needed >= metrics.purged.next_index() {
                wanted = wanted.min(needed.max(index.first_within(self.bytes_max.saturating_add(extra_bytes))));
            }
        }
        let first_kept = metrics.snapshot.next_index().min(if is_short_of_disk { u64::MAX } else { wanted });
        index.position_of(first_kept).is_in_later_file_than(index.position_of(0)).then_some(first_kept)
    }

    /// Keeps all the log after entry `last` while a snapshot that ends there is being sent to `target`.
    pub fn begin_transfer(&self, target: NodeId, last: u64) -> Transfer<'_> {
        lock(&self.catching_up).insert(target, CatchUp { next: last + 1, lag_bytes: None });
        Transfer { retention: self, target, next: last + 1 }
    }
}

/// Dropping a transfer that has not succeeded frees the log that was kept for it.
pub(crate) struct Transfer<'a> {
    retention: &'a Retention,
    target: NodeId,
    next: u64,
}

impl Transfer<'_> {
    pub fn succeed(self) {
        let (mut catching_up, index) = (lock(&self.retention.catching_up), self.retention.log.index());
        let lag_bytes = Some(index.end.bytes_since(index.position_of(self.next)));
        catching_up.insert(self.target, CatchUp { next: self.next, lag_bytes });
    }
}

impl Drop for Transfer<'_> {
    fn drop(&mut self) {
        lock(&self.retention.catching_up).retain(|&id, it| id != self.target || it.lag_bytes.is_some());
    }
}
