//! The consistent-hash exchange, by weighted rendezvous hashing.
//!
//! Each destination scores the key, and the best score wins. The choice depends only on names and weights, so it is
//! the same after a restart, and adding or removing a queue moves only that queue's keys.

use crate::catalog::binding::Binding;
use crate::keys::{Destination, Map};
use crate::message::envelope::Envelope;
use crate::refusal::{Result, refuse};
use crate::settings::schema::{HASH_HEADER, HASH_PROPERTY};
use leveret_codec::{Table, Value};

pub(crate) struct HashRing {
    field: HashedField,
    /// The bindings to each destination, oldest first. Only a destination's oldest binding gives it a weight.
    members: Map<Destination, Vec<Member>>,
}

enum HashedField {
    RoutingKey,
    Header(Vec<u8>),
    CorrelationId,
    MessageId,
    Timestamp,
}

struct Member {
    binding: Binding,
    name_hash: u32,
    weight: f64,
}

impl HashRing {
    pub fn new(arguments: Table) -> Result<Self> {
        let field = match (arguments.get(HASH_HEADER), arguments.get(HASH_PROPERTY)) {
            (None, None) => HashedField::RoutingKey,
            (Some(_), Some(_)) => refuse!(PreconditionFailed, "hash-header and hash-property are mutually exclusive"),
            (Some(Value::String(header)), None) => HashedField::Header(header.to_vec()),
            (Some(other), None) => {
                refuse!(PreconditionFailed, "invalid type '{}' for arg 'hash-header'", other.type_name())
            }
            (None, Some(Value::String(b"correlation_id"))) => HashedField::CorrelationId,
            (None, Some(Value::String(b"message_id"))) => HashedField::MessageId,
            (None, Some(Value::String(b"timestamp"))) => HashedField::Timestamp,
            (None, Some(other)) => refuse!(PreconditionFailed, "Unsupported property: {other}"),
        };
        Ok(Self { field, members: Map::default() })
    }

    pub fn add(&mut self, binding: &Binding, destination_name: &str) -> Result<()> {
        let weight = match binding.routing_key.parse::<i64>() {
            Ok(weight @ 1..) => weight as f64,
            Ok(_) => refuse!(PreconditionFailed, "The binding key must be greater than 0"),
            Err(_) => {
                refuse!(PreconditionFailed, "The binding key must be an integer: <<\"{}\">>", binding.routing_key)
            }
        };
        let name_hash = crc32fast::hash(destination_name.as_bytes());
        self.members.entry(binding.destination).or_default().push(Member {
            binding: binding.clone(),
            name_hash,
            weight,
        });
        Ok(())
    }

    pub fn remove(&mut self, binding: &Binding) {
        let members = &mut self.members[&binding.destination];
        members.retain(|member| member.binding != *binding);
        if members.is_empty() {
            self.members.swap_remove(&binding.destination);
        }
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn find(&self, envelope: &Envelope) -> Option<Destination> {
        let properties = envelope.properties;
        let key_hash = match &self.field {
            HashedField::RoutingKey => crc32fast::hash(envelope.routing_key),
            HashedField::CorrelationId => crc32fast::hash(properties.correlation_id.unwrap_or_default()),
            HashedField::MessageId => crc32fast::hash(properties.message_id.unwrap_or_default()),
            HashedField::Timestamp => crc32fast::hash(&properties.timestamp.unwrap_or_default().to_be_bytes()),
            HashedField::Header(name) => match properties.headers.and_then(|headers| headers.get(name)) {
                Some(Value::String(bytes) | Value::Bytes(bytes)) => crc32fast::hash(bytes),
                other => crc32fast::hash(other.unwrap_or(Value::Void).to_string().as_bytes()),
            },
        };
        let scores = self.members.values().map(|members| &members[0]).map(|member| {
            (member.weight / -uniform(u64::from(member.name_hash) << 32 | u64::from(key_hash)).ln(), member)
        });
        scores.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, member)| member.binding.destination)
    }
}

/// SplitMix64's finalizer, scaled into (0, 1). Spelled out, because keys must keep their queues across releases.
fn uniform(mut bits: u64) -> f64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    (((bits ^ bits >> 31) >> 12) as f64 + 0.5) / (1u64 << 52) as f64
}
