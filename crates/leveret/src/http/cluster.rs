//! The cluster's members, and who leads them.

use super::extract::{JsonBody, Path};
use super::{Admin, Error, Reply, Result, Routes, Session, Tag, document, done};
use crate::config::peer_address;
use crate::serve::Vitals;
use leveret_cluster::{Cluster, Member};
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

/// Show the members of the cluster, which one leads, and how far each lags
#[utoipa::path(get, path = "/api/cluster")]
async fn show(session: Session) -> Reply {
    session.require(Tag::Monitoring)?;
    let Some(status) = session.app.node.cluster.get().map(Cluster::status) else {
        return Ok(document(json!({"clustered": false, "members": []})));
    };
    let render = |member: &Member| {
        let is_leader = status.leader.as_ref().is_ok_and(|leader| leader.id == member.id);
        let vitals = Vitals::of_member(member);
        json!({
            "id": hex(member.id),
            "address": member.address,
            "name": vitals.as_ref().map(|it| &it.name),
            "version": vitals.as_ref().map(|it| &it.version),
            "role": if is_leader { "leader" } else if member.is_voter { "follower" } else { "learner" },
            "running": member.vitals.is_ok(),
            "trouble": member.vitals.as_ref().err(),
            "lag": member.lag,
        })
    };
    Ok(document(json!({
        "clustered": true,
        "id": status.cluster.map(hex),
        "term": status.term,
        "leader": status.leader.as_ref().ok().map(|leader| &leader.address),
        "trouble": status.leader.as_ref().err(),
        "members": status.members.iter().map(render).collect::<Json>(),
    })))
}

/// Take in the empty node at an address. It votes once it has caught up
#[utoipa::path(put, path = "/api/cluster/members/{address}")]
async fn add_member(session: Admin, Path(address): Path<String>) -> Reply {
    let address = peer_address(&address).map_err(Error::bad_request)?;
    cluster(&session)?.add_member(address).await.map_err(Error::bad_request)?;
    session.log_change();
    Ok(done(()))
}

/// Remove a member, unless those that remain would have no majority
#[utoipa::path(delete, path = "/api/cluster/members/{address}")]
async fn remove_member(session: Admin, Path(address): Path<String>) -> Reply {
    let address = peer_address(&address).map_err(Error::bad_request)?;
    cluster(&session)?.remove_member(&address).await.map_err(Error::bad_request)?;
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
        session.app.engine.hand_over(successor).await.ok_or_else(Error::stopping)?.map_err(Error::unavailable)?;
    }
    Ok(document(json!({"leader": cluster.leader().borrow().as_ref().map(|leader| &leader.address)})))
}
