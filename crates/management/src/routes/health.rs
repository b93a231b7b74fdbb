//! Health checks. Each answers 200 with `"status": "ok"`, or 503 with `"status": "failed"` and a reason.

use super::{members, messages};
use crate::http::{App, Error, OBJECTS_PER_TURN, Operation, Path, Reply, Requester, Tag, extend};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use leveret_broker::manage::topology;
use leveret_broker::{QueueRequest, Verdict, inspect};
use leveret_codec::{Properties, Table};
use leveret_server::{Period, Vitals};
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeSet;

const ALIVENESS_QUEUE: &str = "aliveness-test";
const DAY_SECONDS: u64 = 24 * 3600;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/health", health)
            .summary("Passes if the broker answers and takes publishes. Needs no login")
            .without_login(),
        Operation::get("/health/live", live)
            .summary("Passes if the node runs, whatever its alarms and its cluster. Needs no login")
            .without_login(),
        Operation::get("/health/ready", ready)
            .summary(
                "Passes if a client that connects to this node is served, also during an alarm, or if the node has just \
                 started and waits for its peers. Needs no login",
            )
            .without_login(),
        Operation::get("/api/health/checks/alarms", alarms).summary("Passes if no node has an alarm"),
        Operation::get("/api/health/checks/local-alarms", local_alarms)
            .also_at(&["/api/healthchecks/node", "/api/healthchecks/node/{node}"])
            .summary("Passes if the node that is asked, or the one that is named, runs and has no alarm"),
        Operation::get("/api/health/checks/node-is-quorum-critical", quorum_critical)
            .summary("Passes if a majority would remain without the node that is asked, or if there is no other node"),
        Operation::get("/api/health/checks/reached-target-cluster-size", cluster_size)
            .summary(
                "Passes if every member of the cluster runs. As in RabbitMQ it needs no login, since it serves as a \
                 start-up probe",
            )
            .without_login(),
        Operation::get("/api/health/checks/is-in-service", in_service)
            .also_at(&[
                "/api/health/checks/metadata-store/initialized",
                "/api/health/checks/metadata-store/initialized/with-data",
                "/api/health/checks/quorum-queues-without-elected-leaders/all-vhosts",
                "/api/health/checks/quorum-queues-without-elected-leaders/all-vhosts/pattern/{pattern}",
                "/api/health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}",
                "/api/health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}/pattern/{pattern}",
            ])
            .summary(
                "Passes if the node is not stopping, and has a leader. Metadata and every queue are then available",
            ),
        Operation::get("/api/health/checks/below-node-connection-limit", connection_limit)
            .also_at(&["/api/health/checks/ready-to-serve-clients"])
            .summary("Passes if the broker is in service, and may open a file for another connection"),
        Operation::get("/api/health/checks/virtual-hosts", virtual_hosts)
            .summary("Passes if the store can read every queue of every virtual host"),
        Operation::get("/api/health/checks/certificate-expiration/{within}/{unit}", certificate_expiration).summary(
            "Passes if every certificate of the node that is asked is valid, and stays so for some days, weeks, \
                 months or years",
        ),
        Operation::get("/api/health/checks/port-listener/{port}", port_listener)
            .summary("Passes if the node that is asked listens on a port"),
        Operation::get("/api/health/checks/protocol-listener/{protocols}", protocol_listener).summary(
            "Passes if the node that is asked listens for each of some protocols, which have commas between \
                 them",
        ),
        Operation::get("/api/aliveness-test/{vhost}", aliveness)
            .summary("Passes if a message can be published to the queue `aliveness-test`, and taken from it"),
    ]
}

fn passed(details: serde_json::Value) -> Response {
    verdict(None::<&str>, details)
}

/// A check fails if there is `trouble`. The reply also has the fields of `details`.
fn verdict(trouble: Option<impl Into<String>>, mut details: serde_json::Value) -> Response {
    let (status, summary) = match trouble {
        None => (StatusCode::OK, json!({"status": "ok"})),
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, json!({"status": "failed", "reason": reason.into()})),
    };
    extend(&mut details, summary);
    (status, Json(details)).into_response()
}

async fn health(State(app): State<App>) -> Response {
    let alarm = app.ask(|engine| engine.broker.alarm().map(|alarm| alarm.reason().to_owned())).await;
    verdict(app.node.disk_hang().or(alarm.unwrap_or_else(|error| Some(error.cause().into()))), json!({}))
}

async fn live(State(app): State<App>) -> Response {
    // An engine that is stuck never answers, and the probe times out. A node with no engine is alive all the same.
    if let Some(engine) = app.node.engine() {
        engine.call(|_| ()).await;
    }
    passed(json!({}))
}

async fn ready(State(app): State<App>) -> Response {
    let trouble = app.ask(|engine| engine.broker.is_stopping()).await.and_then(|is_stopping| match is_stopping {
        true => Err(app.no_engine()),
        false => Ok(()),
    });
    verdict(app.node.disk_hang().or(trouble.err().map(|error| error.cause().into())), json!({}))
}

#[derive(Deserialize)]
struct NodePath {
    node: Option<String>,
}

fn list_alarms(node: &Vitals) -> Vec<serde_json::Value> {
    node.alarms().into_iter().map(|resource| json!({"node": node.name, "resource": resource})).collect()
}

async fn alarms(requester: Requester) -> Reply {
    let blockage = requester.app.ask(|engine| engine.broker.alarm().map(|alarm| alarm.reason().to_owned())).await?;
    let nodes = members::all(&requester).into_iter().filter_map(|node| node.vitals.ok());
    let alarms: Vec<_> = nodes.flat_map(|node| list_alarms(&node)).collect();
    Ok(match blockage {
        Some(reason) => verdict(Some(reason), json!({"alarms": alarms})),
        None if alarms.is_empty() => passed(json!({})),
        // An alarm that blocks nobody, such as that of a follower which is low on memory.
        None => verdict(Some("a node has an alarm"), json!({"alarms": alarms, "blocks_publishers": false})),
    })
}

async fn local_alarms(requester: Requester, Path(NodePath { node: name }): Path<NodePath>) -> Reply {
    let vitals = match name {
        Some(name) => members::named(&requester, &name)?.vitals,
        None => Ok(members::asked(&requester)),
    };
    Ok(match vitals {
        Err(trouble) => verdict(Some(format!("the node is out: {trouble}")), json!({})),
        Ok(node) if node.alarms().is_empty() => passed(json!({})),
        Ok(node) => {
            verdict(Some(format!("low on {}", node.alarms().join(" & "))), json!({"alarms": list_alarms(&node)}))
        }
    })
}

async fn quorum_critical(requester: Requester) -> Reply {
    let members = requester.app.node.cluster.get().map_or(Vec::new(), |cluster| cluster.status().members);
    let voters: Vec<_> = members.iter().filter(|member| member.is_voter).collect();
    let remaining =
        voters.iter().filter(|it| it.vitals.is_ok() && Some(it.id) != members::asked_id(&requester)).count();
    if members.len() <= 1 || 2 * remaining > voters.len() {
        return in_service(requester).await;
    }
    let reason = format!("without this node {remaining} of {} voters would be up, which is no majority", voters.len());
    Ok(verdict(Some(reason), json!({})))
}

async fn cluster_size(State(app): State<App>) -> Response {
    let members = app.node.cluster.get().map_or(Vec::new(), |cluster| cluster.status().members);
    // A node that has lost its disk shares its address, for a while, with the member that it was.
    let target = BTreeSet::from_iter(members.iter().map(|member| &member.address)).len();
    let online = BTreeSet::from_iter(members.iter().filter(|it| it.vitals.is_ok()).map(|it| &it.address)).len();
    if online == target {
        return passed(json!({}));
    }
    let reason = format!("target cluster size not reached: {online} of {target} nodes are online");
    verdict(Some(reason), json!({"online": online, "target": target}))
}

async fn in_service(requester: Requester) -> Reply {
    let is_stopping = requester.app.ask(|engine| engine.broker.is_stopping()).await?;
    Ok(verdict(is_stopping.then(|| requester.app.no_engine().cause().to_owned()), json!({})))
}

async fn connection_limit(requester: Requester) -> Reply {
    match socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None) {
        Ok(_) => in_service(requester).await,
        Err(error) => Ok(verdict(Some(format!("no connection can be accepted: {error}")), json!({}))),
    }
}

async fn virtual_hosts(requester: Requester) -> Reply {
    let app = &requester.app;
    let keys: Vec<_> = app
        .ask(|engine| {
            inspect::vhosts(&engine.broker).flat_map(|it| inspect::queue_keys(&engine.broker, &it.name)).collect()
        })
        .await?;
    let mut damaged = BTreeSet::new();
    for keys in keys.chunks(OBJECTS_PER_TURN) {
        let queues = app.load(keys, |engine, key| inspect::queue_info(&engine.broker, key)).await?;
        damaged.extend(queues.into_iter().filter(|queue| queue.damage.is_some()).map(|queue| queue.vhost));
    }
    if damaged.is_empty() {
        return Ok(passed(json!({})));
    }
    let visible = requester.vhosts(Tag::Monitoring).await?;
    Ok(verdict(Some("Some virtual hosts have damaged queues"), json!({"virtual-hosts": &damaged & &visible})))
}

async fn certificate_expiration(requester: Requester, Path((within, unit)): Path<(String, String)>) -> Reply {
    let within: u32 = within.parse().map_err(|_| Error::bad_request("Invalid expiration value."))?;
    let unit_seconds = match unit.to_lowercase().as_str() {
        "days" => DAY_SECONDS,
        "weeks" => 7 * DAY_SECONDS,
        "months" => 365 * DAY_SECONDS / 12,
        "years" => 365 * DAY_SECONDS,
        _ => return Err(Error::bad_request("Time unit not recognised. Supported units: days, weeks, months, years.")),
    };
    let (node, now) = (members::asked(&requester), Timestamp::now().as_second().unsigned_abs());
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
        true => passed(json!({})),
        false => verdict(Some("Certificates expiring"), json!({"expired": expired})),
    })
}

async fn port_listener(requester: Requester, Path(port): Path<String>) -> Reply {
    let port: u16 = port.parse().map_err(|_| Error::bad_request("Invalid port"))?;
    let ports: BTreeSet<_> = members::asked(&requester).listeners.iter().map(|(_, address)| address.port()).collect();
    if ports.contains(&port) {
        return Ok(passed(json!({"port": port})));
    }
    Ok(verdict(Some("No active listener"), json!({"missing": port, "ports": ports})))
}

async fn protocol_listener(requester: Requester, Path(wanted): Path<String>) -> Reply {
    let listeners = members::asked(&requester).listeners;
    let protocols: BTreeSet<_> = listeners.iter().map(|(protocol, _)| protocol.as_str()).collect();
    let wanted = wanted.to_lowercase();
    let missing: Vec<_> = wanted.split(',').map(protocol_name).filter(|name| !protocols.contains(name)).collect();
    if missing.is_empty() {
        return Ok(passed(json!({"protocols": protocols})));
    }
    Ok(verdict(Some("No active listener"), json!({"missing": missing, "protocols": protocols})))
}

fn protocol_name(alias: &str) -> &str {
    match alias {
        "amqp091" | "amqp0.9.1" | "amqp0-9-1" | "amqp0_9_1" | "amqp10" | "amqp1.0" | "amqp1-0" | "amqp1_0" => "amqp",
        "amqps" => "amqp/ssl",
        "http_api" | "management" | "management_ui" | "ui" => "http",
        "prometheus" => "http/prometheus",
        other => other,
    }
}

async fn aliveness(requester: Requester, Path(vhost): Path<String>) -> Reply {
    requester.enter(&vhost).await?;
    let (caller, place) = (requester.caller.clone(), vhost.clone());
    let declared = requester.app.ask(move |engine| {
        if inspect::queue_key(&engine.broker, &place, ALIVENESS_QUEUE).is_none() {
            let (name, arguments) = (ALIVENESS_QUEUE, Table::default());
            // Durable, since the virtual host's default type may be quorum.
            let queue = QueueRequest { name, durable: true, exclusive: false, auto_delete: false, arguments };
            let who = caller.in_vhost(&engine.broker, &place)?;
            topology::declare_queue(&mut engine.broker, &who, queue)?;
        }
        Ok(())
    });
    let (exchange, key, properties) = (String::new(), ALIVENESS_QUEUE.into(), Properties::default().encode());
    let published = match declared.await? {
        Ok(()) => messages::send(&requester, vhost.clone(), exchange, key, properties, b"test_message".into()).await?,
        Err(refusal) => Err(refusal),
    };
    match published.map_err(Error::from) {
        Err(error) if error.status == StatusCode::UNAUTHORIZED => Err(error),
        Err(error) => Ok(verdict(Some(error.cause()), json!({}))),
        Ok(_) => {
            let fetched = messages::fetch(&requester, vhost, ALIVENESS_QUEUE.into(), 1, Verdict::Acknowledge).await?;
            Ok(verdict(fetched.is_empty().then_some("the test message did not come back"), json!({})))
        }
    }
}
