//! The nodes: the one that was asked, and every member of its cluster.

use super::extract::Path;
use super::history::Subject;
use super::listing::{ListQuery, Listing};
use super::overview::exchange_types;
use super::view::{View, ViewQuery, extend};
use super::{Error, Reply, Result, Routes, Session, Tag, document};
use leveret_cluster::{Cluster, Member, NodeId};
use leveret_engine::COMPATIBLE_VERSION;
use leveret_server::Vitals;
use leveret_server::system::open_files;
use serde_json::{Value as Json, json};
use std::collections::BTreeSet;
use std::net::SocketAddr;
use utoipa_axum::routes;

/// The parts of RabbitMQ's memory, of which Leveret has none. rabbitmqadmin needs each to be there.
const ERLANG_MEMORY: &str = "connection_readers connection_writers connection_channels connection_other queue_procs \
    quorum_queue_procs quorum_queue_dlx_procs stream_queue_procs stream_queue_replica_reader_procs \
    stream_queue_coordinator_procs plugins metadata_store other_proc metrics mgmt_db mnesia quorum_ets \
    metadata_store_ets other_ets binary msg_index code atom allocated_unused reserved_unallocated";

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_nodes))
        .routes(routes!(show_node))
        .routes(routes!(memory))
        .routes(routes!(node_name))
}

pub struct Known {
    /// `None` for a single node.
    id: Option<NodeId>,
    /// Its address, if it has been out for as long as this process has run.
    pub name: String,
    /// Or why it is out.
    pub vitals: std::result::Result<Vitals, String>,
}

impl Session {
    /// The node that the client is connected to, which need not be this one.
    pub fn asked(&self) -> Vitals {
        self.via.as_ref().map_or_else(|| Vitals::of(&self.app.node), |via| (*via.vitals).clone())
    }

    pub fn asked_id(&self) -> Option<NodeId> {
        self.via.as_ref().map(|via| via.node).or(self.app.node.cluster.get().map(Cluster::id))
    }

    pub fn recognise(&self, member: &Member) -> Known {
        let vitals = match Some(member.id) == self.asked_id() {
            true => Ok(self.asked()),
            false => member.vitals.clone().and_then(|text| serde_json::from_str(&text).map_err(|it| it.to_string())),
        };
        let name = vitals.as_ref().ok().map(|it| it.name.clone()).or_else(|| self.app.node.names.at(&member.address));
        Known { id: Some(member.id), name: name.unwrap_or_else(|| member.address.clone()), vitals }
    }

    /// One for each address, and first the one that was asked.
    pub fn nodes(&self) -> Vec<Known> {
        let (id, asked) = (self.asked_id(), self.asked());
        let mut members = self.app.node.cluster.get().map_or(Vec::new(), |cluster| cluster.status().members);
        // A node that has lost its disk shares its address, for a while, with the member that it was.
        members.sort_by_key(|member| (Some(member.id) != id, member.vitals.is_err()));
        let mut addresses = BTreeSet::new();
        members.retain(|member| addresses.insert(member.address.clone()) && Some(member.id) != id);
        let first = Known { id, name: asked.name.clone(), vitals: Ok(asked) };
        [first].into_iter().chain(members.iter().map(|member| self.recognise(member))).collect()
    }

    pub fn node_named(&self, name: &str) -> Result<Known> {
        self.nodes().into_iter().find(|node| node.name == name).ok_or_else(Error::not_found)
    }
}

pub fn listeners(node: &Vitals) -> Json {
    let render = |(protocol, address): &(String, SocketAddr)| {
        json!({
            "node": node.name,
            "protocol": protocol,
            "ip_address": address.ip(),
            "port": address.port(),
            "tls": protocol.ends_with("ssl") || protocol.starts_with("https"),
        })
    };
    node.listeners.iter().map(render).collect()
}

pub fn contexts(node: &Vitals) -> Json {
    let render = |(_, address): &(String, SocketAddr)| {
        let port = address.port().to_string();
        json!({"node": node.name, "description": "Leveret Management", "path": "/", "ip": address.ip(), "port": port})
    };
    node.listeners.iter().filter(|(protocol, _)| matches!(protocol.as_str(), "http" | "https")).map(render).collect()
}

async fn describe(session: &Session, view: &View, Known { id, name, vitals }: Known) -> Result<Json> {
    let node = match vitals {
        Ok(vitals) => vitals,
        Err(trouble) => return Ok(json!({"name": name, "type": "disc", "running": false, "trouble": trouble})),
    };
    let mechanisms = session.app.ask(|engine| engine.config().mechanisms.clone()).await?;
    let mut json = json!({
        "name": name,
        "type": "disc",
        "running": true,
        "being_drained": false,
        "partitions": [],
        "cluster_links": [],
        "os_pid": node.pid.to_string(),
        "uptime": node.uptime_ms,
        "processors": node.processors,
        "rabbitmq_version": COMPATIBLE_VERSION,
        "leveret_version": node.version,
        "rates_mode": "basic",
        // rabbitmqadmin cannot do without these two, which count Erlang's processes.
        "run_queue": 0,
        "proc_total": 0,
        "mem_limit": node.memory.limit_bytes,
        "mem_alarm": node.memory.is_alarmed,
        "mem_calculation_strategy": "rss",
        "disk_free_limit": node.free_disk.limit_bytes,
        "disk_free_alarm": node.free_disk.is_alarmed,
        "fd_total": node.open_files_max,
        "fd_used": node.open_files,
        "sockets_used": 0,
        "db_dir": node.data_dir,
        "config_files": node.config_file.as_slice(),
        "log_files": [],
        "enabled_plugins": [],
        "applications": [],
        "exchange_types": exchange_types(),
        "auth_mechanisms": mechanisms.iter().map(|it| json!({"name": it.name(), "enabled": true})).collect::<Json>(),
        "contexts": contexts(&node),
    });
    let own = &*session.app.node;
    // Connections count where the engine runs, and only that node's past is sampled.
    if id == own.cluster.get().map(Cluster::id) {
        let all = session.app.ask(|engine| engine.overview()).await?;
        extend(&mut json, json!({"fd_used": open_files(), "sockets_used": all.totals.connections}));
        extend(&mut json, view.stats(&[Subject::Broker], own));
        extend(&mut json, view.stats(&[Subject::Broker], &all.churn));
    } else if view.has_stats {
        extend(&mut json, json!({"mem_used": node.memory.bytes, "disk_free": node.free_disk.bytes}));
    }
    Ok(json)
}

/// List the nodes, whether they run or not
#[utoipa::path(get, path = "/api/nodes", params(ListQuery, ViewQuery))]
async fn list_nodes(session: Session, view: View, listing: Listing) -> Reply {
    session.require(Tag::Monitoring)?;
    let mut described = Vec::new();
    for node in session.nodes() {
        described.push(describe(&session, &view, node).await?);
    }
    listing.of(described).await
}

/// Show a node
#[utoipa::path(get, path = "/api/nodes/{name}", params(ViewQuery))]
async fn show_node(session: Session, Path(name): Path<String>, view: View) -> Reply {
    session.require(Tag::Monitoring)?;
    let node = session.node_named(&name)?;
    Ok(view.show(describe(&session, &view, node).await?))
}

/// Show a node's resident memory, in the shape of RabbitMQ's breakdown
#[utoipa::path(get, path = "/api/nodes/{name}/memory")]
async fn memory(session: Session, Path(name): Path<String>) -> Reply {
    session.require(Tag::Monitoring)?;
    let Ok(node) = session.node_named(&name)?.vitals else { return Ok(document(json!({"memory": "not_available"}))) };
    let (mut memory, bytes) = (Json::from_iter(ERLANG_MEMORY.split(' ').map(|part| (part, 0))), node.memory.bytes);
    let total = json!({"rss": bytes, "allocated": 0, "erlang": 0});
    extend(&mut memory, json!({"other_system": bytes, "strategy": "rss", "total": total}));
    Ok(document(json!({"memory": memory})))
}

/// Show the name of the node that is asked, to any user
#[utoipa::path(get, path = "/api/node-name")]
async fn node_name(session: Session) -> Reply {
    Ok(document(json!({"node": session.asked().name})))
}
