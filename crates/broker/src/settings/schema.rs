//! Every setting of a queue or an exchange, once. The checks of arguments and of policies both read this table.
//!
//! A setting goes by the name of its argument. Its policy key is that name without `x-`.

use crate::definition::QueueKind;
use crate::settings::rule::Rule;
use QueueKind::{Classic, Quorum, Stream};

pub(crate) const ALTERNATE_EXCHANGE: &str = "alternate-exchange";
pub(crate) const CACHE_SIZE: &str = "x-cache-size";
pub(crate) const CACHE_TTL: &str = "x-cache-ttl";
pub(crate) const CONSUMER_TIMEOUT: &str = "x-consumer-timeout";
pub(crate) const DEAD_LETTER_EXCHANGE: &str = "x-dead-letter-exchange";
pub(crate) const DEAD_LETTER_ROUTING_KEY: &str = "x-dead-letter-routing-key";
pub(crate) const DEAD_LETTER_STRATEGY: &str = "x-dead-letter-strategy";
pub(crate) const DEDUPLICATION: &str = "x-message-deduplication";
pub(crate) const DEDUPLICATION_KEY: &str = "x-deduplication-key";
pub(crate) const DELAYED_TYPE: &str = "x-delayed-type";
pub(crate) const DELIVERY_LIMIT: &str = "x-delivery-limit";
pub(crate) const EXPIRES: &str = "x-expires";
pub(crate) const HASH_HEADER: &str = "hash-header";
pub(crate) const HASH_PROPERTY: &str = "hash-property";
pub(crate) const HISTORY: &str = "x-history";
pub(crate) const LOST_AND_FOUND: &str = "x-lost-and-found";
pub(crate) const MAX_AGE: &str = "x-max-age";
pub(crate) const MAX_LENGTH: &str = "x-max-length";
pub(crate) const MAX_LENGTH_BYTES: &str = "x-max-length-bytes";
pub(crate) const MAX_PRIORITY: &str = "x-max-priority";
pub(crate) const MESSAGE_TTL: &str = "x-message-ttl";
pub(crate) const ORDER_BY: &str = "x-order-by";
pub(crate) const OVERFLOW: &str = "x-overflow";
pub(crate) const QUEUE_TYPE: &str = "x-queue-type";
pub(crate) const RETRY_MAX: &str = "x-delayed-retry-max";
pub(crate) const RETRY_MIN: &str = "x-delayed-retry-min";
pub(crate) const RETRY_MULTIPLIER: &str = "x-delayed-retry-multiplier";
pub(crate) const RETRY_TYPE: &str = "x-delayed-retry-type";
pub(crate) const SINGLE_ACTIVE_CONSUMER: &str = "x-single-active-consumer";
pub(crate) const STREAM_FILTER: &str = "x-stream-filter";
pub(crate) const STREAM_FILTER_SIZE: &str = "x-stream-filter-size-bytes";
pub(crate) const STREAM_MATCH_UNFILTERED: &str = "x-stream-match-unfiltered";
pub const STREAM_OFFSET: &str = "x-stream-offset";
pub(crate) const STREAM_SEGMENT_SIZE: &str = "x-stream-max-segment-size-bytes";

/// The values of [`DEDUPLICATION_KEY`]. The first is the default.
pub(super) const BY_ID_AND_BODY: &str = "message_id_and_body";
pub(super) const BY_ID: &str = "message_id";

/// Ten years, as in RabbitMQ.
pub(crate) const TTL_MS_MAX: i64 = 315_360_000_000;

pub(super) const SEGMENT_BYTES_MAX: i64 = 3_000_000_000;
pub(super) const FILTER_SIZE: Rule = Rule::between(16, 255);
/// The kinds whose messages go to one consumer each.
const WORK_KINDS: &[QueueKind] = &[Classic, Quorum];
const ALL_KINDS: &[QueueKind] = &[Classic, Quorum, Stream];
const COUNT: Rule = Rule::at_least(0);
const POSITIVE: Rule = Rule::at_least(1);
const WAIT: Rule = Rule::between(1, TTL_MS_MAX);
const LOCATORS: &[&str] = &["balanced", "client-local", "random", "least-leaders", "min-masters"];

/// What a setting is as an argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AsArgument {
    Unknown,
    /// The schema neither checks it nor compares it with an earlier declaration.
    Known,
    /// Its rule applies, and a declaration must agree with an earlier one. Queues of other kinds refuse it.
    Checked(&'static [QueueKind]),
}

/// Who knows a setting as a policy key, and so which policies may have it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AsPolicyKey {
    Unknown,
    /// RabbitMQ 3. Only an import may bring it.
    Retired,
    Leveret,
    RabbitMq,
    /// RabbitMQ, in operator policies too.
    Operator,
}

#[derive(Clone, Copy)]
pub(super) struct Setting {
    pub name: &'static str,
    pub rule: Rule,
    pub on_queues: AsArgument,
    pub on_exchanges: AsArgument,
    pub in_policies: AsPolicyKey,
    /// RabbitMQ checks some policy keys more loosely than their arguments.
    pub policy_rule: Rule,
    /// The deduplication plugin takes the argument's name, `x-` and all, as a policy key.
    pub is_plugin_key: bool,
    /// RabbitMQ's queues of these kinds skip a whole policy that has the key.
    pub skipped_by: &'static [QueueKind],
}

const fn setting(name: &'static str, rule: Rule) -> Setting {
    Setting {
        name,
        rule,
        on_queues: AsArgument::Unknown,
        on_exchanges: AsArgument::Unknown,
        in_policies: AsPolicyKey::Unknown,
        policy_rule: rule,
        is_plugin_key: false,
        skipped_by: &[],
    }
}

impl Setting {
    const fn queues(self, kinds: &'static [QueueKind]) -> Self {
        Self { on_queues: AsArgument::Checked(kinds), ..self }
    }

    const fn queues_and_exchanges(self) -> Self {
        Self { on_exchanges: AsArgument::Checked(WORK_KINDS), ..self.queues(WORK_KINDS) }
    }

    const fn known_to_queues(self) -> Self {
        Self { on_queues: AsArgument::Known, ..self }
    }

    const fn known_to_exchanges(self) -> Self {
        Self { on_exchanges: AsArgument::Known, ..self }
    }

    const fn policy(self, in_policies: AsPolicyKey) -> Self {
        Self { in_policies, ..self }
    }

    const fn loosely(self, policy_rule: Rule) -> Self {
        Self { policy_rule, ..self }
    }

    const fn plugin_key(self) -> Self {
        Self { is_plugin_key: true, ..self }
    }

    const fn skipped_by(self, skipped_by: &'static [QueueKind]) -> Self {
        Self { skipped_by, ..self }
    }
}

/// A declaration with several mistakes is told of the first in this order.
#[rustfmt::skip]
pub(super) const SETTINGS: &[Setting] = {
    use AsPolicyKey::{Leveret, Operator, RabbitMq, Retired};
    &[
        setting(EXPIRES, WAIT).queues(WORK_KINDS).policy(Operator).loosely(POSITIVE).skipped_by(&[Stream]),
        setting(MESSAGE_TTL, Rule::between(0, TTL_MS_MAX)).queues(WORK_KINDS).policy(Operator).loosely(COUNT)
            .skipped_by(&[Stream]),
        setting(DEAD_LETTER_EXCHANGE, Rule::Name).queues(WORK_KINDS).policy(RabbitMq).skipped_by(&[Stream]),
        setting(DEAD_LETTER_ROUTING_KEY, Rule::Name).queues(WORK_KINDS).policy(RabbitMq).skipped_by(&[Stream]),
        setting(DEAD_LETTER_STRATEGY, Rule::one_of(&["at-most-once", "at-least-once"], "invalid_dlx_strategy"))
            .queues(&[Quorum]).policy(RabbitMq).skipped_by(&[Classic, Stream]),
        setting(MAX_LENGTH, COUNT).queues(WORK_KINDS).policy(Operator).skipped_by(&[Stream]),
        setting(MAX_LENGTH_BYTES, COUNT).queues(ALL_KINDS).policy(Operator),
        setting(OVERFLOW, Rule::one_of(&["drop-head", "reject-publish", "reject-publish-dlx"], "invalid_overflow"))
            .queues(WORK_KINDS).policy(Operator).skipped_by(&[Stream]),
        setting(MAX_PRIORITY, Rule::Integer { min: 0, max: 255, too_large: "max_value_exceeded" })
            .queues(&[Classic]).policy(Retired).skipped_by(&[Quorum, Stream]),
        setting(DELIVERY_LIMIT, Rule::at_least(i64::MIN)).queues(WORK_KINDS).policy(Operator).skipped_by(&[Classic, Stream]),
        setting(RETRY_TYPE, Rule::one_of(&["disabled", "all", "failed", "returned"], "unsupported retry type"))
            .queues(WORK_KINDS).policy(Leveret),
        setting(RETRY_MIN, WAIT).queues(WORK_KINDS).policy(Leveret),
        setting(RETRY_MAX, WAIT).queues(WORK_KINDS).policy(Leveret),
        setting(RETRY_MULTIPLIER, Rule::Factor).queues(WORK_KINDS).policy(Leveret),
        setting(DEDUPLICATION, Rule::Flag).queues_and_exchanges().policy(Leveret).plugin_key(),
        setting(CACHE_SIZE, Rule::Amount(i64::MAX)).queues_and_exchanges().policy(Leveret).plugin_key(),
        setting(CACHE_TTL, Rule::Amount(TTL_MS_MAX)).queues_and_exchanges().policy(Leveret).plugin_key(),
        setting(DEDUPLICATION_KEY, Rule::one_of(&[BY_ID_AND_BODY, BY_ID], "unsupported deduplication key"))
            .queues_and_exchanges().policy(Leveret),
        setting(LOST_AND_FOUND, Rule::Flag).queues_and_exchanges().policy(Leveret),
        setting(HISTORY, Rule::one_of(&["trail", "bodies", "off"], "unsupported history"))
            .queues_and_exchanges().queues(ALL_KINDS).policy(Leveret),
        setting(SINGLE_ACTIVE_CONSUMER, Rule::Flag).queues(WORK_KINDS),
        setting(ORDER_BY, Rule::Name).queues(WORK_KINDS),
        setting(QUEUE_TYPE, Rule::Anything).known_to_queues(),
        setting(CONSUMER_TIMEOUT, COUNT).known_to_queues().policy(RabbitMq),
        setting(ALTERNATE_EXCHANGE, Rule::Name).known_to_exchanges().policy(RabbitMq),
        setting(DELAYED_TYPE, Rule::Anything).known_to_exchanges(),
        setting(HASH_HEADER, Rule::Anything).known_to_exchanges(),
        setting(HASH_PROPERTY, Rule::Anything).known_to_exchanges(),

        // These tune RabbitMQ's storage and placement, and change nothing that a client of Leveret can see.
        setting("x-cache-persistence", Rule::one_of(&["disk", "memory"], "")).known_to_exchanges().plugin_key(),
        setting("x-queue-mode", Rule::one_of(&["default", "lazy"], "unsupported queue mode"))
            .queues(&[Classic]).policy(RabbitMq).skipped_by(&[Quorum, Stream]),
        setting("x-queue-version", Rule::Integer { min: 1, max: 2, too_large: "unsupported queue version" })
            .queues(&[Classic]).policy(Operator),
        setting("x-queue-leader-locator", Rule::one_of(LOCATORS, "invalid_queue_locator_arg"))
            .queues(ALL_KINDS).policy(RabbitMq).loosely(Rule::Name),
        setting("x-queue-master-locator", Rule::Anything).queues(&[Classic]).policy(RabbitMq).skipped_by(&[Quorum, Stream]),
        setting("x-max-in-memory-length", COUNT).queues(&[Quorum]).policy(Operator).skipped_by(&[Classic, Stream]),
        setting("x-max-in-memory-bytes", COUNT).queues(&[Quorum]).policy(Operator).skipped_by(&[Classic, Stream]),
        setting("x-quorum-initial-group-size", POSITIVE).queues(&[Quorum]),
        setting("x-quorum-target-group-size", POSITIVE).known_to_queues(),
        setting("x-target-group-size", POSITIVE).policy(Operator).skipped_by(&[Classic, Stream]),

        // These are for streams.
        setting(MAX_AGE, Rule::Age).queues(&[Stream]).policy(RabbitMq).skipped_by(WORK_KINDS),
        setting(STREAM_SEGMENT_SIZE, COUNT).queues(&[Stream]).policy(RabbitMq)
            .loosely(Rule::between(0, SEGMENT_BYTES_MAX)).skipped_by(WORK_KINDS),
        setting(STREAM_FILTER_SIZE, FILTER_SIZE).known_to_queues().policy(RabbitMq),
        setting("x-initial-cluster-size", POSITIVE).queues(&[Stream]).policy(RabbitMq).loosely(COUNT)
            .skipped_by(WORK_KINDS),
    ]
};

/// The arguments of a consumer.
pub(super) const CONSUMER_SETTINGS: &[Setting] = &[
    setting("x-priority", Rule::at_least(i64::MIN)).queues(WORK_KINDS),
    setting(STREAM_OFFSET, Rule::Anything).queues(&[Stream]),
    setting(STREAM_FILTER, Rule::Anything).queues(&[Stream]),
    setting(STREAM_MATCH_UNFILTERED, Rule::Anything).queues(&[Stream]),
];

/// The policy key of an argument.
pub(crate) fn policy_key(argument: &str) -> &str {
    argument.strip_prefix("x-").unwrap_or(argument)
}
