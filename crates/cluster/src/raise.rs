//! Raising the feature level, which the leader does by itself.

use crate::types::{Metrics, Proposal};
use crate::worker::lock;
use crate::{Cluster, Level};
use tokio::time::sleep;

impl Cluster {
    pub(crate) async fn raise_level(self) {
        loop {
            sleep(self.local.settings.lease() / 4).await;
            let Some(metrics) = self.metrics().filter(|metrics| self.has_lease(metrics)) else { continue };
            let next = self.local.logged_level() + 1;
            if self.all_support(&metrics, next) && self.raft().client_write(Proposal::Level(next)).await.is_ok() {
                tracing::info!("raised the cluster's feature level to {next}");
            }
        }
    }

    /// A member that is out holds the level back, since it may return with any release.
    fn all_support(&self, metrics: &Metrics, level: Level) -> bool {
        let survey = lock(&self.local.survey).clone();
        let supports = |(&id, address): (_, &String)| {
            survey.member(&self.local, id, address).is_ok_and(|report| report.levels.check(level).is_ok())
        };
        metrics.membership_config == metrics.committed_membership_config
            && metrics.membership_config.nodes().all(supports)
    }
}
