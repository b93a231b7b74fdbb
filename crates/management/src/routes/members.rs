//! The nodes that a request can see: the one that was asked, and every member of its cluster.

use crate::http::{Error, Requester, Result};
use leveret_api::NodeListener;
use leveret_cluster::{Cluster, Member, NodeId};
use leveret_server::Vitals;
use std::collections::BTreeSet;
use std::net::SocketAddr;

pub struct KnownNode {
    /// `None` for a single node.
    pub id: Option<NodeId>,
    /// The node's address, if it has been out for as long as this process has run.
    pub name: String,
    /// An error says why the node is out.
    pub vitals: std::result::Result<Vitals, String>,
}

/// The node that the client is connected to. It is another one if that has forwarded the request.
pub fn asked(requester: &Requester) -> Vitals {
    requester.via.as_ref().map_or_else(|| Vitals::of(&requester.app.node), |via| (*via.vitals).clone())
}

pub fn asked_id(requester: &Requester) -> Option<NodeId> {
    requester.via.as_ref().map(|via| via.node).or(requester.app.node.cluster.get().map(Cluster::id))
}

pub fn describe(requester: &Requester, member: &Member) -> KnownNode {
    let vitals = match Some(member.id) == asked_id(requester) {
        true => Ok(asked(requester)),
        false => member.vitals.clone().and_then(|text| serde_json::from_str(&text).map_err(|it| it.to_string())),
    };
    let name = vitals.as_ref().ok().map(|it| it.name.clone()).or_else(|| requester.app.node.names.at(&member.address));
    KnownNode { id: Some(member.id), name: name.unwrap_or_else(|| member.address.clone()), vitals }
}

/// One node for each address, starting with the one that was asked.
pub fn all(requester: &Requester) -> Vec<KnownNode> {
    let (id, asked) = (asked_id(requester), asked(requester));
    let mut members = requester.app.node.cluster.get().map_or(Vec::new(), |cluster| cluster.status().members);
    // A node that has lost its disk shares its address, for a while, with the member that it was.
    members.sort_by_key(|member| (Some(member.id) != id, member.vitals.is_err()));
    let mut addresses = BTreeSet::new();
    members.retain(|member| addresses.insert(member.address.clone()) && Some(member.id) != id);
    let first = KnownNode { id, name: asked.name.clone(), vitals: Ok(asked) };
    [first].into_iter().chain(members.iter().map(|member| describe(requester, member))).collect()
}

pub fn named(requester: &Requester, name: &str) -> Result<KnownNode> {
    all(requester).into_iter().find(|node| node.name == name).ok_or_else(Error::not_found)
}

pub fn listeners(node: &Vitals) -> Vec<NodeListener> {
    let render = |(protocol, address): &(String, SocketAddr)| NodeListener {
        node: node.name.clone(),
        protocol: protocol.clone(),
        ip_address: address.ip(),
        port: address.port(),
        tls: protocol.ends_with("ssl") || protocol.starts_with("https"),
    };
    node.listeners.iter().map(render).collect()
}
