//! What a policy may set, and who wins when a queue's own argument sets the same.

use crate::definition::{PolicyDefinition, PolicyKind, QueueDefinition, QueueKind};
use crate::error::{Result, refuse};
use crate::topology::TTL_MS_MAX;
use leveret_wire::{TableBuf, Value};
use serde_json::Value as Json;

pub(crate) type Settings = serde_json::Map<String, Json>;

#[derive(Clone, Copy)]
enum Rule {
    Range(i64, i64),
    Name,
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
            Some(Rule::Range(i64::MIN, _)) => "an integer".into(),
            Some(Rule::Range(min, i64::MAX)) => format!("an integer of at least {min}"),
            Some(Rule::Range(min, max)) => format!("an integer from {min} to {max}"),
            Some(Rule::Name) => "a string of at most 255 bytes".into(),
            Some(Rule::OneOf(choices)) => format!("one of {}", choices.join(", ")),
        };
        refuse!(PreconditionFailed, "Validation failed\n\n{value} is not a valid {key}: expected {expected}\n");
    }
    Ok(())
}

/// A negative limit means none.
pub(super) fn stricter(a: i64, b: i64) -> i64 {
    if a < 0 || b < 0 { a.max(b) } else { a.min(b) }
}

/// The arguments that a queue acts on. Of two numbers the stricter wins; of two other values the queue's own, except
/// for a quorum queue's overflow. Those are RabbitMQ's rules.
pub(super) fn with_policies(queue: &QueueDefinition, settings: &Settings) -> TableBuf {
    let (own, mut merged) = (queue.arguments.view(), TableBuf::default());
    for (key, setting) in settings {
        let name = format!("x-{key}");
        let value = match (own.get(&name), setting.as_i64(), setting.as_str()) {
            (own, Some(number), _) => {
                Value::I64(own.and_then(Value::as_integer).map_or(number, |own| stricter(own, number)))
            }
            (None, _, Some(text)) => Value::text(text),
            (Some(_), _, Some(text)) if key == "overflow" && queue.kind == QueueKind::Quorum => Value::text(text),
            _ => continue,
        };
        merged.push(name, value);
    }
    // A look-up finds the first value under a key, so these only fill the gaps.
    own.iter().for_each(|(key, value)| merged.push(key, value));
    merged
}
