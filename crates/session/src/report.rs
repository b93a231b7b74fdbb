//! Connections, channels and consumers as an operator sees them. A key whose object has gone yields `None`.

use crate::channel::state::Description;
use crate::connection::state::Connection;
use crate::peer::{ConnectionKey, Endpoints, Tls};
use crate::sessions::Sessions;
use crate::usage::Counts;
use leveret_broker::inspect::{Activity, Progress, SubscriberInfo, Survey, Totals};
use leveret_broker::traffic::{Group, Octets, Traffic};
use leveret_broker::{Broker, ClientKey, Owner, Subscription, clients, inspect, micros};
use leveret_codec::TableBuf;

#[derive(Debug, Clone)]
pub struct ConnectionInfo {
    pub key: ConnectionKey,
    pub protocol: &'static str,
    pub endpoints: Endpoints,
    pub tls: Option<Tls>,
    pub user: String,
    pub vhost: String,
    pub mechanism: String,
    pub client_properties: TableBuf,
    pub container_id: Option<Box<str>>,
    /// Microseconds since the Unix epoch.
    pub connected_at: u64,
    /// `running`, `flow` (slowed by back-pressure), `blocking` (an alarm would block it) or `blocked`.
    pub state: &'static str,
    pub channel_max: u16,
    pub frame_max: u32,
    pub heartbeat_seconds: u16,
    pub channels: Vec<ClientKey>,
    pub unacknowledged: u64,
    pub octets: Octets,
    /// Bytes that wait to be sent.
    pub send_pending: u64,
}

#[derive(Debug, Clone)]
pub struct ChannelInfo {
    pub key: ClientKey,
    /// The place of its protocol among those of the sessions.
    pub group: Group,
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
    pub progress: Progress,
    pub arguments: TableBuf,
}

pub fn connection_keys(sessions: &Sessions) -> Vec<ConnectionKey> {
    sessions.connections.keys().collect()
}

/// Only an open connection is found.
pub fn connection_key(sessions: &Sessions, endpoints: Endpoints) -> Option<ConnectionKey> {
    let mut open = sessions.connections.iter().filter(|(_, connection)| connection.principal().is_some());
    open.find_map(|(key, connection)| (connection.peer.endpoints == endpoints).then_some(key))
}

pub fn connections_of_user(sessions: &Sessions, user: &str) -> Vec<ConnectionKey> {
    sessions.connections.iter().filter(|(_, connection)| connection.user() == Some(user)).map(|(key, _)| key).collect()
}

/// The connection that an exclusive queue belongs to.
pub fn endpoints_of(sessions: &Sessions, owner: Owner) -> Option<Endpoints> {
    sessions.connections.get(owner.into()).map(|connection| connection.peer.endpoints)
}

pub fn channel_keys(sessions: &Sessions) -> Vec<ClientKey> {
    sessions.channels.keys().collect()
}

pub fn consumer_keys(sessions: &Sessions) -> Vec<Subscription> {
    sessions.channels.keys().flat_map(|key| consumers_of_channel(sessions, key)).collect()
}

pub fn consumers_of_channel(sessions: &Sessions, key: ClientKey) -> Vec<Subscription> {
    let consumers = sessions.channels.get(key).into_iter().flat_map(|channel| channel.consumers.values());
    consumers.map(|consumer| consumer.subscription).collect()
}

/// `None` also for a connection that is not open.
pub fn connection_info(sessions: &Sessions, broker: &Broker, key: ConnectionKey) -> Option<ConnectionInfo> {
    let connection @ Connection { peer, tuning, .. } = sessions.connections.get(key)?;
    let who = connection.principal()?;
    Some(ConnectionInfo {
        key,
        protocol: sessions.protocol(key).name(),
        endpoints: peer.endpoints,
        tls: peer.tls.as_deref().cloned(),
        user: who.user().into(),
        vhost: who.vhost_name().into(),
        mechanism: peer.mechanism.name().into(),
        client_properties: peer.properties.clone(),
        container_id: peer.container_id.clone(),
        connected_at: peer.connected_at,
        state: match (connection.alarm(broker).is_some(), connection.is_paused) {
            (true, true) => "blocked",
            (true, false) => "blocking",
            (false, true) => "flow",
            (false, false) => "running",
        },
        channel_max: tuning.channel_max,
        frame_max: tuning.payload_max as u32,
        heartbeat_seconds: (tuning.heartbeat_us / 1_000_000) as u16,
        channels: connection.channels.values().copied().collect(),
        unacknowledged: connection
            .channels
            .values()
            .map(|&key| sessions.channels[key].outstanding.unacked.len() as u64)
            .sum(),
        octets: connection.octets,
        send_pending: connection.outbox.bytes.unsent_bytes(),
    })
}

pub fn channel_info(sessions: &Sessions, broker: &Broker, key: ClientKey) -> Option<ChannelInfo> {
    let channel = sessions.channels.get(key)?;
    let dialect = &sessions.dialects[key];
    let (Description { prefetch, unconfirmed }, transaction) =
        (dialect.describe(), dialect.transaction().map(|it| it.0));
    Some(ChannelInfo {
        key,
        group: Group(sessions.connections[channel.connection].protocol),
        endpoints: sessions.connections[channel.connection].peer.endpoints,
        number: channel.number,
        user: channel.principal.user().into(),
        vhost: channel.principal.vhost_name().into(),
        is_closing: channel.is_closing,
        confirm: unconfirmed.is_some(),
        transactional: transaction.is_some(),
        prefetch,
        global_prefetch: channel.outstanding.shared_prefetch(),
        consumers: channel.consumers.len(),
        unacknowledged: channel.outstanding.unacked.len() as u64,
        unconfirmed: unconfirmed.unwrap_or(0),
        uncommitted_publishes: transaction.map_or(0, |it| it.publish_count() as u64),
        uncommitted_acks: transaction.map_or(0, |it| it.leases().len() as u64),
        traffic: clients::traffic(broker, key),
    })
}

pub fn consumer_info(sessions: &Sessions, broker: &Broker, subscription: Subscription) -> Option<ConsumerInfo> {
    let SubscriberInfo { client, queue, terms, activity, timeout_us, progress } =
        inspect::subscriber_info(broker, subscription)?;
    let channel = sessions.channels.get(client)?;
    Some(ConsumerInfo {
        tag: terms.tag.to_string(),
        vhost: channel.principal.vhost_name().into(),
        queue: queue.into(),
        user: channel.principal.user().into(),
        endpoints: sessions.connections[channel.connection].peer.endpoints,
        channel_number: channel.number,
        ack_required: !terms.is_auto_ack,
        exclusive: terms.is_exclusive,
        prefetch: channel.consumers.get(&terms.tag)?.prefetch,
        activity: match activity {
            Activity::Up => "up",
            Activity::SingleActive => "single_active",
            Activity::Waiting => "waiting",
        },
        timeout_ms: timeout_us.unwrap_or_else(|| micros(sessions.config.consumer_timeout)) / 1000,
        progress,
        arguments: terms.arguments.clone(),
    })
}

/// Begins the broker's overview, with the counts of connections and channels.
pub fn survey(sessions: &Sessions, broker: &Broker) -> Survey {
    Survey::begin(broker, sessions.churn, |vhost| {
        let Counts { connections, channels } = sessions.usage.of_vhost(vhost);
        Totals { connections, channels, octets: sessions.usage.octets_in(vhost), ..Totals::default() }
    })
}
