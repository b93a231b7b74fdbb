//! What a policy may set, and who wins when a queue's own argument sets the same.

use crate::definition::{PolicyDefinition, PolicyKind, QueueKind};
use crate::error::{Result, refuse};
use crate::queue::RETRY_TYPES;
use crate::routing::Matcher;
use crate::topology::TTL_MS_MAX;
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

/// Each key, its values, and whether an operator policy may set it.
const KEYS: &[(&str, Rule, bool)] = &[
    ("alternate-exchange", Rule::Name, false),
    ("dead-letter-exchange", Rule::Name, false),
    ("dead-letter-routing-key", Rule::Name, false),
    ("dead-letter-strategy", Rule::OneOf(&["at-most-once", "at-least-once"]), false),
    ("message-ttl", Rule::Range(0, TTL_MS_MAX), true),
    ("expires", Rule::Range(1, TTL_MS_MAX), true),
    ("max-length", COUNT, true),
    ("max-length-bytes", COUNT, true),
    ("overflow", Rule::OneOf(&["drop-head", "reject-publish", "reject-publish-dlx"]), true),
    ("delivery-limit", Rule::Range(i64::MIN, i64::MAX), true),
    ("consumer-timeout", COUNT, false),
    ("delayed-type", Rule::OneOf(Matcher::KINDS.split_at(Matcher::KINDS.len() - 1).0), false),
    ("delayed-retry-type", Rule::OneOf(RETRY_TYPES), false),
    ("delayed-retry-min", Rule::Range(1, TTL_MS_MAX), false),
    ("delayed-retry-max", Rule::Range(1, TTL_MS_MAX), false),
    ("delayed-retry-multiplier", Rule::Factor, false),
    ("message-deduplication", Rule::Flag, false),
    ("lost-and-found", Rule::Flag, false),
    ("cache-size", POSITIVE, false),
    ("cache-ttl", Rule::Range(1, TTL_MS_MAX), false),
    // These tune RabbitMQ's storage and placement, and change nothing that a client of Leveret can see.
    ("queue-mode", Rule::OneOf(&["default", "lazy"]), false),
    ("queue-version", Rule::Range(1, 2), true),
    ("max-in-memory-length", COUNT, true),
    ("max-in-memory-bytes", COUNT, true),
    ("queue-leader-locator", Rule::Name, false),
    ("queue-master-locator", Rule::Name, false),
    ("target-group-size", POSITIVE, true),
    // These are for streams, of which there are none.
    ("max-age", Rule::Name, false),
    ("stream-max-segment-size-bytes", COUNT, false),
    ("stream-filter-size-bytes", POSITIVE, false),
    ("initial-cluster-size", POSITIVE, false),
];

fn rule(kind: PolicyKind, key: &str) -> Option<Rule> {
    let allowed = KEYS.iter().filter(|(_, _, for_operators)| kind == PolicyKind::User || *for_operators);
    allowed.filter(|(name, ..)| *name == key).map(|&(_, rule, _)| rule).next()
}

pub fn is_policy_key(kind: PolicyKind, key: &str) -> bool {
    rule(kind, key).is_some()
}

pub(super) fn check(policy: &PolicyDefinition) -> Result<()> {
    crate::names::check_name("policy", &policy.name)?;
    if policy.settings.is_empty() {
        refuse!(PreconditionFailed, "Validation failed\n\nno policy provided\n");
    }
    for (key, value) in &policy.settings {
        let expected = match rule(policy.kind, key) {
            None => refuse!(
                PreconditionFailed,
                "Validation failed\n\n{{\"{key}\": {value}}} are not recognised policy settings\n"
            ),
            Some(Rule::Range(min, max)) if value.as_i64().is_some_and(|n| (min..=max).contains(&n)) => continue,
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

/// The arguments that a queue (of this `kind`) or an exchange acts on. Of two limits the stricter wins; of two other
/// values its own, except for a quorum queue's overflow. Those are RabbitMQ's rules.
pub(super) fn with_policies(own: Table, kind: Option<QueueKind>, settings: &Settings) -> TableBuf {
    let mut merged = TableBuf::default();
    for (key, setting) in settings {
        let name = format!("x-{key}");
        let is_limit = key == "consumer-timeout" || is_policy_key(PolicyKind::Operator, key);
        let value = match (own.get(&name), setting) {
            (Some(own), Json::Number(_)) if is_limit => match own.as_integer().zip(setting.as_i64()) {
                Some((own, set)) => Value::I64(stricter(own, set)),
                None => continue,
            },
            (Some(_), Json::String(text)) if key == "overflow" && kind == Some(QueueKind::Quorum) => Value::text(text),
            (None, Json::String(text)) => Value::text(text),
            (None, &Json::Bool(flag)) => Value::Bool(flag),
            (None, Json::Number(n)) => {
                n.as_i64().map_or_else(|| Value::F64(n.as_f64().unwrap_or_default()), Value::I64)
            }
            _ => continue,
        };
        merged.push(name, value);
    }
    // A look-up finds the first value under a key, so these only fill the gaps.
    own.iter().for_each(|(key, value)| merged.push(key, value));
    merged
}
