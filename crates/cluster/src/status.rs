//! Who leads, and how each member is doing, as far as this node knows.

use crate::consensus::{Consensus, Leader};
use crate::founding::Obstacle;
use crate::local::Local;
use crate::survey::{Survey, check_own_level};
use crate::types::RaftMetrics;
use crate::{ClusterId, Level, Levels, NodeId};
use openraft::{LogIdOptionExt, LogIndexOptionExt};
use std::sync::Arc;
use tokio::sync::watch;

#[derive(Debug, Clone)]
pub struct Status {
    /// `None` until this node has joined a cluster.
    pub cluster: Option<ClusterId>,
    /// The cluster's feature level. `None` until this node has joined one.
    pub level: Option<Level>,
    pub term: u64,
    /// The leader, or why there is none.
    pub leader: Result<Leader, String>,
    pub members: Vec<Member>,
    /// The node has known no leader since its start, and there can be none until more of its peers run.
    pub waits_for_peers: bool,
}

#[derive(Debug, Clone)]
pub struct Member {
    pub id: NodeId,
    pub address: String,
    pub is_voter: bool,
    /// How many entries of the log the member has yet to sync. Only a leader that has heard from it knows.
    pub lag: Option<u64>,
    pub is_short_of_disk: bool,
    /// The leader's log no longer has what the member lacks, so nothing new reaches it. Only a leader knows.
    pub needs_snapshot: bool,
    /// The feature levels that the member supports, if it answers.
    pub levels: Option<Levels>,
    /// The member's [`crate::Host::vitals`], or why it is out.
    pub vitals: Result<String, String>,
}

impl Status {
    pub(crate) fn check_led_by(&self, id: NodeId) -> Result<(), String> {
        let leader = self.leader.as_ref()?;
        if leader.id == id { Ok(()) } else { Err(format!("the node at {} leads now", leader.address)) }
    }
}

/// Joins what Raft knows with what the other nodes last said. It changes nothing.
pub(crate) struct Observer {
    local: Arc<Local>,
    consensus: Arc<Consensus>,
    survey: watch::Receiver<Survey>,
    /// Why the node is not in a cluster yet.
    founding_obstacle: watch::Receiver<Obstacle>,
}

impl Observer {
    pub fn new(
        local: Arc<Local>,
        consensus: Arc<Consensus>,
        survey: watch::Receiver<Survey>,
        founding_obstacle: watch::Receiver<Obstacle>,
    ) -> Self {
        Self { local, consensus, survey, founding_obstacle }
    }

    /// What each member's address last answered.
    pub fn survey(&self) -> Survey {
        self.survey.borrow().clone()
    }

    /// The other member that last said that it leads this one.
    pub fn reported_leader(&self) -> Option<Leader> {
        let (members, survey, own) = (self.consensus.members(), self.survey.borrow(), self.local.id);
        members.nodes().filter(|&(&id, _)| id != own).find_map(|(&id, address)| {
            let led = survey.member(&self.local, id, address).ok()?.leads.as_ref()?;
            led.contains(&own).then(|| Leader { id, address: address.clone() })
        })
    }

    pub async fn silence_of(&self, Leader { id, address }: &Leader) {
        let _ = self.survey.clone().wait_for(|survey| survey.member(&self.local, *id, address).is_err()).await;
    }

    pub fn has_asked_all(&self) -> bool {
        let (members, survey) = (self.consensus.members(), self.survey.borrow());
        members.nodes().all(|(_, address)| survey.0.contains_key(address))
    }

    pub fn status(&self) -> Status {
        let metrics = self.consensus.metrics();
        let members = metrics.as_ref().map_or(Vec::new(), |metrics| self.describe_members(metrics));
        let leader = metrics.as_ref().and_then(|metrics| self.consensus.leader_in(metrics));
        let leader = leader.ok_or_else(|| self.explain_vacancy(&members));
        let (cluster, level) = (self.local.cluster(), self.local.applied_level());
        let (voters, up) = count_voters(&members);
        let lacks_peers = match voters {
            0 => self.founding_obstacle.borrow().lacks_peers,
            _ => 2 * up <= voters && self.has_asked_all(),
        };
        let waits_for_peers = lacks_peers && !self.consensus.has_known_leader();
        Status { cluster, level, term: metrics.map_or(0, |it| it.current_term), leader, members, waits_for_peers }
    }

    fn describe_members(&self, metrics: &RaftMetrics) -> Vec<Member> {
        let (survey, own) = (self.survey(), self.consensus.report());
        let describe = |(&id, address): (&NodeId, &String)| {
            let report = if id == own.id { Ok(&own) } else { survey.member(&self.local, id, address) };
            // A leader knows nothing of the log of a member that has not answered it yet.
            let progress = metrics.replication.as_ref().and_then(|all| all.get(&id));
            let matched = progress.filter(|it| it.is_some());
            Member {
                id,
                address: address.clone(),
                is_voter: metrics.membership_config.voter_ids().any(|voter| voter == id),
                lag: matched.map(|it| metrics.last_log_index.next_index().saturating_sub(it.next_index())),
                is_short_of_disk: report.as_ref().is_ok_and(|report| report.is_short_of_disk),
                needs_snapshot: progress.is_some_and(|it| it.next_index() < metrics.purged.next_index()),
                levels: survey.reports().chain([&own]).find(|it| it.id == id).map(|it| it.levels),
                vitals: report.map(|report| report.vitals.clone()),
            }
        };
        let mut members: Vec<_> = metrics.membership_config.nodes().map(describe).collect();
        members.sort_by(|left, right| left.address.cmp(&right.address));
        members
    }

    fn explain_vacancy(&self, members: &[Member]) -> String {
        let (count, up) = count_voters(members);
        let survey = self.survey();
        let reports = members.iter().filter_map(|member| survey.member(&self.local, member.id, &member.address).ok());
        let is_left_out = reports.filter_map(|it| it.leads.as_ref()).any(|led| !led.contains(&self.local.id));
        if let Err(cause) = check_own_level(&self.local, &survey) {
            cause
        } else if members.is_empty() {
            format!("this node is not in a cluster yet: {}", self.founding_obstacle.borrow().text)
        } else if is_left_out || members.iter().all(|member| member.id != self.local.id) {
            "this node is not a member of the cluster".into()
        } else if 2 * up <= count {
            format!("no majority: this node reaches {up} of the cluster's {count} voters")
        } else {
            format!("no leader is heard, although this node reaches {up} of the cluster's {count} voters")
        }
    }
}

/// How many voters there are, and how many of them answer.
fn count_voters(members: &[Member]) -> (usize, usize) {
    let voters = members.iter().filter(|member| member.is_voter);
    (voters.clone().count(), voters.filter(|voter| voter.vitals.is_ok()).count())
}
