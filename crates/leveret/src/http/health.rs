//! Health checks. Each answers 200 with `"status": "ok"`, or 503 with `"status": "failed"` and a reason.

use super::extract::Path;
use super::openapi::Aliases;
use super::view::extend;
use super::{App, DETAILS_PER_TURN, Error, Reply, Routes, Session, messages};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use leveret_engine::Engine;
use leveret_engine::admin::{AckMode, QueueRequest};
use leveret_wire::{Properties, Table};
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use utoipa_axum::routes;

const ALIVENESS_QUEUE: &str = "aliveness-test";

pub fn routes() -> Routes {
    let alarm_checks = ["/api/health/checks/local-alarms", "/api/healthchecks/node", "/api/healthchecks/node/{node}"];
    let service_checks = [
        "/api/health/checks/metadata-store/initialized",
        "/api/health/checks/metadata-store/initialized/with-data",
        "/api/health/checks/node-is-quorum-critical",
        "/api/health/checks/quorum-queues-without-elected-leaders/all-vhosts",
        "/api/health/checks/quorum-queues-without-elected-leaders/all-vhosts/pattern/{pattern}",
        "/api/health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}",
        "/api/health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}/pattern/{pattern}",
    ];
    Routes::new()
        .routes(routes!(health))
        .routes_also(routes!(alarms), &alarm_checks)
        .routes_also(routes!(in_service), &service_checks)
        .routes_also(routes!(connection_limit), &["/api/health/checks/ready-to-serve-clients"])
        .routes(routes!(virtual_hosts))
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

/// Passes if no alarm blocks publishers
#[utoipa::path(get, path = "/api/health/checks/alarms")]
async fn alarms(session: Session, Path(asked): Path<OfNode>) -> Reply {
    let node = &session.app.node;
    if asked.node.is_some_and(|name| name != node.name) {
        return Err(Error::not_found());
    }
    let alarm = session.app.ask(|engine| engine.alarm().map(String::from)).await?;
    let raised =
        [("disk", &node.free_disk), ("memory", &node.memory)].into_iter().filter(|it| it.1.is_alarmed.load(Relaxed));
    let alarms: Vec<_> = raised.map(|(resource, _)| json!({"node": node.name, "resource": resource})).collect();
    let details = if alarm.is_some() { json!({"alarms": alarms}) } else { json!({}) };
    Ok(verdict(alarm, details))
}

/// Passes if the broker runs and is not stopping. A single node then has its metadata, and leads every queue
#[utoipa::path(get, path = "/api/health/checks/is-in-service")]
async fn in_service(session: Session) -> Reply {
    let is_stopping = session.app.ask(|engine| engine.is_stopping()).await?;
    Ok(verdict(is_stopping.then_some("the broker is stopping"), json!({})))
}

/// Passes if the broker is in service, and may open a file for another connection
#[utoipa::path(get, path = "/api/health/checks/below-node-connection-limit")]
async fn connection_limit(session: Session) -> Reply {
    match std::fs::File::open("/dev/null") {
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

/// Passes if the broker listens on a port
#[utoipa::path(get, path = "/api/health/checks/port-listener/{port}")]
async fn port_listener(session: Session, Path(port): Path<String>) -> Reply {
    let port: u16 = port.parse().map_err(|_| Error::bad_request("Invalid port"))?;
    let ports: BTreeSet<_> = session.app.node.listeners.iter().map(|listener| listener.address.port()).collect();
    if ports.contains(&port) {
        return Ok(verdict(None::<&str>, json!({"port": port})));
    }
    Ok(verdict(Some("No active listener"), json!({"missing": port, "ports": ports})))
}

/// Passes if the broker listens for each of some protocols, which have commas between them
#[utoipa::path(get, path = "/api/health/checks/protocol-listener/{protocols}")]
async fn protocol_listener(session: Session, Path(wanted): Path<String>) -> Reply {
    let protocols: BTreeSet<_> = session.app.node.listeners.iter().map(|listener| listener.protocol).collect();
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
