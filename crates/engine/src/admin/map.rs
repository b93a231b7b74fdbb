//! A bounded piece of the topology, for drawing.

use super::{DestinationKind, Source};
use crate::routing::Destination;
use crate::topology::{Binding, Vhost};
use crate::{Engine, ExchangeKey};
use leveret_wire::TableBuf;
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
    pub routes: Vec<Route>,
    /// Whose neighbourhood this is. `None` if it is the whole virtual host.
    pub focus: Option<Source>,
}

#[derive(Debug)]
pub struct MapNode {
    pub place: Source,
    /// `None` for something that a route names and that does not exist.
    pub kind: Option<String>,
    pub messages: Option<u64>,
    /// Some of the routes that were followed from here have been left out.
    pub is_cut: bool,
}

#[derive(Debug)]
pub struct Route {
    pub kind: RouteKind,
    pub from: Source,
    pub to: Source,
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

/// A route by its start. Only a binding needs more to tell it from the others.
type Link<'a> = (Destination, Option<&'a Binding>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Direction {
    Downstream,
    Upstream,
}

impl Engine {
    /// What messages pass through before and after `focus`. Without one it is the whole virtual host or, if that is
    /// too large, the neighbourhood of its busiest exchange. `None` if the virtual host or the focus does not exist.
    pub fn routing_map(&self, vhost: &str, focus: Option<(DestinationKind, &str)>) -> Option<RoutingMap> {
        let vhost = &self.vhosts[*self.vhost_names.get(vhost)?];
        let focus = match focus {
            Some((kind, name)) => vhost.find(kind, name)?,
            None if self.fits_on_a_map(vhost) => return Some(self.whole_map(vhost)),
            None => Destination::Exchange(self.busiest_exchange(vhost)),
        };
        Some(self.neighbourhood(vhost, focus))
    }

    fn fits_on_a_map(&self, vhost: &Vhost) -> bool {
        let bindings = || vhost.exchanges.values().map(|&key| self.exchanges[key].bindings.len()).sum::<usize>();
        let lines = || {
            let ends = |&key: &ExchangeKey| self.exchanges[key].bindings.keys().map(move |it| (key, it.destination));
            vhost.exchanges.values().flat_map(ends).collect::<BTreeSet<_>>().len()
        };
        vhost.queues.len() + vhost.exchanges.len() <= NODES_MAX && bindings() <= BINDINGS_MAX && lines() <= LINES_MAX
    }

    fn busiest_exchange(&self, vhost: &Vhost) -> ExchangeKey {
        let weight = |key: &ExchangeKey| {
            let exchange = &self.exchanges[*key];
            (!exchange.bindings.is_empty(), exchange.traffic.publish_in, exchange.bindings.len(), *key)
        };
        vhost.exchanges.values().copied().max_by_key(weight).expect("the standard exchanges cannot be deleted")
    }

    fn whole_map(&self, vhost: &Vhost) -> RoutingMap {
        let is_shown = |key: &ExchangeKey| {
            let exchange = &self.exchanges[*key];
            let is_standard = exchange.definition.name.is_empty() || exchange.definition.name.starts_with("amq.");
            !is_standard || !exchange.bindings.is_empty() || exchange.alternate.is_some()
        };
        let exchanges = vhost.exchanges.values().copied().filter(is_shown).map(Destination::Exchange);
        let nodes: BTreeSet<_> = exchanges.chain(vhost.queues.values().copied().map(Destination::Queue)).collect();
        let links = nodes.iter().flat_map(|&node| self.links_from(node)).collect();
        self.draw(vhost, &nodes, &links, &BTreeSet::new())
    }

    fn neighbourhood(&self, vhost: &Vhost, focus: Destination) -> RoutingMap {
        let mut frontier = VecDeque::from([(focus, Direction::Downstream), (focus, Direction::Upstream)]);
        let mut walked = BTreeSet::from_iter(frontier.clone());
        let (mut nodes, mut links, mut cut) = (BTreeSet::from([focus]), BTreeSet::new(), BTreeSet::new());
        while let Some((node, direction)) = frontier.pop_front() {
            let found: Box<dyn Iterator<Item = Link>> = match direction {
                Direction::Downstream => Box::new(self.links_from(node)),
                // Nothing indexes these, and one pass over the virtual host is all that a turn can afford.
                Direction::Upstream if node == focus => {
                    Box::new(self.bindings_into(node).chain(self.fallbacks_into(vhost, node)))
                }
                Direction::Upstream => Box::new(self.bindings_into(node)),
            };
            for (count, link) in found.enumerate() {
                let next = match direction {
                    Direction::Downstream => self.end_of(vhost, link),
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
        RoutingMap { focus: Some(self.place_of(focus)), ..self.draw(vhost, &nodes, &links, &cut) }
    }

    /// The fallback comes first, so that it is never the one left out.
    fn links_from(&self, node: Destination) -> impl Iterator<Item = Link<'_>> {
        let bindings = match node {
            Destination::Exchange(key) => Some(self.exchanges[key].bindings.keys()),
            Destination::Queue(_) => None,
        };
        let bindings = bindings.into_iter().flatten().map(move |binding| (node, Some(binding)));
        self.fallback_of(node).map(|_| (node, None)).into_iter().chain(bindings)
    }

    fn bindings_into(&self, node: Destination) -> impl Iterator<Item = Link<'_>> {
        let sources = match node {
            Destination::Queue(key) => &self.queues[key].sources,
            Destination::Exchange(key) => &self.exchanges[key].sources,
        };
        sources.iter().flat_map(move |&source| {
            let bindings = self.exchanges[source].bindings.range(Binding::first_to(node)..).map(|(it, _)| it);
            bindings
                .take_while(move |it| it.destination == node)
                .map(move |it| (Destination::Exchange(source), Some(it)))
        })
    }

    fn fallbacks_into<'a>(&'a self, vhost: &'a Vhost, node: Destination) -> impl Iterator<Item = Link<'a>> {
        let (exchanges, queues) = (vhost.exchanges.values().copied(), vhost.queues.values().copied());
        let all = exchanges.map(Destination::Exchange).chain(queues.map(Destination::Queue));
        all.map(|start| (start, None)).filter(move |&link| self.end_of(vhost, link) == Some(node))
    }

    /// What an exchange's alternate or a queue's dead-letter route names. Through the default exchange, that is a queue.
    fn fallback_of(&self, node: Destination) -> Option<(DestinationKind, &str)> {
        let route = match node {
            Destination::Queue(key) => self.queues[key].settings.dead_letter.as_ref()?,
            Destination::Exchange(key) => {
                return Some((DestinationKind::Exchange, self.exchanges[key].alternate.as_ref()?));
            }
        };
        let queue = route.routing_key.as_ref().filter(|_| route.exchange.is_empty()).map(|key| str::from_utf8(key));
        Some(match queue {
            Some(Ok(name)) => (DestinationKind::Queue, name),
            _ => (DestinationKind::Exchange, &route.exchange),
        })
    }

    fn end_of(&self, vhost: &Vhost, (start, binding): Link) -> Option<Destination> {
        match binding {
            Some(binding) => Some(binding.destination),
            None => self.fallback_of(start).and_then(|(kind, name)| vhost.find(kind, name)),
        }
    }

    fn place_of(&self, node: Destination) -> Source {
        let (kind, name) = match node {
            Destination::Queue(key) => (DestinationKind::Queue, &self.queues[key].definition.name),
            Destination::Exchange(key) => (DestinationKind::Exchange, &self.exchanges[key].definition.name),
        };
        Source { kind, name: name.clone() }
    }

    fn describe_link(&self, (start, binding): Link) -> Route {
        let from = self.place_of(start);
        if let Some(Binding { destination, routing_key, arguments }) = binding.cloned() {
            let to = self.place_of(destination);
            return Route { kind: RouteKind::Binding, from, to, routing_key: Some(routing_key), arguments };
        }
        let (kind, name) = self.fallback_of(start).expect("only a node that has one gets such a link");
        let to = Source { kind, name: name.into() };
        let (kind, key) = match start {
            Destination::Exchange(_) => (RouteKind::Alternate, None),
            Destination::Queue(key) => {
                let route = self.queues[key].settings.dead_letter.as_ref();
                (RouteKind::DeadLetter, route.and_then(|route| route.routing_key.as_deref()))
            }
        };
        let routing_key = key.map(|key| String::from_utf8_lossy(key).into());
        Route { kind, from, to, routing_key, arguments: TableBuf::default() }
    }

    fn draw(
        &self,
        vhost: &Vhost,
        nodes: &BTreeSet<Destination>,
        links: &BTreeSet<Link>,
        cut: &BTreeSet<Destination>,
    ) -> RoutingMap {
        let routes: Vec<_> = links.iter().map(|&link| self.describe_link(link)).collect();
        let places = nodes.iter().map(|&node| self.place_of(node)).chain(routes.iter().map(|route| route.to.clone()));
        let describe = |place: Source| {
            let node = vhost.find(place.kind, &place.name);
            let (kind, messages) = match node {
                Some(Destination::Exchange(key)) => (Some(self.exchanges[key].definition.kind.clone()), None),
                Some(Destination::Queue(key)) => {
                    let messages = self.queue_activity(key).map(|(depth, _)| depth.messages());
                    (Some(self.queues[key].definition.kind.name().into()), messages)
                }
                None => (None, None),
            };
            let is_cut = node.is_some_and(|node| cut.contains(&node));
            ((place.name.clone(), place.kind), MapNode { place, kind, messages, is_cut })
        };
        let nodes = places.map(describe).collect::<BTreeMap<_, _>>().into_values().collect();
        RoutingMap { nodes, routes, focus: None }
    }
}
