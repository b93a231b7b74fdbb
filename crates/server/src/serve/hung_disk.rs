//! Noticing a disk that has stopped answering. The journal's thread cannot, since it is the one that waits.

use crate::node::Node;
use std::sync::Arc;
use std::time::Duration;

const LOOK_INTERVAL: Duration = Duration::from_millis(250);

/// Logs each hang. A cluster's leader also passes the lead on, since it cannot confirm anything.
pub async fn watch(node: Arc<Node>) {
    let mut was_hung = false;
    loop {
        tokio::time::sleep(LOOK_INTERVAL).await;
        let hang = node.disk_hang();
        match (&hang, was_hung) {
            (Some(hang), false) => tracing::error!("{hang}; this node makes nothing safe until it does"),
            (None, true) => tracing::warn!("the disk answers again"),
            _ => {}
        }
        was_hung = hang.is_some();
        if let Some(cluster) = node.cluster.get().filter(|_| was_hung)
            && let Ok(successor) = cluster.successor(None)
        {
            match cluster.hand_over(&successor).await {
                Ok(()) => tracing::warn!("passed the lead to {}, because the disk hangs", successor.address),
                Err(cause) => tracing::warn!("the disk hangs, and the lead could not be passed on: {cause}"),
            }
        }
    }
}
