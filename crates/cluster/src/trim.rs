//! Telling Raft of each checkpoint, and purging the log behind it.

use crate::consensus::Consensus;
use crate::local::Local;
use crate::retention::Retention;
use crate::types::RaftMetrics;
use openraft::LogIdOptionExt;
use std::sync::Arc;
use tokio::time::timeout;

pub(crate) async fn trim_log(local: Arc<Local>, consensus: Arc<Consensus>, retention: Arc<Retention>) {
    let (raft, mut progress) = (consensus.running_raft(), local.machine.watch_progress());
    let until = async |is_done: &(dyn Fn(&RaftMetrics) -> bool + Sync)| {
        raft.wait(Some(local.lease())).metrics(is_done, "the log is trimmed").await.ok()
    };
    loop {
        // Between checkpoints, a member that catches up frees some of the log too.
        let _ = timeout(local.lease() / 10, progress.changed()).await;
        let checkpointed = progress.borrow_and_update().checkpointed;
        let is_known = |metrics: &RaftMetrics| metrics.snapshot.map(|id| id.index) >= checkpointed;
        // A trigger fails only if Raft has stopped, which fails the node anyway.
        if consensus.metrics().is_some_and(|metrics| !is_known(&metrics)) {
            let _ = raft.trigger().snapshot().await;
        }
        let metrics = until(&is_known).await;
        if let Some(first_kept) = metrics.and_then(|it| retention.first_kept(&it, local.host.is_short_of_disk())) {
            let _ = raft.trigger().purge_log(first_kept - 1).await;
            until(&|metrics| metrics.purged.next_index() >= first_kept).await;
        }
        retention.note_trimmed(checkpointed);
    }
}
