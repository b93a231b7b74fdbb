//! Virtual hosts, and declaring, binding and deleting what is in them.

mod arguments;
mod bindings;
mod equivalence;
mod exchanges;
mod queues;

pub(crate) use arguments::{TTL_MS_MAX, check_consumer_arguments, known_arguments};
pub(crate) use bindings::Binding;
pub(crate) use exchanges::{ALTERNATE, Exchange};
pub use queues::{DeleteConditions, QueueRequest};

use crate::definition::{Definition, DestinationKind, ExchangeDefinition, VhostDefinition};
use crate::policy::Policy;
use crate::routing::Destination;
use crate::traffic::{Octets, Traffic};
use crate::{Engine, ExchangeKey, Map, QueueKey};
use leveret_store::{DefinitionId, Record};
use std::rc::Rc;

pub(crate) const RESERVED_PREFIX: &str = "amq.";

/// Every virtual host has these, so they are never stored: name, type, and whether it is internal.
const STANDARD_EXCHANGES: [(&str, &str, bool); 7] = [
    ("", "direct", false),
    ("amq.direct", "direct", false),
    ("amq.fanout", "fanout", false),
    ("amq.headers", "headers", false),
    ("amq.match", "headers", false),
    ("amq.rabbitmq.trace", "topic", true),
    ("amq.topic", "topic", false),
];

pub(crate) struct Vhost {
    pub id: DefinitionId,
    pub definition: VhostDefinition,
    pub exchanges: Map<Box<str>, ExchangeKey>,
    pub queues: Map<Box<str>, QueueKey>,
    /// Those of lost and found, by the name of their source.
    pub bins: Map<Box<str>, Vec<QueueKey>>,
    /// Highest priority first.
    pub policies: Vec<Rc<Policy>>,
    /// Of channels and connections that have closed, and of publishes from outside any.
    pub past_traffic: Traffic,
    pub past_octets: Octets,
}

impl Vhost {
    pub fn find(&self, kind: DestinationKind, name: &str) -> Option<Destination> {
        match kind {
            DestinationKind::Queue => self.queues.get(name).copied().map(Destination::Queue),
            DestinationKind::Exchange => self.exchanges.get(name).copied().map(Destination::Exchange),
        }
    }
}

impl Engine {
    pub(crate) fn install_vhost(&mut self, id: DefinitionId, definition: VhostDefinition) {
        let name = definition.name.clone();
        let (exchanges, queues, bins, policies, past_traffic, past_octets) = Default::default();
        let vhost =
            self.vhosts.insert(Vhost { id, definition, exchanges, queues, bins, policies, past_traffic, past_octets });
        self.vhost_names.insert(name, vhost);
        for (name, kind, internal) in STANDARD_EXCHANGES {
            let (name, kind, arguments) = (name.into(), kind.into(), Default::default());
            let definition = ExchangeDefinition { name, kind, durable: true, auto_delete: false, internal, arguments };
            self.install_exchange(vhost, None, definition).expect("the standard exchanges are sound");
        }
    }

    pub(crate) fn define(&mut self, id: DefinitionId, definition: &Definition) {
        self.log.define(id, definition);
        self.topology_ticket = self.log.durable_ticket();
    }

    /// `None` stands for something that was never stored.
    pub(crate) fn undefine(&mut self, id: Option<DefinitionId>) {
        if let Some(id) = id {
            self.log.push_durable(Record::Undefine { id });
            self.topology_ticket = self.log.durable_ticket();
        }
    }
}
