//! A queue's arguments, in the form in which the broker acts on them.

use crate::definition::{HistoryMode, QueueKind};
use crate::settings::deduplication::Deduplication;
use crate::settings::order_by::OrderBy;
use crate::settings::retry::Retry;
use crate::settings::schema::{
    CONSUMER_TIMEOUT, DEAD_LETTER_EXCHANGE, DEAD_LETTER_ROUTING_KEY, DEAD_LETTER_STRATEGY, DELIVERY_LIMIT, EXPIRES,
    HISTORY, LOST_AND_FOUND, MAX_LENGTH, MAX_LENGTH_BYTES, MAX_PRIORITY, MESSAGE_TTL, OVERFLOW, SINGLE_ACTIVE_CONSUMER,
};
use crate::settings::stream::Retention;
use leveret_codec::{Table, Value};

/// A policy may set any span. A thousand years is as good as any longer one, and can be added to a time.
const SPAN_MS_MAX: u64 = 1000 * 365 * 86_400_000;
const QUORUM_DELIVERY_LIMIT: i64 = 20;
/// A quorum queue has two priorities: normal up to this, and high above it.
const QUORUM_NORMAL_PRIORITY_MAX: u8 = 4;
/// RabbitMQ lets this many messages wait for a consumer's socket, so a shorter queue may count on that room.
const SHALLOW_LENGTH_MAX: u64 = 200;
const SHALLOW_BYTES_MAX: u64 = 4 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OverflowPolicy {
    DropHead,
    RejectPublish,
    RejectPublishAndDeadLetter,
}

/// What becomes of the messages that are still in a queue when it is removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Remains {
    /// They drain into lost and found.
    Kept,
    Counted,
}

#[derive(Debug, Clone)]
pub(crate) struct DeadLetterRoute {
    pub exchange: Box<str>,
    pub routing_key: Option<Box<[u8]>>,
    /// A dead letter that no queue takes is kept and tried again.
    pub at_least_once: bool,
}

#[derive(Debug)]
pub(crate) struct QueueSettings {
    pub kind: QueueKind,
    max_priority: u8,
    pub overflow: OverflowPolicy,
    pub single_active_consumer: bool,
    /// An operator sets this, and no argument.
    pub is_paused: bool,
    pub keeps_lost: bool,
    /// `None` for the default.
    pub history: Option<HistoryMode>,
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
    pub order_by: Option<OrderBy>,
    /// Only a stream has this, and it has no length limit.
    pub retention: Option<Box<Retention>>,
}

/// Whether a queue or an exchange wants what it drops kept.
pub(crate) fn wants_lost_kept(arguments: Table) -> bool {
    arguments.get(LOST_AND_FOUND) != Some(Value::Bool(false))
}

pub(crate) fn history_mode(arguments: Table) -> Option<HistoryMode> {
    let given = arguments.get(HISTORY)?.as_str()?;
    HistoryMode::NAMES.into_iter().find_map(|(name, mode)| (name == given).then_some(mode))
}

impl QueueSettings {
    /// The arguments have been checked.
    pub fn new(kind: QueueKind, arguments: Table) -> Self {
        let integer = |name: &str| arguments.get(name).and_then(Value::as_integer);
        let size = |name: &str| integer(name).and_then(|n| u64::try_from(n).ok());
        let micros = |name: &str| size(name).map(|ms| ms.min(SPAN_MS_MAX) * 1000);
        let text = |name: &str| arguments.get(name).and_then(Value::as_str);

        let overflow = match text(OVERFLOW) {
            Some("reject-publish") => OverflowPolicy::RejectPublish,
            Some("reject-publish-dlx") if kind == QueueKind::Classic => OverflowPolicy::RejectPublishAndDeadLetter,
            _ => OverflowPolicy::DropHead,
        };
        let dead_letter = text(DEAD_LETTER_EXCHANGE).map(|exchange| DeadLetterRoute {
            exchange: exchange.into(),
            routing_key: arguments.get(DEAD_LETTER_ROUTING_KEY).and_then(Value::as_string).map(Into::into),
            at_least_once: text(DEAD_LETTER_STRATEGY) == Some("at-least-once")
                && overflow == OverflowPolicy::RejectPublish,
        });
        let delivery_limit = integer(DELIVERY_LIMIT).or((kind == QueueKind::Quorum).then_some(QUORUM_DELIVERY_LIMIT));
        Self {
            kind,
            max_priority: size(MAX_PRIORITY).unwrap_or(0) as u8,
            overflow,
            single_active_consumer: arguments.get(SINGLE_ACTIVE_CONSUMER) == Some(Value::Bool(true)),
            is_paused: false,
            keeps_lost: wants_lost_kept(arguments),
            history: history_mode(arguments),
            max_length: size(MAX_LENGTH).unwrap_or(u64::MAX),
            max_bytes: size(MAX_LENGTH_BYTES).filter(|_| kind != QueueKind::Stream).unwrap_or(u64::MAX),
            message_ttl_us: micros(MESSAGE_TTL),
            expires_us: micros(EXPIRES),
            consumer_timeout_us: micros(CONSUMER_TIMEOUT),
            delivery_limit: delivery_limit.and_then(|limit| u32::try_from(limit).ok()),
            dead_letter: dead_letter.map(Box::new),
            retry: Retry::new(arguments).map(Box::new),
            deduplication: Deduplication::of_queue(arguments).map(Box::new),
            order_by: OrderBy::new(arguments).filter(|_| kind != QueueKind::Stream),
            retention: (kind == QueueKind::Stream).then(|| Retention::new(arguments).into()),
        }
    }

    /// With room for nothing, a queue drops all that it has.
    pub fn draining() -> Self {
        Self { max_length: 0, ..Self::new(QueueKind::Classic, Table::default()) }
    }

    /// What is left of these settings once their queue is gone: the route for its last dead letters, which wait for
    /// no repair.
    pub fn after_removal(&self, rest: Remains) -> Self {
        let route = |route: &DeadLetterRoute| Box::new(DeadLetterRoute { at_least_once: false, ..route.clone() });
        Self {
            kind: self.kind,
            keeps_lost: self.keeps_lost,
            history: self.history,
            dead_letter: self.dead_letter.as_deref().map(route),
            max_length: if rest == Remains::Kept { 0 } else { u64::MAX },
            ..Self::draining()
        }
    }

    pub fn has_length_limit(&self) -> bool {
        self.max_length.min(self.max_bytes) < u64::MAX
    }

    /// Whether what becomes of a message may depend on the one before it having been delivered first.
    pub fn is_tight(&self) -> bool {
        self.has_length_limit() || self.message_ttl_us == Some(0)
    }

    #[inline]
    pub fn lane_for(&self, priority: u8) -> u16 {
        match self.kind {
            QueueKind::Classic | QueueKind::Stream => priority.min(self.max_priority).into(),
            QueueKind::Quorum => u16::from(priority > QUORUM_NORMAL_PRIORITY_MAX),
        }
    }

    /// When a message with this TTL of its own expires, or 0 for never.
    #[inline]
    pub fn expires_at(&self, own_ttl_us: Option<u64>, wall_us: u64) -> u64 {
        match (own_ttl_us, self.message_ttl_us) {
            (None, None) => 0,
            (own, shared) => (wall_us + own.unwrap_or(u64::MAX).min(shared.unwrap_or(u64::MAX))).max(1),
        }
    }

    /// Whether a burst would overflow the queue before a consumer's socket could take anything.
    pub fn is_shallow(&self) -> bool {
        self.max_length <= SHALLOW_LENGTH_MAX || self.max_bytes <= SHALLOW_BYTES_MAX
    }

    pub fn counts_requeues(&self) -> bool {
        self.kind == QueueKind::Quorum || self.delivery_limit.is_some() || self.retry.is_some()
    }

    /// Whether a queue that holds this much turns away one more body. A quorum queue only does once it is over.
    #[inline]
    pub fn refuses(&self, count: u64, bytes: u64, body_bytes: u64) -> bool {
        self.overflow != OverflowPolicy::DropHead
            && match self.kind {
                QueueKind::Classic | QueueKind::Stream => {
                    count + 1 > self.max_length || bytes + body_bytes > self.max_bytes
                }
                QueueKind::Quorum => count > self.max_length || bytes > self.max_bytes,
            }
    }
}
