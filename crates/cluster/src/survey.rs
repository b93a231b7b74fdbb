//! Asking every address who is there.

use crate::NodeId;
use crate::local::Local;
use crate::machine::Standing;
use crate::net::{NodeReport, PeerClient, PeerRequest};
use futures_util::future::join_all;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use tokio::sync::watch;
use tokio::time::timeout;

/// What each address last said, or why it said nothing.
#[derive(Clone, Default)]
pub(crate) struct Survey(pub BTreeMap<String, Result<NodeReport, String>>);

impl Survey {
    pub fn reports(&self) -> impl Iterator<Item = &NodeReport> {
        self.0.values().flatten()
    }

    /// The report of the member `id` at `address`, or why it counts as out.
    pub fn member(&self, local: &Local, id: NodeId, address: &str) -> Result<&NodeReport, String> {
        let report = self.0.get(address).ok_or("it has not been asked yet")?.as_ref()?;
        match obstacle(local, report) {
            Some(obstacle) => Err(obstacle),
            None if report.id != id => Err("another node has taken its place".into()),
            None => Ok(report),
        }
    }
}

/// What keeps the node that sent `report` out of this one's cluster, if anything does.
pub(crate) fn obstacle(local: &Local, report: &NodeReport) -> Option<String> {
    match (report.standing, local.cluster()) {
        (Standing::Member(theirs), Some(own)) if theirs != own => Some("it belongs to another cluster".into()),
        (Standing::Alone, _) => Some("it holds data of its own, and only an empty node can join".into()),
        (_, Some(_)) => report.levels.check(local.logged_level()).err().map(|unsupported| unsupported.to_string()),
        (_, None) => None,
    }
}

/// Whether this node supports its cluster's feature level. A node with no cluster goes by any member that answered.
pub(crate) fn check_own_level(local: &Local, survey: &Survey) -> Result<(), String> {
    let is_fellow = |report: &&NodeReport| local.cluster().is_none_or(|own| report.standing == Standing::Member(own));
    let Some(level) = survey.reports().filter(is_fellow).filter_map(|report| report.level).max() else { return Ok(()) };
    local.settings.levels.check(level).map_err(|unsupported| format!("this node is left out: {unsupported}"))
}

pub(crate) struct Surveyor {
    local: Arc<Local>,
    peers: BTreeMap<String, PeerClient>,
}

impl Surveyor {
    pub fn new(local: Arc<Local>) -> Self {
        Self { local, peers: BTreeMap::new() }
    }

    pub async fn ask(&mut self, addresses: BTreeSet<String>) -> Survey {
        self.peers.retain(|address, _| addresses.contains(address));
        for address in addresses {
            self.peers.entry(address.clone()).or_insert_with(|| PeerClient::new(self.local.clone(), address));
        }
        let patience = self.local.lease();
        let request = &PeerRequest::Report { is_from_member: self.local.cluster().is_some() };
        let asked = self.peers.iter_mut().map(|(address, peer)| async move {
            let report = timeout(patience, peer.call(request)).await;
            let report = report.map_err(|_| "it does not answer in time".to_owned());
            (address.clone(), report.and_then(|report| report.map_err(|error| error.to_string())))
        });
        Survey(join_all(asked).await.into_iter().collect())
    }

    /// Asks `addresses`, puts the answers in `latest`, and logs each change.
    pub async fn publish(&mut self, addresses: BTreeSet<String>, latest: &watch::Sender<Survey>) {
        let (new, local) = (self.ask(addresses).await, &self.local);
        let old = latest.send_replace(new.clone());
        if let (Ok(()), Err(cause)) = (check_own_level(local, &old), check_own_level(local, &new)) {
            tracing::error!("{cause}");
        }
        let trouble = |report: &Result<NodeReport, String>| match report {
            Ok(report) => obstacle(local, report),
            Err(cause) => Some(cause.clone()),
        };
        for (address, report) in &new.0 {
            match (old.0.get(address).and_then(trouble), trouble(report)) {
                (was, Some(now)) if was.as_ref() != Some(&now) => tracing::warn!("the node at {address} is out: {now}"),
                (Some(_), None) => tracing::info!("the node at {address} is back"),
                _ => {}
            }
        }
    }
}
