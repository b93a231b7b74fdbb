//! The broker as a whole, and its one node.

use super::extract::Path;
use super::history::Subject;
use super::listing::{ListQuery, Listing};
use super::openapi::Aliases;
use super::view::{View, ViewQuery, extend};
use super::{Error, Reply, Result, Routes, Session, Tag, document, queues};
use crate::node::{Listener, Node};
use leveret_engine::COMPATIBLE_VERSION;
use leveret_engine::admin::{EXCHANGE_KINDS, Totals};
use serde_json::{Value as Json, json};
use std::sync::atomic::Ordering::Relaxed;
use utoipa_axum::routes;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn routes() -> Routes {
    let absent = ["/api/deprecated-features", "/api/deprecated-features/used", "/api/extensions"];
    Routes::new()
        .routes(routes!(overview))
        .routes(routes!(version))
        .routes(routes!(list_nodes))
        .routes(routes!(show_node))
        .routes_also(routes!(list_nothing), &absent)
}

fn exchange_types() -> Json {
    let describe = |kind| json!({"name": kind, "description": format!("{kind} exchange"), "enabled": true});
    EXCHANGE_KINDS.iter().map(describe).collect()
}

fn listeners(node: &Node) -> Json {
    let render = |Listener { protocol, address, .. }: &Listener| {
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

fn contexts(node: &Node) -> Json {
    let render = |Listener { address, .. }: &Listener| {
        let port = address.port().to_string();
        json!({"node": node.name, "description": "Leveret Management", "path": "/", "ip": address.ip(), "port": port})
    };
    node.listeners.iter().filter(|listener| matches!(listener.protocol, "http" | "https")).map(render).collect()
}

/// Show versions, and totals over the virtual hosts that the user may see
#[utoipa::path(get, path = "/api/overview", params(ViewQuery))]
async fn overview(session: Session, view: View) -> Reply {
    let (all, cluster_name, queue_kind) = session
        .app
        .ask(|engine| (engine.overview(), engine.cluster_name().to_owned(), engine.config().default_queue_kind))
        .await?;
    let mut overview = json!({
        "product_name": "Leveret",
        "product_version": VERSION,
        "rabbitmq_version": COMPATIBLE_VERSION,
        "management_version": COMPATIBLE_VERSION,
        "cluster_name": cluster_name,
        "rates_mode": "basic",
        "sample_retention_policies": {"global": [600, 3600, 28800, 86400], "basic": [600, 3600], "detailed": [600]},
        "exchange_types": exchange_types(),
        "default_queue_type": queue_kind,
        "disable_stats": !view.has_stats,
        "enable_queue_totals": view.has_queue_totals,
        "is_op_policy_updating_enabled": true,
    });
    let (mut totals, mut subjects) = (Totals::default(), Vec::new());
    if session.has(Tag::Monitoring) {
        let node = &session.app.node;
        extend(&mut overview, json!({"node": node.name, "listeners": listeners(node), "contexts": contexts(node)}));
        overview["books"] = queues::books(&all.books);
        (totals, subjects) = (all.totals, vec![Subject::Broker]);
    } else {
        let visible = session.vhosts(Tag::Monitoring).await?;
        for (name, part) in all.vhosts.into_iter().filter(|(name, _)| visible.contains(name)) {
            totals.add(&part);
            subjects.push(Subject::Vhost(name));
        }
    }
    let Totals { connections, channels, consumers, exchanges, queues, .. } = totals;
    overview["object_totals"] = json!({
        "connections": connections, "channels": channels, "consumers": consumers, "exchanges": exchanges, "queues": queues,
    });
    if view.has_stats {
        overview["queue_totals"] = view.stats(&subjects, &totals.depth);
        extend(&mut overview, json!({"messages_delayed": totals.delayed, "messages_lost": totals.lost}));
        overview["message_stats"] = view.stats(&subjects, &totals.traffic);
        overview["churn_rates"] = view.stats(&[Subject::Broker], &all.churn);
    }
    Ok(view.show(overview))
}

/// Show the version of RabbitMQ whose behaviour Leveret follows
#[utoipa::path(get, path = "/api/version")]
async fn version(_: Session) -> Reply {
    Ok(document(COMPATIBLE_VERSION.into()))
}

async fn describe_node(session: &Session, view: &View) -> Result<Json> {
    session.require(Tag::Monitoring)?;
    let (all, mechanisms) = session.app.ask(|engine| (engine.overview(), engine.config().mechanisms.clone())).await?;
    let mechanisms: Json = mechanisms.iter().map(|it| json!({"name": it.name(), "enabled": true})).collect();
    let node = &*session.app.node;
    let mut json = json!({
        "name": node.name,
        "type": "disc",
        "running": true,
        "being_drained": false,
        "partitions": [],
        "cluster_links": [],
        "os_pid": std::process::id().to_string(),
        "uptime": node.started.elapsed().as_millis() as u64,
        "processors": std::thread::available_parallelism().map(usize::from).ok(),
        "rabbitmq_version": COMPATIBLE_VERSION,
        "leveret_version": VERSION,
        "rates_mode": "basic",
        "mem_limit": node.memory.limit_bytes.load(Relaxed),
        "mem_alarm": node.memory.is_alarmed.load(Relaxed),
        "mem_calculation_strategy": "rss",
        "disk_free_limit": node.free_disk.limit_bytes.load(Relaxed),
        "disk_free_alarm": node.free_disk.is_alarmed.load(Relaxed),
        "fd_total": rlimit::Resource::NOFILE.get_soft().ok(),
        "fd_used": std::fs::read_dir("/dev/fd").map(Iterator::count).ok(),
        "sockets_used": all.totals.connections,
        "db_dir": node.data_dir.to_string_lossy(),
        "config_files": node.config_file.iter().map(|path| path.to_string_lossy()).collect::<Json>(),
        "log_files": [],
        "enabled_plugins": [],
        "applications": [],
        "exchange_types": exchange_types(),
        "auth_mechanisms": mechanisms,
        "contexts": contexts(node),
    });
    extend(&mut json, view.stats(&[Subject::Broker], node));
    extend(&mut json, view.stats(&[Subject::Broker], &all.churn));
    Ok(json)
}

/// List nodes
#[utoipa::path(get, path = "/api/nodes", params(ListQuery, ViewQuery))]
async fn list_nodes(session: Session, view: View, listing: Listing) -> Reply {
    listing.of(vec![describe_node(&session, &view).await?]).await
}

/// Show a node
#[utoipa::path(get, path = "/api/nodes/{name}", params(ViewQuery))]
async fn show_node(session: Session, Path(name): Path<String>, view: View) -> Reply {
    let node = describe_node(&session, &view).await?;
    if name == view.node() { Ok(view.show(node)) } else { Err(Error::not_found()) }
}

/// An empty list: Leveret has no feature flags, deprecated features or extensions
#[utoipa::path(get, path = "/api/feature-flags")]
async fn list_nothing(_: Session) -> Reply {
    Ok(document(json!([])))
}
