//! What a node does until it is a member, or knows that there is a cluster to take it in.

use crate::local::Local;
use crate::machine::Standing;
use crate::net::{NodeReport, Responder};
use crate::survey::{Survey, Surveyor, check_own_level};
use crate::types::Membership;
use crate::{Level, NodeId};
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::watch;
use tokio::time::sleep;

enum Decision {
    Found {
        nodes: BTreeMap<NodeId, String>,
        level: Level,
    },
    /// Wait for the leader of an existing cluster to send a snapshot.
    Join,
}

/// Why the node is not in a cluster yet.
pub(crate) struct Obstacle {
    pub text: String,
    /// Some of the founders do not answer, and none of the others is in a cluster.
    pub lacks_peers: bool,
}

pub(crate) struct Founding {
    local: Arc<Local>,
    responder: Arc<Responder>,
    obstacle: watch::Sender<Obstacle>,
}

impl Founding {
    pub fn new(local: Arc<Local>, responder: Arc<Responder>) -> Self {
        let obstacle = watch::Sender::new(Obstacle { text: "it is starting".into(), lacks_peers: false });
        Self { local, responder, obstacle }
    }

    pub fn obstacle(&self) -> watch::Receiver<Obstacle> {
        self.obstacle.subscribe()
    }

    /// Returns once Raft can start.
    pub async fn run(self) {
        let (local, mut surveyor) = (&self.local, Surveyor::new(self.local.clone()));
        // With no peer to ask, only waiting to be called can show that this is a member whose disk was wiped.
        if local.settings.peers.len() == 1 && local.standing() == Standing::Empty {
            sleep(3 * local.lease()).await;
        }
        while local.cluster().is_none() {
            let survey = surveyor.ask(local.founding_peers()).await;
            match decide(local, &survey, self.responder.is_wanted()) {
                Ok(Decision::Found { nodes, level }) => {
                    let cluster = u64::from_le_bytes(local.host.random());
                    let members = Membership::new(vec![nodes.keys().copied().collect()], nodes);
                    local.machine.found(cluster, members.expect("every voter has an address"), level).await;
                    tracing::info!("founded the cluster {cluster:016x}");
                }
                Ok(Decision::Join) => {
                    return self
                        .note("this node has yet to be taken in; if its address is new, run `ctl add_member`", false);
                }
                Err(reason) => {
                    self.note(&reason, survey.0.values().any(Result::is_err) && !survey.reports().any(is_member));
                    sleep(local.lease() / 10).await;
                }
            }
        }
    }

    fn note(&self, text: &str, lacks_peers: bool) {
        if self.obstacle.send_replace(Obstacle { text: text.into(), lacks_peers }).text != text {
            tracing::info!("not in a cluster yet: {text}");
        }
    }
}

fn is_member(report: &NodeReport) -> bool {
    matches!(report.standing, Standing::Member(_))
}

/// Only a node that hears from every peer founds, and all who hear the same pick the same founder. So a majority that
/// has lost its disks cannot start afresh beside the node that still has the data.
fn decide(local: &Local, survey: &Survey, is_wanted: bool) -> Result<Decision, String> {
    check_own_level(local, survey)?;
    // A member has called. That counts even if this node's own list of peers is stale, and names no member.
    if is_wanted && local.standing() == Standing::Empty {
        return Ok(Decision::Join);
    }
    if let Some((address, _)) = survey.0.iter().find(|(_, report)| report.as_ref().is_ok_and(is_member)) {
        return match local.standing() {
            Standing::Empty => Ok(Decision::Join),
            _ => {
                Err(format!("{address} is in a cluster already, which only a node with an empty data folder can join"))
            }
        };
    }
    let (own_peers, mut nodes, mut holders) = (local.founding_peers(), BTreeMap::new(), Vec::new());
    for (address, report) in &survey.0 {
        let report = report.as_ref().map_err(|cause| format!("waiting for {address}: {cause}"))?;
        if let Some(same) = nodes.insert(report.id, address.clone()) {
            return Err(format!("{same} and {address} are one node, or have copies of one data folder"));
        }
        holders.extend((report.standing == Standing::Alone).then_some(address));
    }
    let own_address = nodes.get(&local.id).ok_or("none of the peers is this node; the list must include it")?;
    let differs = |report: &NodeReport| report.peers != own_peers;
    if let Some((address, _)) = survey.0.iter().find(|(_, report)| report.as_ref().is_ok_and(differs)) {
        return Err(format!("{address} was given another list of peers"));
    }
    let founder = match holders[..] {
        [] => survey.0.keys().next().expect("this node is among them"),
        [holder] => holder,
        [one, other, ..] => {
            return Err(format!("both {one} and {other} hold data; empty the data folder of all but one"));
        }
    };
    let level = founding_level(survey)?;
    if founder == own_address {
        Ok(Decision::Found { nodes, level })
    } else {
        Err(format!("waiting for {founder} to found it"))
    }
}

/// The highest level that all nodes support. But a single node uses all that its release can do, so if one brings
/// data, its release sets the level.
fn founding_level(survey: &Survey) -> Result<Level, String> {
    let holder = survey.reports().find(|report| report.standing == Standing::Alone);
    let oldest = || survey.reports().min_by_key(|report| report.levels.max).expect("this node is among them");
    let level = holder.unwrap_or_else(oldest).levels.max;
    for (address, report) in &survey.0 {
        let Ok(report) = report else { continue };
        report.levels.check(level).map_err(|unsupported| format!("waiting for {address}: {unsupported}"))?;
    }
    Ok(level)
}
