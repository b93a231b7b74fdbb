//! Copies of the engine's state that can leave its thread. Each is exact at the moment that it is made.

use super::{Churn, ExchangeDefinition, ExchangeTraffic, Intake, Octets, Oldest, QueueDefinition, Traffic};
use crate::{ChannelKey, ConnectionKey, Endpoints, ExchangeKey, QueueKey, Tls};
use leveret_store::Books;
use leveret_wire::TableBuf;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Depth {
    pub ready: u64,
    /// With consumers, or waiting to be dead-lettered.
    pub unacknowledged: u64,
    pub retrying: u64,
    pub ready_bytes: u64,
    pub unacknowledged_bytes: u64,
    pub retrying_bytes: u64,
}

#[derive(Debug, Clone, Default)]
pub struct PolicyInfo {
    pub policy: Option<String>,
    pub operator_policy: Option<String>,
    pub effective: serde_json::Map<String, serde_json::Value>,
}

#[derive(Debug, Clone)]
pub struct QueueInfo {
    pub key: QueueKey,
    pub vhost: String,
    pub definition: QueueDefinition,
    /// The connection of an exclusive queue.
    pub owner: Option<Endpoints>,
    pub policies: PolicyInfo,
    pub depth: Depth,
    pub oldest: Option<Oldest>,
    /// How long that message has been in the queue, or 0.
    pub oldest_age_us: u64,
    pub consumers: usize,
    pub exclusive_consumer_tag: Option<String>,
    pub single_active_consumer_tag: Option<String>,
    /// Whether a message that came now would go straight to a consumer.
    pub has_capacity: bool,
    pub delivery_limit: Option<u32>,
    /// The queue itself and the ready messages that it has in memory.
    pub memory_bytes: u64,
    pub books: Books,
    pub traffic: Traffic,
    /// Why the store cannot read it, if it cannot.
    pub damage: Option<String>,
}

#[derive(Debug, Clone)]
pub struct ExchangeInfo {
    pub key: ExchangeKey,
    pub vhost: String,
    pub definition: ExchangeDefinition,
    pub policies: PolicyInfo,
    pub traffic: ExchangeTraffic,
    /// These two are `None` for an exchange that does no such thing.
    pub delayed: Option<u64>,
    pub deduplicated: Option<u64>,
}

#[derive(Debug, Clone)]
pub struct ConnectionInfo {
    pub key: ConnectionKey,
    pub endpoints: Endpoints,
    pub tls: Option<Tls>,
    pub user: String,
    pub vhost: String,
    pub mechanism: String,
    pub client_properties: TableBuf,
    /// Microseconds since the Unix epoch.
    pub connected_at: u64,
    /// `running`, `flow` (slowed by back-pressure), `blocking` (an alarm would block it) or `blocked`.
    pub state: &'static str,
    pub channel_max: u16,
    pub frame_max: u32,
    pub heartbeat_seconds: u16,
    pub channels: Vec<ChannelKey>,
    pub octets: Octets,
    /// Bytes that wait to be sent.
    pub send_pending: u64,
}

#[derive(Debug, Clone)]
pub struct ChannelInfo {
    pub key: ChannelKey,
    pub endpoints: Endpoints,
    pub number: u16,
    pub user: String,
    pub vhost: String,
    pub is_closing: bool,
    pub confirm: bool,
    pub transactional: bool,
    pub prefetch: u16,
    pub global_prefetch: u16,
    pub consumers: usize,
    pub unacknowledged: u64,
    pub unconfirmed: u64,
    pub uncommitted_publishes: u64,
    pub uncommitted_acks: u64,
    pub traffic: Traffic,
}

#[derive(Debug, Clone)]
pub struct ConsumerInfo {
    pub tag: String,
    pub vhost: String,
    pub queue: String,
    pub user: String,
    pub endpoints: Endpoints,
    pub channel_number: u16,
    pub ack_required: bool,
    pub exclusive: bool,
    pub prefetch: u16,
    /// `up`; or on a queue with a single active consumer, `single_active` or `waiting`.
    pub activity: &'static str,
    pub timeout_ms: u64,
    pub arguments: TableBuf,
}

/// Sums over one virtual host, or over the broker.
#[derive(Debug, Clone, Default)]
pub struct Totals {
    pub connections: u64,
    pub channels: u64,
    pub consumers: u64,
    pub exchanges: u64,
    pub queues: u64,
    pub depth: Depth,
    pub delayed: u64,
    /// Kept in lost and found.
    pub lost: u64,
    /// These two include channels and connections that have closed.
    pub traffic: Traffic,
    pub octets: Octets,
}

#[derive(Debug, Clone, Default)]
pub struct Overview {
    pub totals: Totals,
    /// The same for each virtual host, in order of name.
    pub vhosts: Vec<(String, Totals)>,
    pub churn: Churn,
    pub intake: Intake,
    /// The age of the oldest message in any queue that has a consumer.
    pub consumed_age_us: u64,
    /// The size of lost and found.
    pub lost_bytes: u64,
    /// Of every queue, deleted ones included, and of messages that were dropped before they reached any.
    pub books: Books,
}
