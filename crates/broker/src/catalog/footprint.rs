//! About how much memory each object of the topology takes: here, in the store, and in the history of its rates.

use crate::batch::budget::INTERNAL_QUEUE_BYTES;
use crate::catalog::routing::topic::words;
use crate::definition::{
    DELAYED_EXCHANGE, ExchangeDefinition, PolicyDefinition, PolicySettings, QueueDefinition, VhostDefinition,
};
use crate::pattern::Pattern;
use crate::settings::deduplication::Deduplication;
use crate::settings::order_by::KEY_LANES;
use crate::settings::schema::{CACHE_SIZE, CACHE_TTL, DEDUPLICATION, MAX_PRIORITY, ORDER_BY, RETRY_TYPE, policy_key};
use leveret_codec::{TableBuf, Value};
use serde_json::Value as Json;
use std::ops::BitOr;

/// With the store's description of a backlog.
const QUEUE_BYTES: u64 = 3400;
/// In a backlog each priority has several extents.
const PRIORITY_BYTES: u64 = 2048;
/// All lanes of keys are in use at once, and in a backlog each has several extents.
const KEY_LANE_BYTES: u64 = 4096;
/// Retries have two lanes of their own.
const RETRY_BYTES: u64 = 2 * PRIORITY_BYTES;
const EXCHANGE_BYTES: u64 = 1536;
/// The internal queue of delayed messages or of keys, with its extents. It is made when a publish needs it, which is
/// too late to refuse it.
const STORE_BYTES: u64 = INTERNAL_QUEUE_BYTES + 2 * PRIORITY_BYTES;
const BINDING_BYTES: u64 = 512;
const POLICY_BYTES: u64 = 1024;
/// For each value, with its share of a map's node.
const JSON_BYTES: u64 = 128;
/// A topic exchange has a node for each word of a binding's key.
const WORD_BYTES: u64 = 256;
/// Names and arguments are kept as they came, in indexes, and encoded for the store.
const COPIES: u64 = 4;

/// What policies can switch on that takes memory in each queue or exchange.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Extras {
    retries: bool,
    exchange_keys: bool,
    queue_keys: bool,
}

impl Extras {
    pub fn of(settings: &PolicySettings) -> Self {
        let get = |argument| settings.get(policy_key(argument));
        Self {
            retries: get(RETRY_TYPE).is_some(),
            exchange_keys: get(DEDUPLICATION) == Some(&Json::Bool(true)),
            queue_keys: get(CACHE_SIZE).or(get(CACHE_TTL)).is_some(),
        }
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }
}

impl BitOr for Extras {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            retries: self.retries || other.retries,
            exchange_keys: self.exchange_keys || other.exchange_keys,
            queue_keys: self.queue_keys || other.queue_keys,
        }
    }
}

fn text_bytes(name: &str, arguments: &TableBuf) -> u64 {
    COPIES * (name.len() + arguments.view().as_bytes().len()) as u64
}

/// Beside its exchanges.
pub(crate) fn of_vhost(VhostDefinition { description, tags, .. }: &VhostDefinition) -> u64 {
    tags.iter().chain([description]).map(|text| JSON_BYTES + COPIES * text.len() as u64).sum()
}

pub(crate) fn of_queue(
    QueueDefinition { name, arguments, former_arguments, .. }: &QueueDefinition,
    extras: Extras,
) -> u64 {
    let has = |argument| arguments.view().get(argument).is_some();
    let priorities = arguments.view().get(MAX_PRIORITY).and_then(Value::as_integer).unwrap_or(0).clamp(0, 255) as u64;
    let former_bytes = former_arguments.iter().map(|former| text_bytes("", former)).sum::<u64>();
    let lanes_bytes = if has(ORDER_BY) { u64::from(KEY_LANES) * KEY_LANE_BYTES } else { priorities * PRIORITY_BYTES };
    let retry_bytes = if extras.retries || has(RETRY_TYPE) { RETRY_BYTES } else { 0 };
    let keys_bytes = if extras.queue_keys || has(CACHE_SIZE) || has(CACHE_TTL) { STORE_BYTES } else { 0 };
    QUEUE_BYTES + lanes_bytes + retry_bytes + keys_bytes + text_bytes(name, arguments) + former_bytes
}

pub(crate) fn of_exchange(
    exchange @ ExchangeDefinition { name, kind, arguments, .. }: &ExchangeDefinition,
    extras: Extras,
) -> u64 {
    let has_keys =
        extras.exchange_keys || Deduplication::of_exchange(exchange.matching_kind(), arguments.view()).is_some();
    EXCHANGE_BYTES
        + STORE_BYTES * (u64::from(kind == DELAYED_EXCHANGE) + u64::from(has_keys))
        + text_bytes(name, arguments)
}

pub(crate) fn of_binding(source: &ExchangeDefinition, routing_key: &str, arguments: &TableBuf) -> u64 {
    let words = if source.matching_kind() == "topic" { words(routing_key.as_bytes()).count() } else { 0 };
    BINDING_BYTES + words as u64 * WORD_BYTES + text_bytes(routing_key, arguments)
}

fn of_json(value: &Json) -> u64 {
    JSON_BYTES
        + match value {
            Json::String(text) => COPIES * text.len() as u64,
            Json::Array(items) => items.iter().map(of_json).sum(),
            Json::Object(fields) => fields.iter().map(of_field).sum(),
            _ => 0,
        }
}

pub(crate) fn of_field((name, value): (&String, &Json)) -> u64 {
    JSON_BYTES + COPIES * name.len() as u64 + of_json(value)
}

pub(crate) fn of_policy(
    PolicyDefinition { name, pattern, settings, .. }: &PolicyDefinition,
    compiled: &Pattern,
) -> u64 {
    POLICY_BYTES
        + COPIES * (name.len() + pattern.len()) as u64
        + settings.iter().map(of_field).sum::<u64>()
        + compiled.bytes()
}
