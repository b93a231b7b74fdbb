//! Changes of membership. The leader makes most by itself, going only by the members and by who answers at their
//! addresses, so that its successor can finish what it began.

use crate::survey::{Survey, Surveyor, obstacle};
use crate::types::{Membership, Metrics};
use crate::worker::lock;
use crate::{Cluster, NodeId};
use openraft::ChangeMembers;
use std::collections::BTreeSet;
use tokio::time::{sleep, timeout};

/// A majority of this many is as many failures as anybody plans for, and each costs the leader a copy of the log.
pub const MEMBERS_MAX: usize = 7;
/// How many leases a change may take.
const PATIENCE: u32 = 5;

type Change = ChangeMembers<NodeId, String>;

impl Cluster {
    /// Takes in the empty node at `address`. It votes once it has caught up. Only the leader can.
    pub async fn add_member(&self, address: String) -> Result<(), String> {
        let members = self.members();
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
        self.change(Change::AddNodes([(report.id, address.clone())].into()), format!("adding {address}")).await
    }

    /// Only the leader can. It refuses if those who remain would have no majority.
    pub async fn remove_member(&self, address: &str) -> Result<(), String> {
        let (members, survey) = (self.members(), lock(&self.local.survey).clone());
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
        let change = Change::Batch(vec![Change::RemoveNodes(learners), Change::ReplaceAllVoters(voters)]);
        self.change(change, format!("removing {address}")).await
    }

    pub(crate) async fn tend_members(self) {
        // The log's end one round ago. A learner that has come so far is close enough to vote.
        let mut mark = None;
        loop {
            sleep(self.local.settings.lease() / 4).await;
            let Some(metrics) = self.metrics().filter(|metrics| self.has_lease(metrics)) else { continue };
            let survey = lock(&self.local.survey).clone();
            let caught_up = std::mem::replace(&mut mark, metrics.last_log_index);
            if let Some((change, what)) = self.next_change(&metrics, &survey, caught_up)
                && let Err(cause) = self.change(change, what).await
            {
                tracing::warn!("{cause}");
            }
        }
    }

    fn next_change(&self, metrics: &Metrics, survey: &Survey, caught_up: Option<u64>) -> Option<(Change, String)> {
        let members = metrics.membership_config.membership();
        if metrics.membership_config != metrics.committed_membership_config {
            return None;
        }
        if let [_, goal] = &members.get_joint_config()[..] {
            return Some((Change::ReplaceAllVoters(goal.clone()), "finishing a change of members".into()));
        }
        members.nodes().find_map(|(&id, address)| {
            let report = survey.0.get(address)?.as_ref().ok().filter(|it| obstacle(&self.local, it).is_none())?;
            let matched = metrics.replication.as_ref()?.get(&id).copied().flatten().map(|id| id.index);
            if members.get_node(&report.id).is_none() {
                let change = Change::AddNodes([(report.id, address.clone())].into());
                Some((change, format!("taking in the new node at {address}")))
            } else if members.voter_ids().any(|voter| voter == id) {
                None
            } else if report.id != id {
                Some((Change::RemoveNodes([id].into()), format!("forgetting an earlier node at {address}")))
            } else if caught_up.is_some() && matched >= caught_up {
                let replaced: Vec<_> = at(members, address).collect();
                let voters = members.voter_ids().filter(|voter| !replaced.contains(voter)).chain([id]).collect();
                Some((Change::ReplaceAllVoters(voters), format!("giving a vote to the node at {address}")))
            } else {
                None
            }
        })
    }

    async fn change(&self, change: Change, what: String) -> Result<(), String> {
        self.check_leads()?;
        tracing::info!("{what}");
        let changed = self.raft().change_membership(change, false);
        match timeout(PATIENCE * self.local.settings.lease(), changed).await {
            Ok(changed) => changed.map(drop).map_err(|error| format!("{what} failed: {error}")),
            Err(_) => Err(format!("{what} is taking long, and may yet be done")),
        }
    }
}

pub(crate) fn addresses(members: &Membership) -> BTreeSet<String> {
    members.nodes().map(|(_, address)| address.clone()).collect()
}

/// There are two while a node takes over from the one that it replaces.
fn at(members: &Membership, address: &str) -> impl Iterator<Item = NodeId> {
    members.nodes().filter(move |(_, own)| *own == address).map(|(&id, _)| id)
}
