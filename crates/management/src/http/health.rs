//! Health checks. Each answers 200 with `"status": "ok"`, or 503 with `"status": "failed"` and a reason.

use super::extract::Path;
use super::openapi::Aliases;
use super::view::extend;
use super::{App, DETAILS_PER_TURN, Error, Reply, Routes, Session, messages};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use leveret_engine::Engine;
use leveret_engine::admin::{AckMode, QueueRequest};
use leveret_server::Period;
use leveret_server::Vitals;
use leveret_wire::{Properties, Table};
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeSet;
use utoipa_axum::routes;

const ALIVENESS_QUEUE: &str = "aliveness-test";
const DAY_SECONDS: u64 = 24 * 3600;

pub fn routes() -> Routes {
    let node_checks = ["/api/healthchecks/node", "/api/healthchecks/node/{node}"];
    let service_checks = [
        "/api/health/checks/metadata-store/initialized",
        "/api/health/checks/metadata-store/initialized/with-data",
        "/api/health/checks/quorum-queues-without-elected-leaders/all-vhosts",
        "/api/health/checks/quorum-queues-without-elected-leaders/all-vhosts/pattern/{pattern}",
        "/api/health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}",
        "/api/health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}/pattern/{pattern}",
    ];
    Routes::new()
        .routes(routes!(health))
        .routes(routes!(alarms))
        .routes_also(routes!(local_alarms), &node_checks)
        .routes(routes!(quorum_critical))
        .routes(routes!(cluster_size))
        .routes_also(routes!(in_service), &service_checks)
        .routes_also(routes!(connection_limit), &["/api/health/checks/ready-to-serve-clients"])
        .routes(routes!(virtual_hosts))
        .routes(routes!(certificate_expiration))
        .routes(routes!(port_listener))
        .routes(routes!(protocol_listener))
        .routes(routes!(aliveness))
}

fn verdict(trouble: Option<impl Into<String>>, mut details: serde_json::Value) -> Response {
    let (status, summary) = match trouble {
        None => (StatusCode::OK, json!({"status": "ok"})),
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, json!({"status": "failed", "reason": reason.into()})),
    };
    extend(&mut details, summary);
    (status, Json(details)).into_response()
}

/// Passes if the broker answers and takes publishes. Needs no login
#[utoipa::path(get, path = "/health", security(()))]
async fn health(State(app): State<App>) -> Response {
    let alarm = app.ask(|engine| engine.alarm().map(String::from)).await;
    verdict(alarm.unwrap_or_else(|error| Some(error.cause().into())), json!({}))
}

#[derive(Deserialize)]
struct OfNode {
    node: Option<String>,
}

fn list_alarms(node: &Vitals) -> Vec<serde_json::Value> {
    node.alarms().into_iter().map(|resource| json!({"node": node.name, "resource": resource})).collect()
}

/// Passes if no node has an alarm
#[utoipa::path(get, path = "/api/health/checks/alarms")]
async fn alarms(session: Session) -> Reply {
    let blockage = session.app.ask(|engine| engine.alarm().map(String::from)).await?;
    let nodes = session.nodes().into_iter().filter_map(|node| node.vitals.ok());
    let alarms: Vec<_> = nodes.flat_map(|node| list_alarms(&node)).collect();
    Ok(match blockage {
        Some(reason) => verdict(Some(reason), json!({"alarms": alarms})),
        None if alarms.is_empty() => verdict(None::<&str>, json!({})),
        // As when a follower is low on memory.
        None => verdict(Some("a node has an alarm"), json!({"alarms": alarms, "blocks_publishers": false})),
    })
}

/// Passes if the node that is asked, or the one that is named, runs and has no alarm
#[utoipa::path(get, path = "/api/health/checks/local-alarms")]
async fn local_alarms(session: Session, Path(OfNode { node: name }): Path<OfNode>) -> Reply {
    let vitals = match name {
        Some(name) => session.node_named(&name)?.vitals,
        None => Ok(session.asked()),
    };
    Ok(match vitals {
        Err(trouble) => verdict(Some(format!("the node is out: {trouble}")), json!({})),
        Ok(node) if node.alarms().is_empty() => verdict(None::<&str>, json!({})),
        Ok(node) => {
            verdict(Some(format!("low on {}", node.alarms().join(" & "))), json!({"alarms": list_alarms(&node)}))
        }
    })
}

/// Passes if a majority would remain without the node that is asked, or if there is no other node
#[utoipa::path(get, path = "/api/health/checks/node-is-quorum-critical")]
async fn quorum_critical(session: Session) -> Reply {
    let members = session.app.node.cluster.get().map_or(Vec::new(), |cluster| cluster.status().members);
    let voters: Vec<_> = members.iter().filter(|member| member.is_voter).collect();
    let remaining = voters.iter().filter(|it| it.vitals.is_ok() && Some(it.id) != session.asked_id()).count();
    if members.len() <= 1 || 2 * remaining > voters.len() {
        return in_service(session).await;
    }
    let reason = format!("without this node {remaining} of {} voters would be up, which is no majority", voters.len());
    Ok(verdict(Some(reason), json!({})))
}

/// Passes if every member of the cluster runs. As in RabbitMQ it needs no login, since it serves as a start-up probe
#[utoipa::path(get, path = "/api/health/checks/reached-target-cluster-size", security(()))]
async fn cluster_size(State(app): State<App>) -> Response {
    let members = app.node.cluster.get().map_or(Vec::new(), |cluster| cluster.status().members);
    // A node that has lost its disk shares its address, for a while, with the member that it was.
    let target = BTreeSet::from_iter(members.iter().map(|member| &member.address)).len();
    let online = BTreeSet::from_iter(members.iter().filter(|it| it.vitals.is_ok()).map(|it| &it.address)).len();
    if online == target {
        return verdict(None::<&str>, json!({}));
    }
    let reason = format!("target cluster size not reached: {online} of {target} nodes are online");
    verdict(Some(reason), json!({"online": online, "target": target}))
}

/// Passes if the node is not stopping, and has a leader. Metadata and every queue are then available
#[utoipa::path(get, path = "/api/health/checks/is-in-service")]
async fn in_service(session: Session) -> Reply {
    let is_stopping = session.app.ask(|engine| engine.is_stopping()).await?;
    Ok(verdict(is_stopping.then(|| session.app.no_engine().cause().to_owned()), json!({})))
}

/// Passes if the broker is in service, and may open a file for another connection
#[utoipa::path(get, path = "/api/health/checks/below-node-connection-limit")]
async fn connection_limit(session: Session) -> Reply {
    match socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None) {
        Ok(_) => in_service(session).await,
        Err(error) => Ok(verdict(Some(format!("no connection can be accepted: {error}")), json!({}))),
    }
}

/// Passes if the store can read every queue of every virtual host
#[utoipa::path(get, path = "/api/health/checks/virtual-hosts")]
async fn virtual_hosts(session: Session) -> Reply {
    let app = &session.app;
    let keys: Vec<_> = app.ask(|engine| engine.vhosts().flat_map(|it| engine.queue_keys(&it.name)).collect()).await?;
    let mut damaged = BTreeSet::new();
    for keys in keys.chunks(DETAILS_PER_TURN) {
        let queues = app.load(keys, Engine::queue_info).await?;
        damaged.extend(queues.into_iter().filter(|queue| queue.damage.is_some()).map(|queue| queue.vhost));
    }
    if damaged.is_empty() {
        return Ok(verdict(None::<&str>, json!({})));
    }
    let visible = session.vhosts(super::Tag::Monitoring).await?;
    Ok(verdict(Some("Some virtual hosts have damaged queues"), json!({"virtual-hosts": &damaged & &visible})))
}

/// Passes if every certificate of the node that is asked is valid, and stays so for some days, weeks, months or years
#[utoipa::path(get, path = "/api/health/checks/certificate-expiration/{within}/{unit}")]
async fn certificate_expiration(session: Session, Path((within, unit)): Path<(String, String)>) -> Reply {
    let within: u32 = within.parse().map_err(|_| Error::bad_request("Invalid expiration value."))?;
    let unit_seconds = match unit.to_lowercase().as_str() {
        "days" => DAY_SECONDS,
        "weeks" => 7 * DAY_SECONDS,
        "months" => 365 * DAY_SECONDS / 12,
        "years" => 365 * DAY_SECONDS,
        _ => return Err(Error::bad_request("Time unit not recognised. Supported units: days, weeks, months, years.")),
    };
    let (node, now) = (session.asked(), Timestamp::now().as_second().unsigned_abs());
    let falls_short = |period: &Period| period.from > now || period.until < now + u64::from(within) * unit_seconds;
    let date = |seconds: u64| Timestamp::from_second(seconds as i64).unwrap_or(Timestamp::MAX).strftime("%F %T");
    let describe = |period: Period| match period.from > now {
        true => format!("not valid before {}", date(period.from)),
        false => date(period.until).to_string(),
    };
    let mut expired = Vec::new();
    for (protocol, address, dates) in &node.certificates {
        let [own, trusted] = [dates.chain, dates.authorities].map(|it| it.filter(falls_short).map(describe));
        if own.is_some() || trusted.is_some() {
            expired.push(json!({
                "node": node.name, "protocol": protocol, "interface": address.ip(), "port": address.port(),
                "certfile_expires_on": own.as_slice(), "cacertfile_expires_on": trusted.as_slice(),
            }));
        }
    }
    Ok(match expired.is_empty() {
        true => verdict(None::<&str>, json!({})),
        false => verdict(Some("Certificates expiring"), json!({"expired": expired})),
    })
}

/// Passes if the node that is asked listens on a port
#[utoipa::path(get, path = "/api/health/checks/port-listener/{port}")]
async fn port_listener(session: Session, Path(port): Path<String>) -> Reply {
    let port: u16 = port.parse().map_err(|_| Error::bad_request("Invalid port"))?;
    let ports: BTreeSet<_> = session.asked().listeners.iter().map(|(_, address)| address.port()).collect();
    if ports.contains(&port) {
        return Ok(verdict(None::<&str>, json!({"port": port})));
    }
    Ok(verdict(Some("No active listener"), json!({"missing": port, "ports": ports})))
}

/// Passes if the node that is asked listens for each of some protocols, which have commas between them
#[utoipa::path(get, path = "/api/health/checks/protocol-listener/{protocols}")]
async fn protocol_listener(session: Session, Path(wanted): Path<String>) -> Reply {
    let listeners = session.asked().listeners;
    let protocols: BTreeSet<_> = listeners.iter().map(|(protocol, _)| protocol.as_str()).collect();
    let wanted = wanted.to_lowercase();
    let missing: Vec<_> = wanted.split(',').map(protocol_name).filter(|name| !protocols.contains(name)).collect();
    if missing.is_empty() {
        return Ok(verdict(None::<&str>, json!({"protocols": protocols})));
    }
    Ok(verdict(Some("No active listener"), json!({"missing": missing, "protocols": protocols})))
}

fn protocol_name(alias: &str) -> &str {
    match alias {
        "amqp091" | "amqp0.9.1" | "amqp0-9-1" | "amqp0_9_1" => "amqp",
        "amqps" => "amqp/ssl",
        "http_api" | "management" | "management_ui" | "ui" => "http",
        "prometheus" => "http/prometheus",
        other => other,
    }
}

/// Passes if a message can be published to the queue `aliveness-test`, and taken from it
#[utoipa::path(get, path = "/api/aliveness-test/{vhost}")]
async fn aliveness(session: Session, Path(vhost): Path<String>) -> Reply {
    session.enter(&vhost).await?;
    let (caller, place) = (session.caller.clone(), vhost.clone());
    let declared = session.app.ask(move |engine| {
        if engine.queue_key(&place, ALIVENESS_QUEUE).is_none() {
            let (name, arguments) = (ALIVENESS_QUEUE, Table::default());
            // Durable, since the virtual host's default type may be quorum.
            let queue = QueueRequest { name, durable: true, exclusive: false, auto_delete: false, arguments };
            engine.put_queue(&caller, &place, queue)?;
        }
        Ok(())
    });
    let (route, properties) = ((String::new(), ALIVENESS_QUEUE.into()), Properties::default().encode());
    let published = match declared.await? {
        Ok(()) => messages::send(&session, vhost.clone(), route, properties, b"test_message".into()).await?,
        Err(refusal) => Err(refusal),
    };
    match published.map_err(Error::from) {
        Err(error) if error.status == StatusCode::UNAUTHORIZED => Err(error),
        Err(error) => Ok(verdict(Some(error.cause()), json!({}))),
        Ok(_) => {
            let fetched = messages::fetch(&session, vhost, ALIVENESS_QUEUE.into(), 1, AckMode::Acknowledge).await?;
            Ok(verdict(fetched.is_empty().then_some("the test message did not come back"), json!({})))
        }
    }
}
