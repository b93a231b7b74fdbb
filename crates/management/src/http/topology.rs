//! The routing map.

use super::exchanges::real_name;
use super::extract::{Path, Query};
use super::held::source;
use super::{Error, Reply, Routes, Session, document};
use crate::json;
use leveret_engine::admin::{DestinationKind, MapNode, Route};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use utoipa::IntoParams;
use utoipa_axum::routes;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(show))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Focus {
    /// Shows only what messages pass through before and after this exchange
    exchange: Option<String>,
    /// The same for a queue
    queue: Option<String>,
}

/// Show exchanges and queues, with the bindings, alternate and dead-letter routes between them
#[utoipa::path(get, path = "/api/topology/{vhost}", params(Focus))]
async fn show(session: Session, Path(vhost): Path<String>, Query(focus): Query<Focus>) -> Reply {
    let focus = match (focus.exchange, focus.queue) {
        (None, None) => None,
        (Some(name), None) => Some((DestinationKind::Exchange, real_name(name))),
        (None, Some(name)) => Some((DestinationKind::Queue, name)),
        (Some(_), Some(_)) => return Err(Error::bad_request("give either exchange or queue")),
    };
    session.enter(&vhost).await?;
    let map =
        session.find(move |engine| engine.routing_map(&vhost, focus.as_ref().map(|(kind, name)| (*kind, &**name))));
    let map = map.await?;
    Ok(document(json!({
        "focus": map.focus.as_ref().map(source),
        "nodes": map.nodes.iter().map(node).collect::<Json>(),
        "routes": map.routes.iter().map(route).collect::<Json>(),
    })))
}

fn node(MapNode { place, kind, messages, is_cut }: &MapNode) -> Json {
    json!({
        "kind": place.kind.name(),
        "name": place.name,
        "exists": kind.is_some(),
        "type": kind,
        "messages": messages,
        "has_more_routes": is_cut,
    })
}

fn route(Route { kind, from, to, routing_key, arguments }: &Route) -> Json {
    let arguments = json::from_table(arguments.view());
    json!({"kind": kind, "from": source(from), "to": source(to), "routing_key": routing_key, "arguments": arguments})
}
