//! Changes of membership. The leader makes most by itself, going only by the members and by who answers at their
//! addresses, so that its successor can finish what it began.

use crate::NodeId;
use crate::consensus::Consensus;
use crate::local::Local;
use crate::status::Observer;
use crate::survey::{Survey, Surveyor, obstacle};
use crate::types::{Membership, RaftMetrics};
use openraft::ChangeMembers;
use std::collections::BTreeSet;
use std::sync::Arc;
use tokio::time::{sleep, timeout};

/// Seven members outlast three failures, which is all that anybody plans for. Each costs the leader a copy of the log.
pub const MEMBERS_MAX: usize = 7;
/// How many leases a change may take.
const PATIENCE: u32 = 5;

type MemberChange = ChangeMembers<NodeId, String>;

pub(crate) struct Members {
    local: Arc<Local>,
    consensus: Arc<Consensus>,
    observer: Arc<Observer>,
}

impl Members {
    pub fn new(local: Arc<Local>, consensus: Arc<Consensus>, observer: Arc<Observer>) -> Self {
        Self { local, consensus, observer }
    }

    pub async fn add(&self, address: String) -> Result<(), String> {
        let members = self.consensus.members();
        if members.nodes().any(|(_, known)| *known == address) {
            return Ok(());
        }
        if addresses(&members).len() >= MEMBERS_MAX {
            return Err(format!("a cluster has at most {MEMBERS_MAX} members"));
        }
        let survey = Surveyor::new(self.local.clone()).ask([address.clone()].into()).await;
        let refused = |cause: &str| format!("cannot add the node at {address}: {cause}");
        let report = survey.0[&address].as_ref().map_err(|cause| refused(cause))?;
        if let Some(known) = members.get_node(&report.id) {
            return Err(refused(&format!("it is a member already, as {known}")));
        }
        obstacle(&self.local, report).map_or(Ok(()), |cause| Err(refused(&cause)))?;
        self.change(MemberChange::AddNodes([(report.id, address.clone())].into()), format!("adding {address}")).await
    }

    pub async fn remove(&self, address: &str) -> Result<(), String> {
        let (members, survey) = (self.consensus.members(), self.observer.survey());
        let leaving: BTreeSet<_> = at(&members, address).collect();
        let voters: BTreeSet<_> = members.voter_ids().filter(|id| !leaving.contains(id)).collect();
        let is_up = |(id, address): &(&NodeId, &String)| {
            voters.contains(id) && survey.member(&self.local, **id, address).is_ok()
        };
        let up = members.nodes().filter(is_up).count();
        if leaving.is_empty() {
            return Err(format!("no member has the address {address}"));
        } else if 2 * up <= voters.len() {
            return Err(format!(
                "only {up} of the {} voters that would remain are up, which is no majority",
                voters.len()
            ));
        }
        let learners = members.learner_ids().filter(|id| leaving.contains(id)).collect();
        let change =
            MemberChange::Batch(vec![MemberChange::RemoveNodes(learners), MemberChange::ReplaceAllVoters(voters)]);
        self.change(change, format!("removing {address}")).await
    }

    /// While this node leads, makes one change after another until the members are the nodes that answer.
    pub async fn tend(self: Arc<Self>) {
        // The log's end one round ago. A learner that has come so far is close enough to vote.
        let mut earlier_end = None;
        loop {
            sleep(self.local.lease() / 4).await;
            let Some(metrics) = self.consensus.leader_metrics() else { continue };
            let survey = self.observer.survey();
            let caught_up = std::mem::replace(&mut earlier_end, metrics.last_log_index);
            if let Some((change, what)) = self.next_change(&metrics, &survey, caught_up)
                && let Err(cause) = self.change(change, what).await
            {
                tracing::warn!("{cause}");
            }
        }
    }

    fn next_change(
        &self,
        metrics: &RaftMetrics,
        survey: &Survey,
        caught_up: Option<u64>,
    ) -> Option<(MemberChange, String)> {
        let members = metrics.membership_config.membership();
        if metrics.membership_config != metrics.committed_membership_config {
            return None;
        }
        if let [_, goal] = &members.get_joint_config()[..] {
            return Some((MemberChange::ReplaceAllVoters(goal.clone()), "finishing a change of members".into()));
        }
        members.nodes().find_map(|(&id, address)| {
            let report = survey.0.get(address)?.as_ref().ok().filter(|it| obstacle(&self.local, it).is_none())?;
            let matched = metrics.replication.as_ref()?.get(&id).copied().flatten().map(|id| id.index);
            if members.get_node(&report.id).is_none() {
                let change = MemberChange::AddNodes([(report.id, address.clone())].into());
                Some((change, format!("taking in the new node at {address}")))
            } else if members.voter_ids().any(|voter| voter == id) {
                None
            } else if report.id != id {
                Some((MemberChange::RemoveNodes([id].into()), format!("forgetting an earlier node at {address}")))
            } else if caught_up.is_some() && matched >= caught_up {
                let replaced: Vec<_> = at(members, address).collect();
                let voters = members.voter_ids().filter(|voter| !replaced.contains(voter)).chain([id]).collect();
                Some((MemberChange::ReplaceAllVoters(voters), format!("giving a vote to the node at {address}")))
            } else {
                None
            }
        })
    }

    async fn change(&self, change: MemberChange, what: String) -> Result<(), String> {
        self.observer.status().check_led_by(self.local.id)?;
        tracing::info!("{what}");
        let changed = self.consensus.running_raft().change_membership(change, false);
        match timeout(PATIENCE * self.local.lease(), changed).await {
            Ok(changed) => changed.map(drop).map_err(|error| format!("{what} failed: {error}")),
            Err(_) => Err(format!("{what} is taking long, and may yet be done")),
        }
    }
}

pub(crate) fn addresses(members: &Membership) -> BTreeSet<String> {
    members.nodes().map(|(_, address)| address.clone()).collect()
}

/// The members at `address`. There are two while a node takes over from the one that it replaces.
fn at(members: &Membership, address: &str) -> impl Iterator<Item = NodeId> {
    members.nodes().filter(move |(_, own)| *own == address).map(|(&id, _)| id)
}
