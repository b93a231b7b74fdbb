//! What a node does until it is a member, or knows that there is a cluster to take it in.

use crate::local::Local;
use crate::machine::Standing;
use crate::net::Report;
use crate::survey::{Survey, Surveyor, check_own_level};
use crate::types::Membership;
use crate::worker::lock;
use crate::{Level, NodeId};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

enum Step {
    Found(BTreeMap<NodeId, String>, Level),
    /// The cluster's leader will send it a snapshot.
    Join,
}

pub(crate) async fn find_cluster(local: &Arc<Local>) {
    let mut surveyor = Surveyor::new(local.clone());
    // With no peer to ask, only time can tell that this is not a member whose disk was wiped.
    if local.settings.peers.len() == 1 && local.standing() == Standing::Empty {
        tokio::time::sleep(3 * local.settings.lease()).await;
    }
    while local.cluster().is_none() {
        match decide(local, &surveyor.ask(local.report().peers).await) {
            Ok(Step::Found(nodes, level)) => {
                let cluster = u64::from_le_bytes(local.host.random());
                let members = Membership::new(vec![nodes.keys().copied().collect()], nodes);
                local.machine.found(cluster, members.expect("every voter has an address"), level).await;
                tracing::info!("founded the cluster {cluster:016x}");
            }
            Ok(Step::Join) => {
                return note(
                    local,
                    "this node has yet to be taken in; if its address is new, run `ctl add_member`".into(),
                );
            }
            Err(reason) => {
                note(local, reason);
                tokio::time::sleep(local.settings.lease() / 10).await;
            }
        }
    }
}

fn note(local: &Local, reason: String) {
    if std::mem::replace(&mut *lock(&local.waits_for), reason.clone()) != reason {
        tracing::info!("not in a cluster yet: {reason}");
    }
}

/// Only a node that hears from every peer founds, and all who hear the same pick the same founder. So a majority that
/// has lost its disks cannot start afresh beside the node that still has the data.
fn decide(local: &Local, survey: &Survey) -> Result<Step, String> {
    check_own_level(local, survey)?;
    // The list may be out of date, and name no member any more.
    if local.is_wanted.load(Relaxed) && local.standing() == Standing::Empty {
        return Ok(Step::Join);
    }
    let is_member = |report: &Report| matches!(report.standing, Standing::Member(_));
    if let Some((address, _)) = survey.0.iter().find(|(_, report)| report.as_ref().is_ok_and(is_member)) {
        return match local.standing() {
            Standing::Empty => Ok(Step::Join),
            _ => {
                Err(format!("{address} is in a cluster already, which only a node with an empty data folder can join"))
            }
        };
    }
    let (own_peers, mut nodes, mut holders) = (local.report().peers, BTreeMap::new(), Vec::new());
    for (address, report) in &survey.0 {
        let report = report.as_ref().map_err(|cause| format!("waiting for {address}: {cause}"))?;
        if let Some(same) = nodes.insert(report.id, address.clone()) {
            return Err(format!("{same} and {address} are one node, or have copies of one data folder"));
        }
        holders.extend((report.standing == Standing::Alone).then_some(address));
    }
    let own_address = nodes.get(&local.id).ok_or("none of the peers is this node; the list must include it")?;
    let differs = |report: &Report| report.peers != own_peers;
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
        Ok(Step::Found(nodes, level))
    } else {
        Err(format!("waiting for {founder} to found it"))
    }
}

/// The highest that all support. A single node uses all that its release can do, so its data sets the level.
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
