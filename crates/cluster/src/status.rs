//! Who leads, and how each member is doing, as far as this node knows.

use crate::survey::check_own_level;
use crate::types::{Membership, Metrics};
use crate::worker::lock;
use crate::{Cluster, ClusterId, Level, Levels, NodeId};
use openraft::{Instant as _, LogIdOptionExt, LogIndexOptionExt, ServerState};
use std::time::Duration;
use tokio::time::Instant;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Leader {
    pub id: NodeId,
    pub address: String,
}

#[derive(Debug, Clone)]
pub struct Status {
    /// `None` until this node has joined one.
    pub cluster: Option<ClusterId>,
    /// The cluster's feature level. `None` until this node has joined one.
    pub level: Option<Level>,
    pub term: u64,
    /// Or why there is none.
    pub leader: Result<Leader, String>,
    pub members: Vec<Member>,
}

#[derive(Debug, Clone)]
pub struct Member {
    pub id: NodeId,
    pub address: String,
    pub is_voter: bool,
    /// How many entries of the log it has yet to sync. Only the leader knows.
    pub lag: Option<u64>,
    pub is_short_of_disk: bool,
    /// The feature levels that it supports, if it answers.
    pub levels: Option<Levels>,
    /// What its host says of it, or why it is out.
    pub vitals: Result<String, String>,
}

impl Cluster {
    pub fn status(&self) -> Status {
        let metrics = self.metrics();
        let members = metrics.as_ref().map_or(Vec::new(), |metrics| self.describe_members(metrics));
        let leader = metrics.as_ref().and_then(|metrics| self.leader_in(metrics));
        let leader = leader.ok_or_else(|| self.explain_vacancy(&members));
        let cluster = self.local.cluster();
        let level = cluster.map(|_| self.local.machine.progress().level);
        Status { cluster, level, term: metrics.map_or(0, |it| it.current_term), leader, members }
    }

    pub(crate) fn members(&self) -> Membership {
        self.metrics().map(|metrics| metrics.membership_config.membership().clone()).unwrap_or_default()
    }

    pub(crate) fn check_leads(&self) -> Result<(), String> {
        let leader = self.status().leader?;
        if leader.id == self.local.id { Ok(()) } else { Err(format!("the node at {} leads now", leader.address)) }
    }

    /// Until when no other node can have been elected, if this one leads. Nothing's safety rests on it.
    pub(crate) fn lease_end(&self, metrics: &Metrics) -> Option<Instant> {
        let is_alone = metrics.membership_config.voter_ids().eq([self.local.id]);
        let now = Instant::now();
        let silence = if is_alone { Duration::ZERO } else { metrics.last_quorum_acked?.elapsed() };
        (metrics.state == ServerState::Leader).then_some(now + self.local.settings.lease().checked_sub(silence)?)
    }

    pub(crate) fn has_lease(&self, metrics: &Metrics) -> bool {
        self.lease_end(metrics).is_some()
    }

    pub(crate) fn leader_in(&self, metrics: &Metrics) -> Option<Leader> {
        let id = metrics.current_leader?;
        let is_heard = || lock(&self.local.heard_at).is_some_and(|at| at.elapsed() < self.local.settings.lease());
        let is_there = if id == self.local.id { self.has_lease(metrics) } else { is_heard() };
        Some(Leader { id, address: metrics.membership_config.get_node(&id).filter(|_| is_there)?.clone() })
    }

    fn describe_members(&self, metrics: &Metrics) -> Vec<Member> {
        let (survey, own) = (lock(&self.local.survey).clone(), self.local.report());
        let describe = |(&id, address): (&NodeId, &String)| {
            let report = if id == own.id { Ok(&own) } else { survey.member(&self.local, id, address) };
            let matched = metrics.replication.as_ref().and_then(|all| all.get(&id));
            Member {
                id,
                address: address.clone(),
                is_voter: metrics.membership_config.voter_ids().any(|voter| voter == id),
                lag: matched.map(|it| metrics.last_log_index.next_index().saturating_sub(it.next_index())),
                is_short_of_disk: report.as_ref().is_ok_and(|report| report.is_short_of_disk),
                levels: survey.reports().chain([&own]).find(|it| it.id == id).map(|it| it.levels),
                vitals: report.map(|report| report.vitals.clone()),
            }
        };
        let mut members: Vec<_> = metrics.membership_config.nodes().map(describe).collect();
        members.sort_by(|left, right| left.address.cmp(&right.address));
        members
    }

    fn explain_vacancy(&self, members: &[Member]) -> String {
        let voters = members.iter().filter(|member| member.is_voter);
        let (count, up) = (voters.clone().count(), voters.filter(|voter| voter.vitals.is_ok()).count());
        let survey = lock(&self.local.survey).clone();
        let reports = members.iter().filter_map(|member| survey.member(&self.local, member.id, &member.address).ok());
        let is_left_out = reports.filter_map(|it| it.leads.as_ref()).any(|led| !led.contains(&self.local.id));
        if let Err(cause) = check_own_level(&self.local, &survey) {
            cause
        } else if members.is_empty() {
            format!("this node is not in a cluster yet: {}", lock(&self.local.waits_for))
        } else if is_left_out || members.iter().all(|member| member.id != self.local.id) {
            "this node is not a member of the cluster".into()
        } else if 2 * up <= count {
            format!("no majority: this node reaches {up} of the cluster's {count} voters")
        } else {
            format!("no leader is heard, although this node reaches {up} of the cluster's {count} voters")
        }
    }
}
