//! Raising the feature level, which the leader does by itself.

use crate::Level;
use crate::consensus::Consensus;
use crate::local::Local;
use crate::status::Observer;
use crate::survey::Survey;
use crate::types::{Proposal, RaftMetrics};
use std::sync::Arc;
use tokio::time::sleep;

pub(crate) async fn raise_level(local: Arc<Local>, consensus: Arc<Consensus>, observer: Arc<Observer>) {
    loop {
        sleep(local.lease() / 4).await;
        let Some(metrics) = consensus.leader_metrics() else { continue };
        let next = local.logged_level() + 1;
        if all_support(&local, &metrics, &observer.survey(), next)
            && consensus.running_raft().client_write(Proposal::Level(next)).await.is_ok()
        {
            tracing::info!("raised the cluster's feature level to {next}");
        }
    }
}

/// A member that is out holds the level back, since it may return with any release.
fn all_support(local: &Local, metrics: &RaftMetrics, survey: &Survey, level: Level) -> bool {
    let supports = |(&id, address): (_, &String)| {
        survey.member(local, id, address).is_ok_and(|report| report.levels.check(level).is_ok())
    };
    metrics.membership_config == metrics.committed_membership_config && metrics.membership_config.nodes().all(supports)
}
