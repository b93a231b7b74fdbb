//! Noticing a disk that has stopped answering. The journal's thread cannot, since it is the one that waits.

use super::cluster::Vitals;
use crate::node::Node;
use leveret_cluster::{Cluster, Leader};
use std::sync::Arc;
use std::time::Duration;

const LOOK_INTERVAL: Duration = Duration::from_millis(250);

/// Logs each hang. A cluster's leader also passes the lead on, since it will soon confirm nothing.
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
            && let Some(successor) = quicker_voter(cluster, node.sync_wait())
        {
            tracing::warn!("asking the node at {} to take the lead, because the disk hangs", successor.address);
            let _ = cluster.hand_over(&successor).await;
        }
    }
}

/// If every disk is slow, as under a heavy load, a new leader would only cost the clients their connections.
fn quicker_voter(cluster: &Cluster, waited: Duration) -> Option<Leader> {
    let is_quicker = |vitals: Vitals| 2 * Duration::from_millis(vitals.slowest_sync_ms) < waited;
    let mut quicker = cluster.status().members;
    quicker.retain(|it| it.is_voter && Vitals::of_member(it).is_some_and(is_quicker));
    cluster.successor(Some(&quicker.into_iter().min_by_key(|it| it.lag.unwrap_or(u64::MAX))?.address)).ok()
}
