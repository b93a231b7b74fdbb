//! Queues, exchanges, subscribers and policies, one at a time.

use crate::broker::Broker;
use crate::catalog::objects::{DeclaredQueue, Exchange};
use crate::definition::{ExchangeDefinition, PolicyDefinition, QueueDefinition, VhostDefinition};
use crate::inspect::settings::{PolicyInfo, SettingsInEffect};
use crate::keys::{ClientKey, Destination, ExchangeKey, Owner, QueueKey, Subscription};
use crate::queues::body::{Body, Queue};
use crate::queues::key_order::Blockage;
use crate::queues::stream::state::Stream;
use crate::queues::subscribers::{Subscriber, Subscribers, Terms};
use crate::queues::work::state::{Depth, Oldest, QueueAudit, Work};
use crate::settings::order_by::OrderBy;
use crate::settings::policy::Subject;
use crate::traffic::{ExchangeTraffic, Traffic};
use leveret_store::{Books, DropReason};
use std::ops::Range;
use std::sync::Arc;

#[derive(Debug, Clone)]
pub struct QueueInfo {
    pub key: QueueKey,
    pub vhost: String,
    pub definition: QueueDefinition,
    /// Set for an exclusive queue.
    pub owner: Option<Owner>,
    pub policies: PolicyInfo,
    pub depth: Depth,
    /// Of a stream's messages.
    pub offsets: Option<Range<u64>>,
    pub oldest: Option<Oldest>,
    /// How long the oldest message has been in the queue, or 0.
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
    /// Why the store cannot read the queue, if it cannot.
    pub damage: Option<String>,
}

#[derive(Debug, Clone)]
pub struct ExchangeInfo {
    pub key: ExchangeKey,
    pub vhost: String,
    pub definition: ExchangeDefinition,
    pub policies: PolicyInfo,
    pub traffic: ExchangeTraffic,
    /// How many messages the exchange holds back, or `None` if it delays none.
    pub delayed: Option<u64>,
    /// How many duplicates the exchange has dropped, or `None` if it filters none.
    pub deduplicated: Option<u64>,
}

impl QueueInfo {
    pub fn settings_in_effect(&self) -> SettingsInEffect {
        self.policies.over(self.definition.arguments.view(), Subject::Queue(self.definition.kind))
    }
}

impl ExchangeInfo {
    pub fn settings_in_effect(&self) -> SettingsInEffect {
        self.policies
            .over(self.definition.arguments.view(), Subject::Exchange { kind: self.definition.matching_kind() })
    }
}

/// The part of [`QueueInfo`] that changes, with no allocation.
#[derive(Debug, Clone, Copy)]
pub struct QueueActivity {
    pub depth: Depth,
    pub traffic: Traffic,
    /// `None` for a stream, or for a queue in which messages are meant to wait out a TTL.
    pub reliance: Option<Reliance>,
}

/// What a queue's messages wait for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reliance {
    Resuming,
    Subscribing,
    /// With how long the oldest message has been in the queue.
    Consuming {
        oldest_age_us: u64,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Up,
    /// These two are for a queue with a single active consumer.
    SingleActive,
    Waiting,
}

pub struct SubscriberInfo<'a> {
    pub client: ClientKey,
    pub queue: &'a str,
    pub terms: &'a Terms,
    pub activity: Activity,
    /// The subscriber's own limit on the time for an answer, or else its queue's.
    pub timeout_us: Option<u64>,
    pub progress: Progress,
}

/// How far a subscriber has come.
#[derive(Debug, Clone, Copy)]
pub enum Progress {
    Consumer {
        unacknowledged: u32,
    },
    /// Of a stream: the next offset that the reader may get, and how many messages there are from that on.
    Reader {
        credit: u32,
        offset: u64,
        lag: u64,
    },
}

/// In order of name.
pub fn vhosts(broker: &Broker) -> impl Iterator<Item = &Arc<VhostDefinition>> {
    broker.catalog.vhosts()
}

pub fn vhost<'a>(broker: &'a Broker, name: &str) -> Option<&'a Arc<VhostDefinition>> {
    broker.catalog.vhost(name)
}

pub fn is_traced(broker: &Broker, vhost: &str) -> bool {
    broker.catalog.find_vhost(vhost).is_ok_and(|key| broker.catalog.tracing_node(key).is_some())
}

pub fn queue_key(broker: &Broker, vhost: &str, name: &str) -> Option<QueueKey> {
    broker.catalog.vhost_named(vhost)?.queues.get(name).copied()
}

/// The default exchange's name is empty.
pub fn exchange_key(broker: &Broker, vhost: &str, name: &str) -> Option<ExchangeKey> {
    broker.catalog.vhost_named(vhost)?.exchanges.get(name).copied()
}

pub fn queue_keys(broker: &Broker, vhost: &str) -> Vec<QueueKey> {
    broker.catalog.vhost_named(vhost).map_or(Vec::new(), |vhost| vhost.queues.values().copied().collect())
}

pub fn exchange_keys(broker: &Broker, vhost: &str) -> Vec<ExchangeKey> {
    broker.catalog.vhost_named(vhost).map_or(Vec::new(), |vhost| vhost.exchanges.values().copied().collect())
}

/// Every queue, and then every exchange.
pub fn object_keys(broker: &Broker, vhost: &str) -> Vec<Destination> {
    broker.catalog.vhost_named(vhost).map_or(Vec::new(), |vhost| vhost.objects().collect())
}

/// Of both kinds, highest priority first.
pub fn policies_in<'a>(broker: &'a Broker, vhost: &str) -> impl Iterator<Item = &'a Arc<PolicyDefinition>> + use<'a> {
    broker
        .catalog
        .vhost_named(vhost)
        .into_iter()
        .flat_map(|vhost| vhost.policies.iter())
        .map(|policy| &policy.definition)
}

pub fn queue_activity(broker: &Broker, key: QueueKey) -> Option<QueueActivity> {
    let work = match &broker.queues.get(key)?.body {
        Body::Work(work) => work,
        Body::Stream(it) => return Some(QueueActivity { depth: it.depth(), traffic: it.traffic(), reliance: None }),
        _ => return None,
    };
    let settings = work.settings();
    let reliance = match work.subscribers().is_empty() {
        _ if settings.is_paused => Some(Reliance::Resuming),
        true if settings.message_ttl_us.is_some() && settings.dead_letter.is_some() => None,
        true => Some(Reliance::Subscribing),
        false => {
            Some(Reliance::Consuming { oldest_age_us: work.oldest().map_or(0, |it| it.age_us(broker.conditions.now)) })
        }
    };
    Some(QueueActivity { depth: work.depth(), traffic: work.traffic(), reliance })
}

pub fn queue_info(broker: &Broker, key: QueueKey) -> Option<QueueInfo> {
    let (declared, QueueActivity { depth, traffic, .. }) =
        (broker.catalog.get_queue(key)?, queue_activity(broker, key)?);
    let (Queue { common, body }, work) = (&broker.queues[key], broker.queues.body::<Work>(key));
    let (subscribers, oldest) = (work.map(Work::subscribers), work.and_then(Work::oldest));
    let (consumers, resident_bytes) = match body {
        Body::Stream(stream) => (stream.readers().len(), stream.resident_bytes()),
        _ => (subscribers?.len(), work?.resident_bytes()),
    };
    let first = subscribers.and_then(|all| all.iter().next()).map(|(_, first)| first);
    let tag = |subscriber: &Subscriber| subscriber.terms.tag.to_string();
    Some(QueueInfo {
        key,
        vhost: broker.catalog[declared.vhost].definition.name.clone(),
        definition: declared.definition.clone(),
        owner: declared.owner,
        policies: PolicyInfo::new(&declared.policies),
        depth,
        offsets: broker.queues.body::<Stream>(key).map(|stream| stream.offsets(common)),
        oldest,
        oldest_age_us: oldest.map_or(0, |oldest| oldest.age_us(broker.conditions.now)),
        consumers,
        exclusive_consumer_tag: first.filter(|first| first.terms.is_exclusive).map(tag),
        single_active_consumer_tag: subscribers.and_then(Subscribers::single_active).map(tag),
        has_capacity: work.map_or(consumers > 0 && !declared.definition.paused, Work::has_taker),
        delivery_limit: declared.settings.delivery_limit,
        memory_bytes: (size_of::<DeclaredQueue>() + size_of::<Queue>() + size_of::<Work>()) as u64 + resident_bytes,
        books: common.books().clone(),
        traffic,
        damage: common.damage().map(Into::into),
    })
}

pub fn audit_queue(broker: &Broker, vhost: &str, name: &str) -> Option<QueueAudit> {
    let Queue { common, body } = &broker.queues[queue_key(broker, vhost, name)?];
    match body {
        Body::Work(work) => Some(work.audit(common)),
        Body::Stream(stream) => Some(stream.audit(common)),
        _ => None,
    }
}

pub fn exchange_info(Broker { catalog, queues, .. }: &Broker, key: ExchangeKey) -> Option<ExchangeInfo> {
    let Exchange { vhost, definition, policies, settings, traffic, .. } = catalog.get_exchange(key)?;
    let books = |queue: Option<QueueKey>| queue.map(|queue| queues[queue].common.books());
    let duplicates =
        || books(queues.keys_of(Destination::Exchange(key))).map_or(0, |it| it.dropped_for(DropReason::Duplicate));
    Some(ExchangeInfo {
        key,
        vhost: catalog[*vhost].definition.name.clone(),
        definition: definition.clone(),
        policies: PolicyInfo::new(policies),
        traffic: traffic.get(),
        delayed: settings.is_delayed.then(|| books(queues.schedule_of(key)).map_or(0, Books::held)),
        deduplicated: settings.deduplication.map(|_| duplicates()),
    })
}

pub fn subscriptions(broker: &Broker, queue: QueueKey) -> Vec<Subscription> {
    let subscribers = broker.queues.body::<Work>(queue).into_iter().flat_map(|work| work.subscribers().iter());
    let readers = broker.queues.body::<Stream>(queue).into_iter().flat_map(Stream::readers);
    subscribers.map(|(key, _)| key).chain(readers).map(|subscriber| Subscription { queue, subscriber }).collect()
}

pub fn subscriber_info(
    broker: &Broker,
    Subscription { queue, subscriber }: Subscription,
) -> Option<SubscriberInfo<'_>> {
    if let Some(stream) = broker.queues.body::<Stream>(queue) {
        let offsets = stream.offsets(&broker.queues[queue].common);
        let ((client, terms), queue) = (stream.reader(subscriber)?, &broker.queues[queue].common.name().name);
        let timeout_us = terms.timeout_us.or(stream.settings().consumer_timeout_us);
        let (credit, next) = stream.place_of(subscriber)?;
        let offset = next.clamp(offsets.start, offsets.end);
        let progress = Progress::Reader { credit, offset, lag: offsets.end - offset };
        return Some(SubscriberInfo { client, queue, terms, activity: Activity::Up, timeout_us, progress });
    }
    let work = broker.queues.body::<Work>(queue)?;
    let found @ Subscriber { client, terms, .. } = work.subscribers().get(subscriber)?;
    let activity = match work.settings().single_active_consumer {
        _ if found.is_standing_by() => Activity::Waiting,
        true => Activity::SingleActive,
        false => Activity::Up,
    };
    let (queue, timeout_us) =
        (&broker.queues[queue].common.name().name, terms.timeout_us.or(work.settings().consumer_timeout_us));
    let progress = Progress::Consumer { unacknowledged: found.unsettled() };
    Some(SubscriberInfo { client: *client, queue, terms, activity, timeout_us, progress })
}

/// What a queue keeps order by, and the lanes in which that holds messages up. `None` if it keeps no order by key.
pub fn blockages(broker: &Broker, key: QueueKey) -> Option<(OrderBy, Vec<Blockage>)> {
    let work = broker.queues.body::<Work>(key)?;
    Some((work.settings().order_by.clone()?, work.blockages()))
}
