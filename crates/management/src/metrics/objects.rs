//! The metrics that each queue, exchange, channel and connection has.

use super::text::labels;
use leveret_broker::inspect::{self, Depth, Totals};
use leveret_broker::traffic::{Group, Octets, Traffic};
use leveret_broker::{ClientKey, ExchangeKey, QueueKey};
use leveret_server::Engine;
use leveret_session::{ConnectionKey, report};
use leveret_store::DropReason;

/// One object's figures, or the sums of many. Each kind fills in what it has.
#[derive(Default)]
pub struct Figures {
    pub labels: String,
    /// Further labels, for an `_info` metric.
    pub details: String,
    pub dropped: Vec<(DropReason, u64)>,
    pub traffic: Traffic,
    /// Of a channel.
    pub group: Group,
    depth: Depth,
    delayed: u64,
    deduplicated: u64,
    octets: Octets,
    pub consumers: u64,
    channels: u64,
    capacity: u64,
    memory_bytes: u64,
    oldest_age_seconds: u64,
    head_timestamp: u64,
    unconfirmed: u64,
    uncommitted_publishes: u64,
    uncommitted_acks: u64,
    prefetch: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MetricObject {
    Queue,
    Exchange,
    Channel,
    Connection,
}

#[derive(Clone, Copy)]
pub struct Metric {
    /// Without its prefix.
    pub name: &'static str,
    pub help: &'static str,
    pub value: fn(&Figures) -> u64,
}

const fn metric(name: &'static str, help: &'static str, value: fn(&Figures) -> u64) -> Metric {
    Metric { name, help, value }
}

/// What `/metrics/detailed?family=NAME` asks for.
pub struct Family {
    pub name: &'static str,
    pub kind: MetricObject,
    /// Whether `/metrics` has the family, summed over all objects.
    pub is_summed: bool,
    pub metrics: &'static [Metric],
}

const fn summed(name: &'static str, kind: MetricObject, metrics: &'static [Metric]) -> Family {
    Family { name, kind, is_summed: true, metrics }
}

const fn per_object(name: &'static str, kind: MetricObject, metrics: &'static [Metric]) -> Family {
    Family { name, kind, is_summed: false, metrics }
}

const CONSUMERS: Metric = metric("queue_consumers", "Consumers of a queue", |it| it.consumers);

#[rustfmt::skip]
pub const FAMILIES: &[Family] = &[
    summed("queue_coarse_metrics", MetricObject::Queue, &[
        metric("queue_messages_ready", "Messages that wait for a consumer", |it| it.depth.ready),
        metric("queue_messages_unacked", "Messages that wait for an ack", |it| it.depth.unacknowledged),
        metric("queue_messages", "Ready, unacknowledged and retrying messages", |it| it.depth.messages()),
    ]),
    summed("queue_consumer_count", MetricObject::Queue, &[CONSUMERS]),
    summed("queue_metrics", MetricObject::Queue, &[
        CONSUMERS,
        metric("queue_messages_bytes", "Bodies of all messages", |it| it.depth.bytes()),
        metric("queue_messages_ready_bytes", "Bodies of ready messages", |it| it.depth.ready_bytes),
        metric("queue_messages_unacked_bytes", "Bodies of unacknowledged messages", |it| it.depth.unacknowledged_bytes),
    ]),
    per_object("queue_metrics", MetricObject::Queue, &[
        metric("queue_consumer_capacity", "1 if a new message would go straight to a consumer", |it| it.capacity),
        metric("queue_consumer_utilisation", "The same as the capacity", |it| it.capacity),
        metric("queue_process_memory_bytes", "Memory of a queue and its cached messages", |it| it.memory_bytes),
        metric("queue_head_message_timestamp", "The oldest message's timestamp property, or 0", |it| it.head_timestamp),
    ]),
    summed("channel_queue_exchange_metrics", MetricObject::Queue, &[
        metric("queue_messages_published_total", "Messages routed to a queue", |it| it.traffic.publish),
    ]),
    summed("queue_exchange_metrics", MetricObject::Queue, &[
        metric("queue_exchange_messages_published_total", "Messages routed to a queue", |it| it.traffic.publish),
    ]),
    summed("queue_delivery_metrics", MetricObject::Queue, &[
        metric("queue_get_ack_total", "Gets that need an ack", |it| it.traffic.get),
        metric("queue_get_total", "Gets that need no ack", |it| it.traffic.get_no_ack),
        metric("queue_get_empty_total", "Gets that found nothing", |it| it.traffic.get_empty),
        metric("queue_messages_delivered_ack_total", "Deliveries that need an ack", |it| it.traffic.deliver),
        metric("queue_messages_delivered_total", "Deliveries that need no ack", |it| it.traffic.deliver_no_ack),
        metric("queue_messages_redelivered_total", "Redeliveries", |it| it.traffic.redeliver),
        metric("queue_messages_acked_total", "Acknowledgements", |it| it.traffic.ack),
    ]),
    summed("exchange_metrics", MetricObject::Exchange, &[
        metric("exchange_messages_published_total", "Messages published to an exchange", |it| it.traffic.publish),
    ]),
    summed("channel_metrics", MetricObject::Channel, &[
        metric("channel_consumers", "Consumers on a channel", |it| it.consumers),
        metric("channel_messages_unacked", "Deliveries that wait for an ack", |it| it.depth.unacknowledged),
        metric("channel_messages_unconfirmed", "Publishes that wait for a confirm", |it| it.unconfirmed),
        metric("channel_messages_uncommitted", "Publishes in an open transaction", |it| it.uncommitted_publishes),
        metric("channel_acks_uncommitted", "Acks in an open transaction", |it| it.uncommitted_acks),
        metric("consumer_prefetch", "The prefetch of a channel's new consumers", |it| it.prefetch),
    ]),
    summed("channel_exchange_metrics", MetricObject::Channel, &[
        metric("channel_messages_published_total", "Messages published", |it| it.traffic.publish),
        metric("channel_messages_confirmed_total", "Messages confirmed", |it| it.traffic.confirm),
        metric("channel_messages_unroutable_returned_total", "Unroutable and returned",
            |it| it.traffic.return_unroutable),
        metric("channel_messages_unroutable_dropped_total", "Unroutable and dropped", |it| it.traffic.drop_unroutable),
    ]),
    summed("channel_queue_metrics", MetricObject::Channel, &[
        metric("channel_get_ack_total", "Gets that need an ack", |it| it.traffic.get),
        metric("channel_get_total", "Gets that need no ack", |it| it.traffic.get_no_ack),
        metric("channel_get_empty_total", "Gets that found nothing", |it| it.traffic.get_empty),
        metric("channel_messages_delivered_ack_total", "Deliveries that need an ack", |it| it.traffic.deliver),
        metric("channel_messages_delivered_total", "Deliveries that need no ack", |it| it.traffic.deliver_no_ack),
        metric("channel_messages_redelivered_total", "Redeliveries", |it| it.traffic.redeliver),
        metric("channel_messages_acked_total", "Acknowledgements", |it| it.traffic.ack),
    ]),
    summed("connection_coarse_metrics", MetricObject::Connection, &[
        metric("connection_incoming_bytes_total", "Bytes received", |it| it.octets.recv_oct),
        metric("connection_outgoing_bytes_total", "Bytes sent", |it| it.octets.send_oct),
    ]),
    summed("connection_metrics", MetricObject::Connection, &[
        metric("connection_channels", "Channels on a connection", |it| it.channels),
    ]),
];

/// Leveret's own metrics, whose names take no prefix. `broker::own` writes their sums.
#[rustfmt::skip]
pub const OWN_FAMILIES: &[Family] = &[
    per_object("queue_coarse_metrics", MetricObject::Queue, &[
        metric("leveret_queue_messages_retrying", "Messages that wait for a retry", |it| it.depth.retrying),
        metric("leveret_queue_oldest_message_age_seconds", "The oldest message's time in a queue",
            |it| it.oldest_age_seconds),
    ]),
    per_object("queue_metrics", MetricObject::Queue, &[
        metric("leveret_queue_messages_deduplicated_total", "Duplicates that a queue held back", |it| it.deduplicated),
    ]),
    per_object("exchange_metrics", MetricObject::Exchange, &[
        metric("leveret_exchange_messages_delayed", "Messages that wait for their due time", |it| it.delayed),
        metric("leveret_exchange_messages_deduplicated_total", "Duplicates that an exchange held back",
            |it| it.deduplicated),
    ]),
];

impl Figures {
    /// The sums over all objects of a kind. Counters include objects that are gone, so they never fall.
    pub fn sum(kind: MetricObject, totals: &Totals, routed: u64, channels: &[Figures]) -> Self {
        let &Totals { depth, mut traffic, octets, consumers, .. } = totals;
        let mut sum = Self { depth, octets, consumers, channels: totals.channels, ..Self::default() };
        match kind {
            MetricObject::Queue => traffic.publish = routed,
            MetricObject::Channel => sum.depth.unacknowledged = channels.iter().map(|it| it.depth.unacknowledged).sum(),
            MetricObject::Exchange | MetricObject::Connection => {}
        }
        for channel in channels {
            sum.unconfirmed += channel.unconfirmed;
            sum.uncommitted_publishes += channel.uncommitted_publishes;
            sum.uncommitted_acks += channel.uncommitted_acks;
            sum.prefetch += channel.prefetch;
        }
        Self { traffic, ..sum }
    }

    pub fn queue(engine: &Engine, key: QueueKey) -> Option<Self> {
        let queue = inspect::queue_info(&engine.broker, key)?;
        Some(Self {
            labels: labels(&[("vhost", &queue.vhost), ("queue", &queue.definition.name)]),
            details: format!("queue_type=\"rabbit_{}_queue\",membership=\"leader\"", queue.definition.kind.name()),
            deduplicated: queue.books.dropped_for(DropReason::Duplicate),
            dropped: queue.books.dropped.into_iter().collect(),
            depth: queue.depth,
            traffic: queue.traffic,
            consumers: queue.consumers as u64,
            capacity: queue.has_capacity.into(),
            memory_bytes: queue.memory_bytes,
            oldest_age_seconds: queue.oldest_age_us / 1_000_000,
            head_timestamp: queue.oldest.and_then(|oldest| oldest.timestamp).unwrap_or(0),
            ..Self::default()
        })
    }

    pub fn exchange(engine: &Engine, key: ExchangeKey) -> Option<Self> {
        let exchange = inspect::exchange_info(&engine.broker, key)?;
        Some(Self {
            labels: labels(&[("vhost", &exchange.vhost), ("exchange", &exchange.definition.name)]),
            details: labels(&[("type", &exchange.definition.kind)]),
            traffic: Traffic { publish: exchange.traffic.publish_in, ..Traffic::default() },
            delayed: exchange.delayed.unwrap_or(0),
            deduplicated: exchange.deduplicated.unwrap_or(0),
            ..Self::default()
        })
    }

    pub fn channel(engine: &Engine, key: ClientKey) -> Option<Self> {
        let channel = report::channel_info(&engine.sessions, &engine.broker, key)?;
        let name = format!("{} ({})", channel.endpoints, channel.number);
        Some(Self {
            labels: labels(&[("channel", &name), ("vhost", &channel.vhost)]),
            depth: Depth { unacknowledged: channel.unacknowledged, ..Depth::default() },
            traffic: channel.traffic,
            group: channel.group,
            consumers: channel.consumers as u64,
            unconfirmed: channel.unconfirmed,
            uncommitted_publishes: channel.uncommitted_publishes,
            uncommitted_acks: channel.uncommitted_acks,
            prefetch: channel.prefetch.into(),
            ..Self::default()
        })
    }

    /// RabbitMQ's plugin calls a connection's label `channel` too.
    pub fn connection(engine: &Engine, key: ConnectionKey) -> Option<Self> {
        let connection = report::connection_info(&engine.sessions, &engine.broker, key)?;
        Some(Self {
            labels: labels(&[("channel", &connection.endpoints.to_string())]),
            octets: connection.octets,
            channels: connection.channels.len() as u64,
            ..Self::default()
        })
    }
}
