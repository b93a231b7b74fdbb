//! Queues, exchanges, subscribers and policies, one at a time.

use crate::broker::Broker;
use crate::catalog::objects::{DeclaredQueue, Exchange};
use crate::catalog::policies::{AppliedPolicies, Policy};
use crate::definition::{ExchangeDefinition, PolicyDefinition, PolicySettings, QueueDefinition, VhostDefinition};
use crate::keys::{ClientKey, Destination, ExchangeKey, Owner, QueueKey, Subscription};
use crate::queues::body::{Body, Queue};
use crate::queues::stream::state::Stream;
use crate::queues::subscribers::{Subscriber, Subscribers, Terms};
use crate::queues::work::state::{Depth, Oldest, QueueAudit, Work};
use crate::traffic::{ExchangeTraffic, Traffic};
use leveret_store::{Books, DropReason};
use std::ops::Range;
use std::rc::Rc;

#[derive(Debug, Clone, Default)]
pub struct PolicyInfo {
    pub policy: Option<String>,
    pub operator_policy: Option<String>,
    pub effective: PolicySettings,
}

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
}

/// In order of name.
pub fn vhosts(broker: &Broker) -> impl Iterator<Item = &VhostDefinition> {
    broker.catalog.vhosts()
}

pub fn vhost<'a>(broker: &'a Broker, name: &str) -> Option<&'a VhostDefinition> {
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

/// Of both kinds, highest priority first.
pub fn policies_in<'a>(broker: &'a Broker, vhost: &str) -> impl Iterator<Item = &'a PolicyDefinition> + use<'a> {
    broker
        .catalog
        .vhost_named(vhost)
        .into_iter()
        .flat_map(|vhost| vhost.policies.iter())
        .map(|policy| &policy.definition)
}

/// The part of [`queue_info`] that changes, with no allocation.
pub fn queue_activity(broker: &Broker, key: QueueKey) -> Option<(Depth, Traffic)> {
    match &broker.queues.get(key)?.body {
        Body::Work(work) => Some((work.depth(), work.traffic())),
        Body::Stream(stream) => Some((stream.depth(), stream.traffic())),
        _ => None,
    }
}

pub fn queue_info(broker: &Broker, key: QueueKey) -> Option<QueueInfo> {
    let (declared, (depth, traffic)) = (broker.catalog.get_queue(key)?, queue_activity(broker, key)?);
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
        policies: policy_info(&declared.policies),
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
        policies: policy_info(policies),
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
        let ((client, terms), queue) = (stream.reader(subscriber)?, &broker.queues[queue].common.name().name);
        let timeout_us = terms.timeout_us.or(stream.settings().consumer_timeout_us);
        return Some(SubscriberInfo { client, queue, terms, activity: Activity::Up, timeout_us });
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
    Some(SubscriberInfo { client: *client, queue, terms, activity, timeout_us })
}

fn policy_info(applied: &AppliedPolicies) -> PolicyInfo {
    let name = |policy: &Option<Rc<Policy>>| policy.as_ref().map(|policy| policy.definition.name.clone());
    PolicyInfo { policy: name(&applied.user), operator_policy: name(&applied.operator), effective: applied.effective() }
}
