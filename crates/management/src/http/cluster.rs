//! The cluster's members, and who leads them.

use super::extract::{JsonBody, Path};
use super::nodes::listeners;
use super::view::extend;
use super::{Admin, Error, Reply, Result, Routes, Session, Tag, document, done};
use leveret_cluster::{Cluster, Member};
use leveret_server::config::peer_address;
use leveret_server::{Vitals, role};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use utoipa::ToSchema;
use utoipa_axum::routes;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(show)).routes(routes!(add_member, remove_member)).routes(routes!(hand_over))
}

fn cluster(session: &Session) -> Result<&Cluster> {
    let alone = || Error::bad_request("this is a single node; start it with --cluster-listen and --cluster-peers");
    session.app.node.cluster.get().ok_or_else(alone)
}

/// Ids have 64 bits, which is more than JavaScript's numbers hold.
fn hex(id: u64) -> String {
    format!("{id:016x}")
}

fn render_node(name: &str, vitals: std::result::Result<&Vitals, &str>) -> Json {
    json!({
        "name": name,
        "running": vitals.is_ok(),
        "trouble": vitals.err(),
        "version": vitals.ok().map(|it| &it.version),
        "processors": vitals.ok().and_then(|it| it.processors),
        "alarms": vitals.map(Vitals::alarms).unwrap_or_default(),
        "listeners": vitals.map_or(json!([]), listeners),
    })
}

/// Show the members of the cluster, which one leads, and how far each lags
#[utoipa::path(get, path = "/api/cluster")]
async fn show(session: Session) -> Reply {
    session.require(Tag::Monitoring)?;
    let (asked, name) = (session.asked(), session.app.ask(|engine| engine.cluster_name().to_owned()).await);
    let name = name.ok().or_else(|| session.app.node.names.cluster());
    let Some(status) = session.app.node.cluster.get().map(Cluster::status) else {
        let members = [render_node(&asked.name, Ok(&asked))];
        return Ok(document(json!({"clustered": false, "name": name, "node": asked.name, "members": members})));
    };
    let render = |member: &Member| {
        let (role, node) = (role(&status, member), session.recognise(member));
        let mut json = json!({
            "id": hex(member.id),
            "address": member.address,
            "role": role,
            "lag": member.lag,
            "feature_levels": member.levels,
        });
        extend(&mut json, render_node(&node.name, node.vitals.as_ref().map_err(String::as_str)));
        json
    };
    Ok(document(json!({
        "clustered": true,
        "id": status.cluster.map(hex),
        "name": name,
        "node": asked.name,
        "term": status.term,
        "feature_level": status.level,
        "leader": status.leader.as_ref().ok().map(|leader| &leader.address),
        "trouble": status.leader.as_ref().err(),
        "members": status.members.iter().map(render).collect::<Json>(),
    })))
}

/// Take in the empty node at an address. It votes once it has caught up
#[utoipa::path(put, path = "/api/cluster/members/{address}")]
async fn add_member(session: Admin, Path(address): Path<String>) -> Reply {
    let (cluster, address) = (cluster(&session)?, peer_address(&address).map_err(Error::bad_request)?);
    cluster.add_member(address).await.map_err(Error::bad_request)?;
    session.log_change();
    Ok(done(()))
}

/// Remove a member, unless those that remain would have no majority
#[utoipa::path(delete, path = "/api/cluster/members/{address}")]
async fn remove_member(session: Admin, Path(address): Path<String>) -> Reply {
    let (cluster, address) = (cluster(&session)?, peer_address(&address).map_err(Error::bad_request)?);
    cluster.remove_member(&address).await.map_err(Error::bad_request)?;
    session.log_change();
    Ok(done(()))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct HandOver {
    /// The address of a voter. Without it, the one that lags least takes over
    to: Option<String>,
}

/// Pass the lead to another node. Every client gets its confirms, is closed, and connects again
#[utoipa::path(post, path = "/api/cluster/hand-over", request_body = HandOver)]
async fn hand_over(session: Admin, JsonBody(request): JsonBody<HandOver>) -> Reply {
    let to = request.to.as_deref().map(peer_address).transpose().map_err(Error::bad_request)?;
    let cluster = cluster(&session)?;
    let successor = cluster.successor(to.as_deref()).map_err(Error::bad_request)?;
    if successor.id != cluster.id() {
        session.log_change();
        let outcome = session.app.engine.hand_over(successor).await;
        outcome.ok_or_else(|| session.app.no_engine())?.map_err(Error::unavailable)?;
    }
    Ok(document(json!({"leader": cluster.leader().borrow().as_ref().map(|leader| &leader.address)})))
}
