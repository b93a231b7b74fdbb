//! What a policy may set, and who wins when a queue's own argument sets the same.

use crate::deduplication;
use crate::definition::{ApplyTo, PolicyDefinition, PolicyKind, QueueKind};
use crate::error::{Result, refuse};
use crate::queue::RETRY_TYPES;
use crate::topology::TTL_MS_MAX;
use Origin::{Leveret, Operator, User};
use leveret_wire::{Table, TableBuf, Value};
use serde_json::Value as Json;

pub(crate) type Settings = serde_json::Map<String, Json>;

#[derive(Clone, Copy)]
enum Rule {
    Range(i64, i64),
    Name,
    Flag,
    /// A number of at least 1.
    Factor,
    OneOf(&'static [&'static str]),
}

const COUNT: Rule = Rule::Range(0, i64::MAX);
const POSITIVE: Rule = Rule::Range(1, i64::MAX);

/// Who knows a key, and who may set it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// RabbitMQ 4.2, in a policy or an operator policy.
    Operator,
    /// RabbitMQ 4.2 or its deduplication plugin, in a policy.
    User,
    /// Leveret alone, in a policy.
    Leveret,
}

const KEYS: &[(&str, Rule, Origin)] = &[
    ("alternate-exchange", Rule::Name, User),
    ("dead-letter-exchange", Rule::Name, User),
    ("dead-letter-routing-key", Rule::Name, User),
    ("dead-letter-strategy", Rule::OneOf(&["at-most-once", "at-least-once"]), User),
    ("message-ttl", COUNT, Operator),
    ("expires", POSITIVE, Operator),
    ("max-length", COUNT, Operator),
    ("max-length-bytes", COUNT, Operator),
    ("overflow", Rule::OneOf(&["drop-head", "reject-publish", "reject-publish-dlx"]), Operator),
    ("delivery-limit", Rule::Range(i64::MIN, i64::MAX), Operator),
    ("consumer-timeout", COUNT, User),
    ("delayed-retry-type", Rule::OneOf(RETRY_TYPES), Leveret),
    ("delayed-retry-min", Rule::Range(1, TTL_MS_MAX), Leveret),
    ("delayed-retry-max", Rule::Range(1, TTL_MS_MAX), Leveret),
    ("delayed-retry-multiplier", Rule::Factor, Leveret),
    ("lost-and-found", Rule::Flag, Leveret),
    ("message-deduplication", Rule::Flag, Leveret),
    ("deduplication-key", Rule::OneOf(deduplication::KEYS), Leveret),
    ("cache-size", POSITIVE, Leveret),
    ("cache-ttl", Rule::Range(1, TTL_MS_MAX), Leveret),
    // The deduplication plugin spells its keys as it does its arguments.
    ("x-message-deduplication", Rule::Flag, User),
    ("x-cache-size", POSITIVE, User),
    ("x-cache-ttl", Rule::Range(1, TTL_MS_MAX), User),
    ("x-cache-persistence", Rule::OneOf(&["disk", "memory"]), User),
    // These tune RabbitMQ's storage and placement, and change nothing that a client of Leveret can see.
    ("queue-mode", Rule::OneOf(&["default", "lazy"]), User),
    ("queue-version", Rule::Range(1, 2), Operator),
    ("max-in-memory-length", COUNT, Operator),
    ("max-in-memory-bytes", COUNT, Operator),
    ("queue-leader-locator", Rule::Name, User),
    ("queue-master-locator", Rule::Name, User),
    ("target-group-size", POSITIVE, Operator),
    // These are for streams, of which there are none.
    ("max-age", Rule::Name, User),
    ("stream-max-segment-size-bytes", COUNT, User),
    ("stream-filter-size-bytes", POSITIVE, User),
    ("initial-cluster-size", COUNT, User),
];

fn rule(kind: PolicyKind, key: &str) -> Option<Rule> {
    let &(_, rule, origin) = KEYS.iter().find(|(name, ..)| *name == key)?;
    (kind == PolicyKind::User || origin == Operator).then_some(rule)
}

pub fn is_policy_key(kind: PolicyKind, key: &str) -> bool {
    rule(kind, key).is_some()
}

/// RabbitMQ 4.2 refuses these keys in a new policy. In an old one they still keep it from quorum queues, so an import
/// keeps them.
pub fn is_retired_policy_key(key: &str) -> bool {
    key.starts_with("ha-") || key == "max-priority"
}

/// Whether RabbitMQ's queues of this type have no such setting.
pub(crate) fn is_foreign(key: &str, kind: QueueKind) -> bool {
    match key {
        "max-age" | "stream-max-segment-size-bytes" | "initial-cluster-size" => true,
        "delivery-limit" | "dead-letter-strategy" | "target-group-size" => kind == QueueKind::Classic,
        "max-in-memory-length" | "max-in-memory-bytes" => kind == QueueKind::Classic,
        "queue-mode" | "queue-master-locator" => kind == QueueKind::Quorum,
        _ => is_retired_policy_key(key) && kind == QueueKind::Quorum,
    }
}

impl PolicyDefinition {
    /// The key for which queues of this type skip the whole policy, as RabbitMQ's do. They never skip one that names
    /// their type, or that was written for Leveret.
    pub(crate) fn ruled_out_by(&self, kind: QueueKind) -> Option<&str> {
        let mut keys = self.settings.keys().map(String::as_str);
        let is_own = |key| KEYS.iter().any(|&(name, _, origin)| name == key && origin == Leveret);
        let is_meant = !matches!(self.apply_to, ApplyTo::All | ApplyTo::Queues) || keys.clone().any(is_own);
        keys.find(|key| !is_meant && is_foreign(key, kind))
    }
}

/// JSON's integers have no upper bound.
pub(super) fn integer(value: &Json) -> Option<i64> {
    value.as_i64().or(value.as_u64().map(|_| i64::MAX))
}

pub(super) fn check(policy: &PolicyDefinition, is_imported: bool) -> Result<()> {
    crate::names::check_name("policy", &policy.name)?;
    if policy.settings.is_empty() {
        refuse!(PreconditionFailed, "Validation failed\n\nno policy provided\n");
    }
    for (key, value) in &policy.settings {
        let expected = match rule(policy.kind, key) {
            None if is_imported && is_retired_policy_key(key) => continue,
            None => refuse!(
                PreconditionFailed,
                "Validation failed\n\n{{\"{key}\": {value}}} are not recognised policy settings\n"
            ),
            Some(Rule::Range(min, max)) if integer(value).is_some_and(|n| (min..=max).contains(&n)) => continue,
            Some(Rule::Name) if value.as_str().is_some_and(|name| name.len() <= 255) => continue,
            Some(Rule::OneOf(choices)) if value.as_str().is_some_and(|text| choices.contains(&text)) => continue,
            Some(Rule::Flag) if value.is_boolean() => continue,
            Some(Rule::Factor) if value.as_f64().is_some_and(|factor| factor >= 1.0) => continue,
            Some(Rule::Flag) => "true or false".into(),
            Some(Rule::Factor) => "a number of at least 1".into(),
            Some(Rule::Range(i64::MIN, _)) => "an integer".into(),
            Some(Rule::Range(min, i64::MAX)) => format!("an integer of at least {min}"),
            Some(Rule::Range(min, max)) => format!("an integer from {min} to {max}"),
            Some(Rule::Name) => "a string of at most 255 bytes".into(),
            Some(Rule::OneOf(choices)) => format!("one of {}", choices.join(", ")),
        };
        refuse!(PreconditionFailed, "Validation failed\n\n{value} is not a valid {key}: expected {expected}\n");
    }
    let wait_ms = |key| policy.settings.get(key).and_then(Json::as_i64);
    if wait_ms("delayed-retry-min").zip(wait_ms("delayed-retry-max")).is_some_and(|(min, max)| max < min) {
        refuse!(PreconditionFailed, "Validation failed\n\ndelayed-retry-max is less than delayed-retry-min\n");
    }
    Ok(())
}

/// A negative limit means none.
pub(super) fn stricter(a: i64, b: i64) -> i64 {
    if a < 0 || b < 0 { a.max(b) } else { a.min(b) }
}

/// What a policy is applied to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject<'a> {
    Queue(QueueKind),
    Exchange { kind: &'a str },
}

/// The argument that a policy key stands for. The plugin's keys reach only what they do in the plugin.
fn argument_name(key: &str, subject: Subject) -> Option<String> {
    match key {
        "x-message-deduplication" => (subject == Subject::Queue(QueueKind::Classic)).then(|| key.into()),
        _ if key.starts_with("x-") => {
            (subject == Subject::Exchange { kind: deduplication::EXCHANGE_KIND }).then(|| key.into())
        }
        _ => (!is_retired_policy_key(key)).then(|| format!("x-{key}")),
    }
}

/// The arguments that a queue or an exchange acts on. Of two limits the stricter wins; of two other values its own,
/// except for a quorum queue's overflow. Those are RabbitMQ's rules.
pub(super) fn with_policies(own: Table, subject: Subject, settings: &Settings) -> TableBuf {
    let mut merged = TableBuf::default();
    for (key, setting) in settings {
        let Some(name) = argument_name(key, subject) else { continue };
        let is_limit = key == "consumer-timeout" || is_policy_key(PolicyKind::Operator, key);
        let value = match (own.get(&name), setting) {
            (Some(own), Json::Number(_)) if is_limit => match own.as_integer().zip(integer(setting)) {
                Some((own, set)) => Value::I64(stricter(own, set)),
                None => continue,
            },
            (Some(_), Json::String(text)) if key == "overflow" && subject == Subject::Queue(QueueKind::Quorum) => {
                Value::text(text)
            }
            (None, Json::String(text)) => Value::text(text),
            (None, &Json::Bool(flag)) => Value::Bool(flag),
            (None, Json::Number(n)) => {
                integer(setting).map_or_else(|| Value::F64(n.as_f64().unwrap_or_default()), Value::I64)
            }
            _ => continue,
        };
        merged.push(name, value);
    }
    // A look-up finds the first value under a key, so these only fill the gaps.
    own.iter().for_each(|(key, value)| merged.push(key, value));
    // The plugin has no such policy keys, so the cache is meant for every key, as it is once the key is chosen.
    if settings.contains_key("cache-size") || settings.contains_key("cache-ttl") {
        merged.push(deduplication::KEY_ARGUMENT, Value::text(deduplication::KEYS[0]));
    }
    merged
}
