//! A bounded piece of the topology, for drawing.

use crate::broker::Broker;
use crate::catalog::binding::Binding;
use crate::catalog::objects::Vhost;
use crate::catalog::state::Catalog;
use crate::definition::DestinationKind;
use crate::keys::{Destination, ExchangeKey};
use crate::names::ObjectName;
use crate::queues::table::Queues;
use leveret_codec::TableBuf;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// More than this cannot be taken in at a glance.
const NODES_MAX: usize = 80;
/// Bindings between the same two nodes share a line. A browser needs seconds to lay out many more than this.
const LINES_MAX: usize = 120;
const BINDINGS_MAX: usize = 2000;
/// In a neighbourhood, for each node and direction.
const ROUTES_EACH_MAX: usize = 24;

#[derive(Debug, Default)]
pub struct RoutingMap {
    pub nodes: Vec<MapNode>,
    pub routes: Vec<MapRoute>,
    /// Whose neighbourhood the map shows. `None` if it shows the whole virtual host.
    pub focus: Option<ObjectName>,
}

#[derive(Debug)]
pub struct MapNode {
    pub place: ObjectName,
    /// `None` for something that a route names and that does not exist.
    pub kind: Option<String>,
    pub messages: Option<u64>,
    /// Some of the routes that were followed from here have been left out.
    pub is_cut: bool,
}

#[derive(Debug)]
pub struct MapRoute {
    pub kind: RouteKind,
    pub from: ObjectName,
    pub to: ObjectName,
    pub routing_key: Option<String>,
    pub arguments: TableBuf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RouteKind {
    Binding,
    Alternate,
    DeadLetter,
}

/// A route by its start, and its binding unless it is the start's fallback: an alternate or a dead-letter route.
type Link<'a> = (Destination, Option<&'a Binding>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Direction {
    Downstream,
    Upstream,
}

/// What messages pass through before and after `focus`. Without one it is the whole virtual host or, if that is
/// too large, the neighbourhood of its busiest exchange. `None` if the virtual host or the focus does not exist.
pub fn routing_map(
    Broker { catalog, queues, .. }: &Broker,
    vhost: &str,
    focus: Option<(DestinationKind, &str)>,
) -> Option<RoutingMap> {
    let vhost = catalog.vhost_named(vhost)?;
    let focus = match focus {
        Some((kind, name)) => vhost.find(kind, name)?,
        None if fits_on_a_map(catalog, vhost) => return Some(whole_map(catalog, queues, vhost)),
        None => Destination::Exchange(busiest_exchange(catalog, vhost)),
    };
    Some(neighbourhood(catalog, queues, vhost, focus))
}

fn fits_on_a_map(catalog: &Catalog, vhost: &Vhost) -> bool {
    let bindings = || vhost.exchanges.values().map(|&key| catalog[key].bindings.len()).sum::<usize>();
    let lines = || {
        let ends = |&key: &ExchangeKey| catalog[key].bindings.iter().map(move |it| (key, it.destination));
        vhost.exchanges.values().flat_map(ends).collect::<BTreeSet<_>>().len()
    };
    vhost.queues.len() + vhost.exchanges.len() <= NODES_MAX && bindings() <= BINDINGS_MAX && lines() <= LINES_MAX
}

fn busiest_exchange(catalog: &Catalog, vhost: &Vhost) -> ExchangeKey {
    let weight = |key: &ExchangeKey| {
        let exchange = &catalog[*key];
        (!exchange.bindings.is_empty(), exchange.traffic.get().publish_in, exchange.bindings.len(), *key)
    };
    vhost.exchanges.values().copied().max_by_key(weight).expect("the standard exchanges cannot be deleted")
}

fn whole_map(catalog: &Catalog, queues: &Queues, vhost: &Vhost) -> RoutingMap {
    let is_shown = |key: &ExchangeKey| {
        let exchange = &catalog[*key];
        !exchange.is_standard() || !exchange.bindings.is_empty() || exchange.settings.alternate.is_some()
    };
    let exchanges = vhost.exchanges.values().copied().filter(is_shown).map(Destination::Exchange);
    let nodes: BTreeSet<_> = exchanges.chain(vhost.queues.values().copied().map(Destination::Queue)).collect();
    let links = nodes.iter().flat_map(|&node| links_from(catalog, node)).collect();
    draw(catalog, queues, vhost, &nodes, &links, &BTreeSet::new())
}

fn neighbourhood(catalog: &Catalog, queues: &Queues, vhost: &Vhost, focus: Destination) -> RoutingMap {
    let mut frontier = VecDeque::from([(focus, Direction::Downstream), (focus, Direction::Upstream)]);
    let mut walked = BTreeSet::from_iter(frontier.clone());
    let (mut nodes, mut links, mut cut) = (BTreeSet::from([focus]), BTreeSet::new(), BTreeSet::new());
    while let Some((node, direction)) = frontier.pop_front() {
        let found: Box<dyn Iterator<Item = Link>> = match direction {
            Direction::Downstream => Box::new(links_from(catalog, node)),
            // Nothing indexes fallbacks by their ends, and one pass over the virtual host is all that a turn can afford.
            Direction::Upstream if node == focus => {
                Box::new(bindings_into(catalog, node).chain(fallbacks_into(catalog, vhost, node)))
            }
            Direction::Upstream => Box::new(bindings_into(catalog, node)),
        };
        for (count, link) in found.enumerate() {
            let next = match direction {
                Direction::Downstream => end_of(catalog, vhost, link),
                Direction::Upstream => Some(link.0),
            };
            let has_no_room = nodes.len() == NODES_MAX && next.is_some_and(|next| !nodes.contains(&next));
            if count == ROUTES_EACH_MAX || links.len() == LINES_MAX || has_no_room {
                cut.insert(node);
                break;
            }
            links.insert(link);
            nodes.extend(next);
            frontier.extend(next.map(|next| (next, direction)).filter(|&step| walked.insert(step)));
        }
    }
    RoutingMap { focus: Some(catalog.name_of(focus)), ..draw(catalog, queues, vhost, &nodes, &links, &cut) }
}

/// The fallback comes first, so that it is never the one left out.
fn links_from(catalog: &Catalog, node: Destination) -> impl Iterator<Item = Link<'_>> {
    let bindings = match node {
        Destination::Exchange(key) => Some(catalog[key].bindings.iter()),
        Destination::Queue(_) => None,
    };
    let bindings = bindings.into_iter().flatten().map(move |binding| (node, Some(binding)));
    fallback_of(catalog, node).map(|_| (node, None)).into_iter().chain(bindings)
}

fn bindings_into(catalog: &Catalog, node: Destination) -> impl Iterator<Item = Link<'_>> {
    catalog.bindings_to(node).map(|(source, binding)| (Destination::Exchange(source), Some(binding)))
}

fn fallbacks_into<'a>(catalog: &'a Catalog, vhost: &'a Vhost, node: Destination) -> impl Iterator<Item = Link<'a>> {
    vhost.objects().map(|start| (start, None)).filter(move |&link| end_of(catalog, vhost, link) == Some(node))
}

/// What an exchange's alternate or a queue's dead-letter route names. Through the default exchange, that is a queue.
fn fallback_of(catalog: &Catalog, node: Destination) -> Option<(DestinationKind, &str)> {
    let route = match node {
        Destination::Queue(key) => catalog[key].settings.dead_letter.as_ref()?,
        Destination::Exchange(key) => {
            return Some((DestinationKind::Exchange, catalog[key].settings.alternate.as_ref()?));
        }
    };
    let queue = route.routing_key.as_ref().filter(|_| route.exchange.is_empty()).map(|key| str::from_utf8(key));
    Some(match queue {
        Some(Ok(name)) => (DestinationKind::Queue, name),
        _ => (DestinationKind::Exchange, &route.exchange),
    })
}

fn end_of(catalog: &Catalog, vhost: &Vhost, (start, binding): Link) -> Option<Destination> {
    match binding {
        Some(binding) => Some(binding.destination),
        None => fallback_of(catalog, start).and_then(|(kind, name)| vhost.find(kind, name)),
    }
}

fn describe_link(catalog: &Catalog, (start, binding): Link) -> MapRoute {
    let from = catalog.name_of(start);
    if let Some(Binding { destination, routing_key, arguments }) = binding.cloned() {
        let to = catalog.name_of(destination);
        return MapRoute { kind: RouteKind::Binding, from, to, routing_key: Some(routing_key), arguments };
    }
    let (kind, name) = fallback_of(catalog, start).expect("only a node that has one gets such a link");
    let to = ObjectName { kind, name: name.into() };
    let (kind, key) = match start {
        Destination::Exchange(_) => (RouteKind::Alternate, None),
        Destination::Queue(key) => {
            let route = catalog[key].settings.dead_letter.as_ref();
            (RouteKind::DeadLetter, route.and_then(|route| route.routing_key.as_deref()))
        }
    };
    let routing_key = key.map(|key| String::from_utf8_lossy(key).into());
    MapRoute { kind, from, to, routing_key, arguments: TableBuf::default() }
}

fn draw(
    catalog: &Catalog,
    queues: &Queues,
    vhost: &Vhost,
    nodes: &BTreeSet<Destination>,
    links: &BTreeSet<Link>,
    cut: &BTreeSet<Destination>,
) -> RoutingMap {
    let routes: Vec<_> = links.iter().map(|&link| describe_link(catalog, link)).collect();
    let places = nodes.iter().map(|&node| catalog.name_of(node)).chain(routes.iter().map(|route| route.to.clone()));
    let describe = |place: ObjectName| {
        let node = vhost.find(place.kind, &place.name);
        let (kind, messages) = match node {
            Some(Destination::Exchange(key)) => (Some(catalog[key].definition.kind.clone()), None),
            Some(Destination::Queue(key)) => {
                let messages = queues.get(key).map(|queue| queue.body.depth().messages());
                (Some(catalog[key].definition.kind.name().into()), messages)
            }
            None => (None, None),
        };
        let is_cut = node.is_some_and(|node| cut.contains(&node));
        ((place.name.clone(), place.kind), MapNode { place, kind, messages, is_cut })
    };
    let nodes = places.map(describe).collect::<BTreeMap<_, _>>().into_values().collect();
    RoutingMap { nodes, routes, focus: None }
}
