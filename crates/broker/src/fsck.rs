//! What a check of a stopped data folder needs to know of its definitions and of the broker's own messages.

use crate::batch::builder::BatchBuilder;
use crate::broker::Broker;
use crate::conditions::Now;
use crate::config::BrokerConfig;
use crate::definition::{Contents, Definition, QueueDefinition, QueueKind, VhostDefinition};
use crate::manage::restore;
use crate::message::note::Act;
use leveret_codec::{Message, Properties, Table};
use leveret_store::{DefinitionId, Departure, Store};
use std::collections::{BTreeMap, HashMap};

/// A definition as people know it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Label {
    /// As in `queue`, or `delayed messages of exchange`.
    pub kind: String,
    pub vhost: Option<String>,
    pub name: String,
    /// It belongs to history or the audit, which nobody has defined, and which hold no message on its way.
    pub is_history: bool,
}

#[derive(Default)]
pub struct DefinitionCheck {
    /// Of every definition that decodes.
    pub labels: BTreeMap<DefinitionId, Label>,
    /// Those that must go if a broker is to start, and why.
    pub unusable: BTreeMap<DefinitionId, String>,
}

impl DefinitionCheck {
    /// Puts each definition into effect, in a broker that never runs.
    pub fn of(store: &Store) -> Self {
        let (mut check, mut latest) = (Self::default(), HashMap::new());
        for (id, body) in store.definitions() {
            match Definition::decode(body) {
                Ok(definition) => {
                    let label = label_of(&definition);
                    // The earlier definition's deletion was lost, and it would hide behind its successor.
                    if let Some(earlier) = latest.insert((label.clone(), distinction(id, &definition)), id) {
                        check.unusable.insert(earlier, "a later one has the same name".into());
                    }
                    check.labels.insert(id, label);
                }
                Err(cause) => drop(check.unusable.insert(id, format!("it does not decode: {cause}"))),
            }
        }
        let records = BatchBuilder::new(store.next_epoch(), store.next_definition());
        let mut broker = Broker::blank(BrokerConfig::default(), records, Now::default(), [0; 32]);
        for (id, body) in store.definitions() {
            if !check.unusable.contains_key(&id)
                && let Err(cause) = Definition::decode(body).and_then(|it| restore::one(&mut broker, id, it, store))
            {
                check.unusable.insert(id, cause);
            }
        }
        check
    }

    pub fn is_usable(&self, id: DefinitionId) -> bool {
        self.labels.contains_key(&id) && !self.unusable.contains_key(&id)
    }

    pub fn is_history(&self, id: DefinitionId) -> bool {
        self.labels.get(&id).is_some_and(|label| label.is_history)
    }

    pub fn has_vhost(&self, name: &str) -> bool {
        self.labels.values().any(|label| label.kind == VHOST && label.name == name)
    }
}

const VHOST: &str = "vhost";

fn label_of(definition: &Definition) -> Label {
    let (kind, vhost, name) = match definition {
        Definition::Vhost(vhost) => (VHOST.into(), None, vhost.name.clone()),
        Definition::User(user) => ("user".into(), None, user.name.clone()),
        Definition::Parameter { name, .. } => ("parameter".into(), None, name.clone()),
        Definition::Exchange { vhost, exchange } => ("exchange".into(), Some(vhost), exchange.name.clone()),
        Definition::Queue { vhost, queue } => ("queue".into(), Some(vhost), queue.name.clone()),
        Definition::Policy { vhost, policy } => ("policy".into(), Some(vhost), policy.name.clone()),
        Definition::Shovel(shovel) => ("shovel".into(), Some(&shovel.vhost), shovel.name.clone()),
        Definition::Binding { vhost, binding } => {
            let (source, key, kind) = (&binding.source, &binding.routing_key, binding.destination_kind.name());
            (format!("binding from '{source}' with key '{key}' to {kind}"), Some(vhost), binding.destination.clone())
        }
        Definition::Volume { vhost, volume } => {
            (format!("history of {}", volume.source_kind.name()), Some(vhost), volume.source.clone())
        }
        Definition::Horizon { vhost, .. } => ("start of the history of vhost".into(), None, vhost.clone()),
        Definition::Audit { .. } => ("log".into(), None, "audit".into()),
        Definition::Bookmark(bookmark) => ("unfinished rewind".into(), None, format!("{:016x}", bookmark.route)),
        Definition::Internal { vhost, queue } => {
            let contents = match queue.contents {
                Contents::Delayed => "delayed messages of".into(),
                Contents::DeduplicationKeys => "deduplication keys of".into(),
                Contents::Lost(reason) => format!("lost and found ({}) of", reason.name()),
                Contents::Expired => "expired".into(),
                Contents::Deleted => "deleted".into(),
            };
            (format!("{contents} {}", queue.owner_kind.name()), Some(vhost), queue.owner.clone())
        }
    };
    let is_history = matches!(
        definition,
        Definition::Volume { .. } | Definition::Horizon { .. } | Definition::Audit { .. } | Definition::Bookmark(_)
    );
    Label { kind, vhost: vhost.cloned(), name, is_history }
}

/// What tells apart two definitions that may have one label.
fn distinction(id: DefinitionId, definition: &Definition) -> Vec<u8> {
    match definition {
        Definition::Policy { policy, .. } => vec![policy.kind as u8],
        Definition::Binding { .. } => definition.encode(),
        Definition::Bookmark(_) | Definition::Volume { .. } => id.0.to_le_bytes().into(),
        Definition::Internal { queue, .. } if queue.contents.abandoned_for().is_some() => id.0.to_le_bytes().into(),
        _ => Vec::new(),
    }
}

/// The stored form of a virtual host.
pub fn plain_vhost(name: &str, description: &str) -> Vec<u8> {
    Definition::Vhost(VhostDefinition { name: name.into(), description: description.into(), ..Default::default() })
        .encode()
}

/// The stored form of a durable queue with no arguments.
pub fn plain_queue(vhost: &str, name: &str) -> Vec<u8> {
    let queue = QueueDefinition { name: name.into(), kind: QueueKind::Classic, durable: true, ..Default::default() };
    Definition::Queue { vhost: vhost.into(), queue }.encode()
}

/// Whether a message from a queue of unknown purpose is an item of history or an entry of the audit.
pub fn is_item(message: &Message) -> bool {
    Departure::of(message).is_some() || Act::of(message).is_some()
}

/// What was published, for any other such message. `None` if it is a deduplication key.
pub fn as_published(message: Message) -> Option<Message> {
    let parts = message.parts();
    if !parts.exchange.is_empty() || !parts.routing_key.is_empty() {
        return Some(message);
    }
    if parts.received_at == 0 {
        return None;
    }
    let is_lost = |inner: &Message| {
        let parts = inner.parts();
        Properties::parse(parts.properties).is_ok()
            && Table::parse(parts.annotations).is_ok_and(|annotations| annotations.get("loss").is_some())
    };
    Message::from_bytes(parts.body).filter(is_lost).or(Some(message))
}
