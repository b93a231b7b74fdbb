//! Telling Raft of each checkpoint, and purging the log behind it.

use crate::consensus::Consensus;
use crate::local::Local;
use crate::retention::Retention;
use std::sync::Arc;

pub(crate) async fn trim_log(local: Arc<Local>, consensus: Arc<Consensus>, retention: Arc<Retention>) {
    loop {
        tokio::time::sleep(local.lease() / 10).await;
        let Some(metrics) = consensus.metrics() else { continue };
        // A trigger fails only if Raft has stopped, which fails the node anyway.
        let trigger = consensus.running_raft().trigger();
        if metrics.snapshot.map(|id| id.index) < local.machine.progress().checkpointed {
            let _ = trigger.snapshot().await;
        } else if let Some(first_kept) = retention.first_kept(&metrics, local.host.is_short_of_disk()) {
            let _ = trigger.purge_log(first_kept - 1).await;
        }
    }
}
