//! An exchange's bindings, indexed as its type needs.

use crate::catalog::binding::Binding;
use crate::catalog::routing::destinations::Destinations;
use crate::catalog::routing::federation::{FEDERATION_EXCHANGE, HopLimit};
use crate::catalog::routing::hash::HashRing;
use crate::catalog::routing::headers::HeaderBindings;
use crate::catalog::routing::topic::Trie;
use crate::definition::{BindingDefinition, DEDUPLICATING_EXCHANGE, DELAYED_EXCHANGE, ExchangeDefinition};
use crate::keys::{Destination, Map, QueueKey};
use crate::message::envelope::Envelope;
use crate::refusal::{Result, refuse};
use crate::settings::schema::DELAYED_TYPE;

/// Matching costs up to words × nodes for each of a message's keys, and every client waits for it.
pub(crate) const TOPIC_VISITS_MAX: usize = 500_000;

pub(crate) enum Matcher {
    Direct(Map<Box<[u8]>, Destinations>),
    Fanout(Destinations),
    Topic(Trie),
    Headers(HeaderBindings),
    ConsistentHash(HashRing),
    Federation(Destinations, Box<HopLimit>),
}

/// The types of exchange that can be declared. A delayed exchange takes its way of matching from one of the others.
pub const EXCHANGE_KINDS: [&str; 8] = [
    "direct",
    "fanout",
    "topic",
    "headers",
    "x-consistent-hash",
    DEDUPLICATING_EXCHANGE,
    DELAYED_EXCHANGE,
    FEDERATION_EXCHANGE,
];

impl Matcher {
    pub fn check_kind(kind: &str) -> Result<()> {
        if !EXCHANGE_KINDS.contains(&kind) {
            refuse!(PreconditionFailed, "unknown exchange type '{kind}'");
        }
        Ok(())
    }

    pub fn new(exchange: &ExchangeDefinition) -> Result<Self> {
        let (kind, arguments) = (exchange.matching_kind(), exchange.arguments.view());
        Self::check_kind(kind)?;
        Ok(match kind {
            "direct" => Self::Direct(Map::default()),
            "fanout" | DEDUPLICATING_EXCHANGE => Self::Fanout(Destinations::default()),
            "topic" => Self::Topic(Trie::default()),
            "headers" => Self::Headers(HeaderBindings::default()),
            "x-consistent-hash" => Self::ConsistentHash(HashRing::new(arguments)?),
            FEDERATION_EXCHANGE => Self::Federation(Destinations::default(), HopLimit::new(arguments)?.into()),
            _ => refuse!(PreconditionFailed, "an exchange of type '{kind}' needs '{DELAYED_TYPE}'"),
        })
    }

    /// Whether an exchange of this type would take a binding with this key and these arguments.
    pub fn check_binding(exchange: &ExchangeDefinition, binding: &BindingDefinition) -> Result<()> {
        let plain = Binding::plain(Destination::Queue(QueueKey::default()), &binding.routing_key);
        Self::new(exchange)?.add(&Binding { arguments: binding.arguments.clone(), ..plain }, &binding.destination)
    }

    /// Whether two messages with the same routing keys always match the same bindings.
    pub fn goes_by_key(&self) -> bool {
        matches!(self, Self::Direct(_) | Self::Fanout(_) | Self::Topic(_))
    }

    /// `binding` must be new. After an error nothing has changed.
    pub fn add(&mut self, binding: &Binding, destination_name: &str) -> Result<()> {
        let key = binding.routing_key.as_bytes();
        match self {
            Self::Direct(keys) => keys.entry(key.into()).or_default().add(binding.destination),
            Self::Fanout(all) | Self::Federation(all, _) => all.add(binding.destination),
            Self::Topic(trie) => trie.add(key, binding.destination),
            Self::Headers(bindings) => bindings.add(binding)?,
            Self::ConsistentHash(ring) => ring.add(binding, destination_name)?,
        }
        Ok(())
    }

    /// `binding` must have been added.
    pub fn remove(&mut self, binding: &Binding) {
        let key = binding.routing_key.as_bytes();
        match self {
            Self::Direct(keys) => {
                keys[key].remove(binding.destination);
                if keys[key].is_empty() {
                    keys.swap_remove(key);
                }
            }
            Self::Fanout(all) | Self::Federation(all, _) => all.remove(binding.destination),
            Self::Topic(trie) => trie.remove(key, binding.destination),
            Self::Headers(bindings) => bindings.remove(binding),
            Self::ConsistentHash(ring) => ring.remove(binding),
        }
    }

    /// Appends the destinations of the bindings that match, perhaps with repeats. `message` is a new number for each.
    /// Returns how many bindings or parts of patterns were tried. `visits` counts those of topic patterns for the whole
    /// message, and past [`TOPIC_VISITS_MAX`] not all matches are found.
    #[inline]
    pub fn find(&self, envelope: &Envelope, message: u64, visits: &mut usize, found: &mut Vec<Destination>) -> usize {
        let mut tried = 0;
        match self {
            Self::Direct(keys) => envelope.for_each_key(|key| {
                if let Some(destinations) = keys.get(key) {
                    destinations.append_to(found, message);
                }
            }),
            Self::Fanout(all) => all.append_to(found, message),
            Self::Topic(trie) => envelope.for_each_key(|key| {
                let visited = trie.find(key, message, TOPIC_VISITS_MAX.saturating_sub(*visits), found);
                (tried, *visits) = (tried + visited, *visits + visited);
            }),
            Self::Headers(bindings) => tried = bindings.find(envelope.properties.headers.unwrap_or_default(), found),
            Self::ConsistentHash(ring) => {
                found.extend(ring.find(envelope));
                tried = ring.len();
            }
            Self::Federation(all, limit) if limit.lets_pass(envelope.properties.headers.unwrap_or_default()) => {
                all.append_to(found, message)
            }
            Self::Federation(..) => {}
        }
        tried
    }
}
