//! Nodes, in the shape that RabbitMQ's API has for them.

use super::members::KnownNode;
use super::{exchanges, members};
use crate::http::{
    ListQuery, Listing, Operation, Path, Reply, Requester, Result, Tag, Unrendered, View, ViewQuery, document, extend,
};
use crate::stats::Sampled;
use leveret_api::NodeName;
use leveret_cluster::Cluster;
use leveret_server::Vitals;
use leveret_server::system::open_files;
use leveret_session::COMPATIBLE_VERSION;
use serde_json::{Value as Json, json};
use std::net::SocketAddr;

/// The parts of RabbitMQ's memory, of which Leveret has none. rabbitmqadmin needs each to be there.
const ERLANG_MEMORY: &str = "connection_readers connection_writers connection_channels connection_other queue_procs \
    quorum_queue_procs quorum_queue_dlx_procs stream_queue_procs stream_queue_replica_reader_procs \
    stream_queue_coordinator_procs plugins metadata_store other_proc metrics mgmt_db mnesia quorum_ets \
    metadata_store_ets other_ets binary msg_index code atom allocated_unused reserved_unallocated";

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/nodes", list_nodes)
            .summary("List the nodes, whether they run or not")
            .query::<ListQuery>()
            .query::<ViewQuery>(),
        Operation::get("/api/nodes/{name}", show_node).summary("Show a node").query::<ViewQuery>(),
        Operation::get("/api/nodes/{name}/memory", memory)
            .summary("Show a node's resident memory, in the shape of RabbitMQ's breakdown"),
        Operation::get("/api/node-name", node_name)
            .summary("Show the name of the node that is asked, to any user")
            .answers::<NodeName>(),
    ]
}

/// RabbitMQ's word for the ports that serve the API.
pub fn contexts(node: &Vitals) -> Json {
    let render = |(_, address): &(String, SocketAddr)| {
        let port = address.port().to_string();
        json!({"node": node.name, "description": "Leveret Management", "path": "/", "ip": address.ip(), "port": port})
    };
    node.listeners.iter().filter(|(protocol, _)| matches!(protocol.as_str(), "http" | "https")).map(render).collect()
}

async fn describe(requester: &Requester, view: &View, KnownNode { id, name, vitals }: KnownNode) -> Result<Json> {
    let node = match vitals {
        Ok(vitals) => vitals,
        Err(trouble) => return Ok(json!({"name": name, "type": "disc", "running": false, "trouble": trouble})),
    };
    let mechanisms = requester.app.ask(|engine| engine.sessions.config.mechanisms.clone()).await?;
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
        "exchange_types": exchanges::types(),
        "auth_mechanisms": mechanisms.iter().map(|it| json!({"name": it.name(), "enabled": true})).collect::<Json>(),
        "contexts": contexts(&node),
    });
    let own = &*requester.app.node;
    // Only the node that runs the engine has connections, and a history of its counts.
    if id == own.cluster.get().map(Cluster::id) {
        let all = requester.app.overview().await?;
        extend(&mut json, json!({"fd_used": open_files(), "sockets_used": all.totals.connections}));
        extend(&mut json, view.stats(&[Sampled::Broker], own));
        extend(&mut json, view.stats(&[Sampled::Broker], &all.churn));
    } else if view.has_stats {
        extend(&mut json, json!({"mem_used": node.memory.bytes, "disk_free": node.free_disk.bytes}));
    }
    Ok(json)
}

async fn list_nodes(requester: Requester, view: View, listing: Listing) -> Reply {
    requester.require(Tag::Monitoring)?;
    let mut described = Vec::new();
    for node in members::all(&requester) {
        described.push(describe(&requester, &view, node).await?);
    }
    listing.of(described.into_iter().map(|node| Unrendered::new(node, Json::clone)).collect()).await
}

async fn show_node(requester: Requester, Path(name): Path<String>, view: View) -> Reply {
    requester.require(Tag::Monitoring)?;
    let node = members::named(&requester, &name)?;
    Ok(view.show(describe(&requester, &view, node).await?))
}

async fn memory(requester: Requester, Path(name): Path<String>) -> Reply {
    requester.require(Tag::Monitoring)?;
    let Ok(node) = members::named(&requester, &name)?.vitals else {
        return Ok(document(json!({"memory": "not_available"})));
    };
    let (mut memory, bytes) = (Json::from_iter(ERLANG_MEMORY.split(' ').map(|part| (part, 0))), node.memory.bytes);
    let total = json!({"rss": bytes, "allocated": 0, "erlang": 0});
    extend(&mut memory, json!({"other_system": bytes, "strategy": "rss", "total": total}));
    Ok(document(json!({"memory": memory})))
}

async fn node_name(requester: Requester) -> Reply {
    Ok(document(NodeName { node: members::asked(&requester).name }))
}
