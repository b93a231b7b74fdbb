//! The `x-` arguments of queues, consumers and exchanges: which type of queue takes each, and which values.

use super::equivalence;
use crate::definition::QueueKind::{self, Classic, Quorum};
use crate::definition::{DestinationKind, ExchangeDefinition};
use crate::error::{Resource, Result, refuse};
use crate::queue::RETRY_TYPES;
use crate::routing::Matcher;
use crate::{deduplication, delay};
use leveret_wire::{Table, Value};

/// Ten years, as in RabbitMQ.
pub(crate) const TTL_MS_MAX: i64 = 315_360_000_000;

const BOTH: &[QueueKind] = &[Classic, Quorum];
/// Arguments of streams.
const NEITHER: &[QueueKind] = &[];

/// The causes in error texts are spelled as RabbitMQ spells them.
#[derive(Clone, Copy)]
enum Rule {
    Anything,
    Flag,
    Integer {
        min: i64,
        max: i64,
        too_large: &'static str,
    },
    /// From 1 to this, as an integer or as its digits, which the deduplication plugin takes too.
    Amount(i64),
    /// A number of any type that is at least 1.
    Factor,
    /// A string that fits where a name goes on the wire.
    Name,
    OneOf(&'static [&'static str], &'static str),
}

const fn at_least(min: i64) -> Rule {
    Rule::Integer { min, max: i64::MAX, too_large: "" }
}

const fn ttl_from(min: i64) -> Rule {
    Rule::Integer { min, max: TTL_MS_MAX, too_large: "value_too_large" }
}

const LOCATORS: &[&str] = &["balanced", "client-local", "random", "least-leaders", "min-masters"];

/// Queues take these too.
const EXCHANGE_ARGUMENTS: &[(&str, &[QueueKind], Rule)] = &[
    ("x-message-deduplication", BOTH, Rule::Flag),
    ("x-cache-size", BOTH, Rule::Amount(i64::MAX)),
    ("x-cache-ttl", BOTH, Rule::Amount(TTL_MS_MAX)),
    (deduplication::KEY_ARGUMENT, BOTH, Rule::OneOf(deduplication::KEYS, "unsupported deduplication key")),
    ("x-lost-and-found", BOTH, Rule::Flag),
];

/// A declaration must agree with an existing queue on each of these. Any other argument is kept and ignored.
const ARGUMENTS: &[(&str, &[QueueKind], Rule)] = &[
    ("x-expires", BOTH, ttl_from(1)),
    ("x-message-ttl", BOTH, ttl_from(0)),
    ("x-dead-letter-exchange", BOTH, Rule::Name),
    ("x-dead-letter-routing-key", BOTH, Rule::Name),
    ("x-dead-letter-strategy", &[Quorum], Rule::OneOf(&["at-most-once", "at-least-once"], "invalid_dlx_strategy")),
    ("x-max-length", BOTH, at_least(0)),
    ("x-max-length-bytes", BOTH, at_least(0)),
    ("x-overflow", BOTH, Rule::OneOf(&["drop-head", "reject-publish", "reject-publish-dlx"], "invalid_overflow")),
    ("x-max-priority", &[Classic], Rule::Integer { min: 0, max: 255, too_large: "max_value_exceeded" }),
    ("x-delivery-limit", BOTH, at_least(i64::MIN)),
    ("x-delayed-retry-type", BOTH, Rule::OneOf(RETRY_TYPES, "unsupported retry type")),
    ("x-delayed-retry-min", BOTH, ttl_from(1)),
    ("x-delayed-retry-max", BOTH, ttl_from(1)),
    ("x-delayed-retry-multiplier", BOTH, Rule::Factor),
    EXCHANGE_ARGUMENTS[0],
    EXCHANGE_ARGUMENTS[1],
    EXCHANGE_ARGUMENTS[2],
    EXCHANGE_ARGUMENTS[3],
    EXCHANGE_ARGUMENTS[4],
    ("x-single-active-consumer", BOTH, Rule::Flag),
    ("x-queue-mode", &[Classic], Rule::OneOf(&["default", "lazy"], "unsupported queue mode")),
    ("x-queue-version", &[Classic], Rule::Integer { min: 1, max: 2, too_large: "unsupported queue version" }),
    ("x-queue-leader-locator", BOTH, Rule::OneOf(LOCATORS, "invalid_queue_locator_arg")),
    ("x-queue-master-locator", &[Classic], Rule::Anything),
    ("x-max-in-memory-length", &[Quorum], at_least(0)),
    ("x-max-in-memory-bytes", &[Quorum], at_least(0)),
    ("x-quorum-initial-group-size", &[Quorum], at_least(1)),
    ("x-max-age", NEITHER, Rule::Anything),
    ("x-stream-max-segment-size-bytes", NEITHER, Rule::Anything),
    ("x-initial-cluster-size", NEITHER, Rule::Anything),
];

const CONSUMER_ARGUMENTS: &[(&str, &[QueueKind], Rule)] =
    &[("x-priority", BOTH, at_least(i64::MIN)), ("x-stream-offset", NEITHER, Rule::Anything)];

/// Every argument that has a meaning, here or on RabbitMQ.
pub(crate) fn known_arguments(kind: DestinationKind) -> impl Iterator<Item = &'static str> + Clone {
    let (checked, others): (_, &[_]) = match kind {
        DestinationKind::Queue => (ARGUMENTS, &["x-queue-type", "x-consumer-timeout", "x-quorum-target-group-size"]),
        DestinationKind::Exchange => (
            EXCHANGE_ARGUMENTS,
            &["alternate-exchange", delay::KIND_ARGUMENT, "hash-header", "hash-property", "x-cache-persistence"],
        ),
    };
    checked.iter().map(|&(name, ..)| name).chain(others.iter().copied())
}

impl Rule {
    fn fault(self, value: Value) -> Option<String> {
        match (self, value) {
            (Self::Anything, _) | (Self::Flag, Value::Bool(_)) => None,
            (Self::Integer { min, max, too_large }, _) => match value.as_integer() {
                None => Some(format!("\"expected integer, got {}\"", value.type_name())),
                Some(0) if min > 0 => Some("{value_zero,0}".into()),
                Some(n) if n < min => Some(format!("{{value_negative,{n}}}")),
                Some(n) if n > max && too_large.contains(' ') => Some(format!("\"{too_large} '{n}'\"")),
                Some(n) => (n > max).then(|| format!("{{{too_large},{n}}}")),
            },
            (Self::Amount(max), _) => Self::Integer { min: 1, max, too_large: "value_too_large" }
                .fault(deduplication::amount(value).map_or(value, Value::I64)),
            (Self::Factor, _) if value.as_number().is_some_and(|factor| factor >= 1.0) => None,
            (Self::Factor, _) => {
                Some(format!("\"expected a number of at least 1, got {} '{value}'\"", value.type_name()))
            }
            (Self::Name, Value::String(name)) => (name.len() > 255).then(|| "longer than 255 bytes".into()),
            (Self::OneOf(choices, _), Value::String(text)) if choices.iter().any(|c| c.as_bytes() == text) => None,
            (Self::OneOf(_, cause), Value::String(_)) if cause.contains(' ') => Some(format!("\"{cause} '{value}'\"")),
            (Self::OneOf(_, cause), Value::String(_)) => Some(cause.into()),
            _ => Some(format!("{{unacceptable_type,{}}}", value.type_name())),
        }
    }
}

fn invalid<T>(queue: Resource, name: &str, cause: &str) -> Result<T> {
    refuse!(PreconditionFailed, "invalid arg '{name}' for {queue}: {cause}")
}

fn check(known: &[(&str, &[QueueKind], Rule)], queue: Resource, kind: QueueKind, arguments: Table) -> Result<()> {
    for &(name, kinds, rule) in known {
        let Some(value) = arguments.get(name) else { continue };
        if !kinds.contains(&kind) {
            refuse!(PreconditionFailed, "invalid arg '{name}' for {queue} of queue type rabbit_{}_queue", kind.name());
        }
        rule.fault(value).map_or(Ok(()), |cause| invalid(queue, name, &cause))?;
    }
    Ok(())
}

/// `None` if the arguments leave it to the default.
pub(super) fn requested_kind(queue: Resource, arguments: Table) -> Result<Option<QueueKind>> {
    const NAME: &str = "x-queue-type";
    match arguments.get(NAME) {
        None | Some(Value::String(b"undefined")) => Ok(None),
        Some(Value::String(b"classic")) => Ok(Some(Classic)),
        Some(Value::String(b"quorum")) => Ok(Some(Quorum)),
        Some(other @ Value::String(_)) => invalid(queue, NAME, &format!("\"unsupported queue type '{other}'\"")),
        Some(other) => invalid(queue, NAME, &format!("{{unacceptable_type,{}}}", other.type_name())),
    }
}

pub(super) fn check_queue_arguments(queue: Resource, kind: QueueKind, arguments: Table) -> Result<()> {
    check(ARGUMENTS, queue, kind, arguments)?;
    if arguments.get("x-dead-letter-routing-key").is_some() && arguments.get("x-dead-letter-exchange").is_none() {
        return invalid(queue, "x-dead-letter-routing-key", "routing_key_but_no_dlx_defined");
    }
    let wait_ms = |name| arguments.get(name).and_then(Value::as_integer);
    if wait_ms("x-delayed-retry-min").zip(wait_ms("x-delayed-retry-max")).is_some_and(|(min, max)| max < min) {
        return invalid(queue, "x-delayed-retry-max", "less than x-delayed-retry-min");
    }
    Ok(())
}

pub(super) fn check_exchange_arguments(exchange: Resource, definition: &ExchangeDefinition) -> Result<()> {
    let others = &Matcher::KINDS[..Matcher::KINDS.len() - 1];
    if !others.contains(&definition.matching_kind()) {
        return invalid(exchange, delay::KIND_ARGUMENT, &format!("it must be one of {}", others.join(", ")));
    }
    check(EXCHANGE_ARGUMENTS, exchange, Classic, definition.arguments.view())
}

pub(super) fn check_exchange_equivalence(
    exchange: Resource,
    received: Table,
    current: &ExchangeDefinition,
) -> Result<()> {
    let delayed_kind = (current.kind == delay::EXCHANGE_KIND).then_some(delay::KIND_ARGUMENT);
    let mut names = EXCHANGE_ARGUMENTS.iter().map(|&(name, ..)| name).chain(delayed_kind);
    names.try_for_each(|name| equivalence::check_argument(exchange, name, received, current.arguments.view()))
}

pub(crate) fn check_consumer_arguments(queue: Resource, kind: QueueKind, arguments: Table) -> Result<()> {
    check(CONSUMER_ARGUMENTS, queue, kind, arguments)
}

pub(super) fn check_equivalence(queue: Resource, kind: QueueKind, received: Table, current: Table) -> Result<()> {
    let mut relevant = ARGUMENTS.iter().filter(|(_, kinds, _)| kinds.contains(&kind));
    relevant.try_for_each(|(name, ..)| equivalence::check_argument(queue, name, received, current))
}
