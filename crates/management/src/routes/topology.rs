//! The routing map.

use super::exchanges::real_name;
use crate::http::{Error, Operation, Path, Query, Reply, Requester, document};
use crate::{held, json};
use leveret_api::{EdgeKind, TopologyEdge, TopologyFocus, TopologyMap, TopologyNode};
use leveret_broker::definition::DestinationKind;
use leveret_broker::inspect::{self, MapNode, MapRoute, RouteKind};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/topology/{vhost}", show)
            .summary("Show exchanges and queues, with the bindings, alternate and dead-letter routes between them")
            .query::<TopologyFocus>()
            .answers::<TopologyMap>(),
    ]
}

async fn show(requester: Requester, Path(vhost): Path<String>, Query(focus): Query<TopologyFocus>) -> Reply {
    let focus = match (focus.exchange, focus.queue) {
        (None, None) => None,
        (Some(name), None) => Some((DestinationKind::Exchange, real_name(name))),
        (None, Some(name)) => Some((DestinationKind::Queue, name)),
        (Some(_), Some(_)) => return Err(Error::bad_request("give either exchange or queue")),
    };
    requester.enter(&vhost).await?;
    let map = requester.find(move |engine| {
        inspect::routing_map(&engine.broker, &vhost, focus.as_ref().map(|(kind, name)| (*kind, &**name)))
    });
    let map = map.await?;
    Ok(document(TopologyMap {
        focus: map.focus.as_ref().map(held::object_name),
        nodes: map.nodes.into_iter().map(node).collect(),
        routes: map.routes.into_iter().map(edge).collect(),
    }))
}

fn node(MapNode { place, kind, messages, is_cut }: MapNode) -> TopologyNode {
    TopologyNode {
        kind: held::object_kind(place.kind),
        name: place.name,
        exists: kind.is_some(),
        object_type: kind,
        messages,
        has_more_routes: is_cut,
    }
}

fn edge(MapRoute { kind, from, to, routing_key, arguments }: MapRoute) -> TopologyEdge {
    let kind = match kind {
        RouteKind::Binding => EdgeKind::Binding,
        RouteKind::Alternate => EdgeKind::Alternate,
        RouteKind::DeadLetter => EdgeKind::DeadLetter,
    };
    let (from, to) = (held::object_name(&from), held::object_name(&to));
    TopologyEdge { kind, from, to, routing_key, arguments: json::from_table(arguments.view()) }
}
