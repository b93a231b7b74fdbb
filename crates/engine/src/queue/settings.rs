//! A queue's arguments, in the form in which the engine acts on them.

use super::retry::Retry;
use crate::deduplication::Deduplication;
use crate::definition::QueueKind;
use leveret_wire::{Table, Value};

/// A policy may set any span. A thousand years is as good as any longer one, and can be added to a time.
const SPAN_MS_MAX: u64 = 1000 * 365 * 86_400_000;
const QUORUM_DELIVERY_LIMIT: i64 = 20;
/// A quorum queue has two priorities: normal up to this, and high above it.
const QUORUM_NORMAL_PRIORITY_MAX: u8 = 4;
/// RabbitMQ lets this many messages wait for a consumer's socket, so a shorter queue may count on that room.
const SHALLOW_LENGTH_MAX: u64 = 200;
const SHALLOW_BYTES_MAX: u64 = 4 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overflow {
    DropHead,
    RejectPublish,
    RejectPublishAndDeadLetter,
}

#[derive(Debug)]
pub(crate) struct DeadLetterRoute {
    pub exchange: Box<str>,
    pub routing_key: Option<Box<[u8]>>,
    /// A dead letter that no queue takes is kept and tried again.
    pub at_least_once: bool,
}

#[derive(Debug)]
pub(crate) struct Settings {
    kind: QueueKind,
    max_priority: u8,
    pub overflow: Overflow,
    pub single_active_consumer: bool,
    pub keeps_lost: bool,
    /// `u64::MAX` where there is no limit.
    pub max_length: u64,
    pub max_bytes: u64,
    pub message_ttl_us: Option<u64>,
    pub expires_us: Option<u64>,
    pub consumer_timeout_us: Option<u64>,
    pub delivery_limit: Option<u32>,
    pub dead_letter: Option<Box<DeadLetterRoute>>,
    pub retry: Option<Box<Retry>>,
    pub deduplication: Option<Box<Deduplication>>,
}

/// Whether a queue or an exchange wants what it drops kept.
pub(crate) fn keeps_lost(arguments: Table) -> bool {
    arguments.get("x-lost-and-found") != Some(Value::Bool(false))
}

impl Settings {
    /// The arguments have been checked.
    pub fn new(kind: QueueKind, arguments: Table) -> Self {
        let integer = |name: &str| arguments.get(name).and_then(Value::as_integer);
        let size = |name: &str| integer(name).and_then(|n| u64::try_from(n).ok());
        let micros = |name: &str| size(name).map(|ms| ms.min(SPAN_MS_MAX) * 1000);
        let text = |name: &str| arguments.get(name).and_then(Value::as_str);

        let overflow = match text("x-overflow") {
            Some("reject-publish") => Overflow::RejectPublish,
            Some("reject-publish-dlx") if kind == QueueKind::Classic => Overflow::RejectPublishAndDeadLetter,
            _ => Overflow::DropHead,
        };
        let dead_letter = text("x-dead-letter-exchange").map(|exchange| DeadLetterRoute {
            exchange: exchange.into(),
            routing_key: arguments.get("x-dead-letter-routing-key").and_then(Value::as_string).map(Into::into),
            at_least_once: text("x-dead-letter-strategy") == Some("at-least-once")
                && overflow == Overflow::RejectPublish,
        });
        let delivery_limit =
            integer("x-delivery-limit").or((kind == QueueKind::Quorum).then_some(QUORUM_DELIVERY_LIMIT));
        Self {
            kind,
            max_priority: size("x-max-priority").unwrap_or(0) as u8,
            overflow,
            single_active_consumer: arguments.get("x-single-active-consumer") == Some(Value::Bool(true)),
            keeps_lost: keeps_lost(arguments),
            max_length: size("x-max-length").unwrap_or(u64::MAX),
            max_bytes: size("x-max-length-bytes").unwrap_or(u64::MAX),
            message_ttl_us: micros("x-message-ttl"),
            expires_us: micros("x-expires"),
            consumer_timeout_us: micros("x-consumer-timeout"),
            delivery_limit: delivery_limit.and_then(|limit| u32::try_from(limit).ok()),
            dead_letter: dead_letter.map(Box::new),
            retry: Retry::new(arguments).map(Box::new),
            deduplication: Deduplication::of_queue(arguments).map(Box::new),
        }
    }

    #[inline]
    pub fn lane_for(&self, priority: u8) -> u16 {
        match self.kind {
            QueueKind::Classic => priority.min(self.max_priority).into(),
            QueueKind::Quorum => u16::from(priority > QUORUM_NORMAL_PRIORITY_MAX),
        }
    }

    /// When a message with this TTL of its own expires, or 0 for never.
    #[inline]
    pub fn expires_at(&self, own_ttl_us: Option<u64>, wall_us: u64) -> u64 {
        own_ttl_us.into_iter().chain(self.message_ttl_us).min().map_or(0, |ttl_us| (wall_us + ttl_us).max(1))
    }

    /// Whether a burst would overflow it before a consumer's socket could take anything.
    pub fn is_shallow(&self) -> bool {
        self.max_length <= SHALLOW_LENGTH_MAX || self.max_bytes <= SHALLOW_BYTES_MAX
    }

    pub fn counts_requeues(&self) -> bool {
        self.kind == QueueKind::Quorum || self.delivery_limit.is_some() || self.retry.is_some()
    }

    /// Whether a queue that holds this much turns away one more body. A quorum queue only does once it is over.
    #[inline]
    pub fn refuses(&self, count: u64, bytes: u64, body_bytes: u64) -> bool {
        self.overflow != Overflow::DropHead
            && match self.kind {
                QueueKind::Classic => count + 1 > self.max_length || bytes + body_bytes > self.max_bytes,
                QueueKind::Quorum => count > self.max_length || bytes > self.max_bytes,
            }
    }
}
