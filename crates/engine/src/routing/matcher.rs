//! An exchange's bindings, indexed as its type needs.

use super::hash::HashRing;
use super::headers::HeaderBindings;
use super::topic::Trie;
use super::{Destination, Destinations, Envelope};
use crate::error::{Result, refuse};
use crate::topology::Binding;
use crate::{Map, deduplication, delay};
use leveret_wire::Table;

pub(crate) enum Matcher {
    Direct(Map<Box<[u8]>, Destinations>),
    Fanout(Destinations),
    Topic(Trie),
    Headers(HeaderBindings),
    ConsistentHash(HashRing),
}

impl Matcher {
    /// The last takes its way of matching from one of the others.
    pub const KINDS: [&str; 7] = [
        "direct",
        "fanout",
        "topic",
        "headers",
        "x-consistent-hash",
        deduplication::EXCHANGE_KIND,
        delay::EXCHANGE_KIND,
    ];

    pub fn check_kind(kind: &str) -> Result<()> {
        if !Self::KINDS.contains(&kind) {
            refuse!(PreconditionFailed, "unknown exchange type '{kind}'");
        }
        Ok(())
    }

    pub fn new(kind: &str, arguments: Table) -> Result<Self> {
        Self::check_kind(kind)?;
        Ok(match kind {
            "direct" => Self::Direct(Map::default()),
            "fanout" | deduplication::EXCHANGE_KIND => Self::Fanout(Destinations::default()),
            "topic" => Self::Topic(Trie::default()),
            "headers" => Self::Headers(HeaderBindings::default()),
            "x-consistent-hash" => Self::ConsistentHash(HashRing::new(arguments)?),
            _ => refuse!(PreconditionFailed, "an exchange of type '{kind}' needs '{}'", delay::KIND_ARGUMENT),
        })
    }

    /// `binding` must be new. After an error nothing has changed.
    pub fn add(&mut self, binding: &Binding, destination_name: &str) -> Result<()> {
        let key = binding.routing_key.as_bytes();
        match self {
            Self::Direct(keys) => keys.entry(key.into()).or_default().add(binding.destination),
            Self::Fanout(all) => all.add(binding.destination),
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
            Self::Fanout(all) => all.remove(binding.destination),
            Self::Topic(trie) => trie.remove(key, binding.destination),
            Self::Headers(bindings) => bindings.remove(binding),
            Self::ConsistentHash(ring) => ring.remove(binding),
        }
    }

    /// Appends the destinations of the bindings that match, perhaps with repeats. `stamp` is new for each message.
    #[inline]
    pub fn find(&mut self, envelope: &Envelope, stamp: u64, found: &mut Vec<Destination>) {
        match self {
            Self::Direct(keys) => envelope.for_each_key(|key| {
                if let Some(destinations) = keys.get_mut(key) {
                    destinations.append_to(found, stamp);
                }
            }),
            Self::Fanout(all) => all.append_to(found, stamp),
            Self::Topic(trie) => envelope.for_each_key(|key| trie.find(key, stamp, found)),
            Self::Headers(bindings) => bindings.find(envelope.properties.headers.unwrap_or_default(), found),
            Self::ConsistentHash(ring) => found.extend(ring.find(envelope)),
        }
    }
}
