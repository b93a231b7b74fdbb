//! Reading the engine's state. To list many things without stalling clients, take their keys in one turn and their
//! details a few hundred in each turn after it. A key whose owner has gone meanwhile yields `None`.

use super::*;
use crate::definition::Contents;
use crate::policy::Applied;
use crate::queue::{Queue, Wait};
use crate::routing::Destination;
use crate::topology::{Binding, Vhost};
use crate::{ChannelKey, ConnectionKey, ConsumerKey, Endpoints, ExchangeKey, QueueKey};
use leveret_store::DropReason;
use slotmap::SecondaryMap;
use std::ops::Bound;

/// Where a listing of an exchange's bindings has got to.
#[derive(Debug, Clone)]
pub struct BindingCursor(Binding);

impl Engine {
    fn vhost_named(&self, name: &str) -> Option<&Vhost> {
        self.vhost_names.get(name).map(|&key| &self.vhosts[key])
    }

    pub fn queue_key(&self, vhost: &str, name: &str) -> Option<QueueKey> {
        self.vhost_named(vhost)?.queues.get(name).copied()
    }

    /// The default exchange's name is empty.
    pub fn exchange_key(&self, vhost: &str, name: &str) -> Option<ExchangeKey> {
        self.vhost_named(vhost)?.exchanges.get(name).copied()
    }

    pub fn queue_keys(&self, vhost: &str) -> Vec<QueueKey> {
        self.vhost_named(vhost).map_or(Vec::new(), |vhost| vhost.queues.values().copied().collect())
    }

    pub fn exchange_keys(&self, vhost: &str) -> Vec<ExchangeKey> {
        self.vhost_named(vhost).map_or(Vec::new(), |vhost| vhost.exchanges.values().copied().collect())
    }

    pub fn connection_keys(&self) -> Vec<ConnectionKey> {
        self.connections.keys().collect()
    }

    pub fn connection_key(&self, endpoints: Endpoints) -> Option<ConnectionKey> {
        let mut open = self.connections.iter().filter(|(_, connection)| connection.actor().is_some());
        open.find_map(|(key, connection)| (connection.endpoints == endpoints).then_some(key))
    }

    pub fn connections_of_user(&self, user: &str) -> Vec<ConnectionKey> {
        self.connections.iter().filter(|(_, connection)| connection.user() == Some(user)).map(|(key, _)| key).collect()
    }

    pub fn channel_keys(&self) -> Vec<ChannelKey> {
        self.channels.keys().collect()
    }

    pub fn consumer_keys(&self) -> Vec<ConsumerKey> {
        self.consumers.keys().collect()
    }

    pub fn consumers_of_queue(&self, key: QueueKey) -> Vec<ConsumerKey> {
        self.queues.get(key).map_or(Vec::new(), |queue| queue.consumers.all().collect())
    }

    /// Both kinds, highest priority first.
    pub fn policies(&self, vhost: &str) -> impl Iterator<Item = &PolicyDefinition> {
        self.vhost_named(vhost).into_iter().flat_map(|vhost| &vhost.policies).map(|policy| &policy.definition)
    }

    /// The part of [`Engine::queue_info`] that changes, without an allocation.
    pub fn queue_activity(&self, key: QueueKey) -> Option<(Depth, Traffic)> {
        self.queues.get(key).map(|queue| (depth(queue), queue.traffic))
    }

    pub fn queue_info(&self, key: QueueKey) -> Option<QueueInfo> {
        let queue = self.queues.get(key).filter(|queue| queue.contents.is_none())?;
        let tag = |key: ConsumerKey| self.consumers[key].tag.to_string();
        let exclusive = queue.consumers.all().next().filter(|&first| self.consumers[first].exclusive);
        Some(QueueInfo {
            key,
            vhost: self.vhosts[queue.vhost].definition.name.clone(),
            definition: queue.definition.clone(),
            owner: queue.owner.map(|owner| self.connections[owner].endpoints),
            policies: policy_info(&queue.policies),
            depth: depth(queue),
            oldest: self.oldest_in(key),
            oldest_age_us: self.oldest_age_us(key),
            consumers: queue.consumers.all().len(),
            exclusive_consumer_tag: exclusive.map(tag),
            single_active_consumer_tag: queue.consumers.single_active.map(tag),
            has_capacity: queue.consumers.any_available(),
            delivery_limit: queue.settings.delivery_limit,
            memory_bytes: size_of::<Queue>() as u64
                + queue.ready.lanes().iter().map(|lane| lane.resident_bytes).sum::<u64>(),
            books: queue.books.clone(),
            traffic: queue.traffic,
            damage: self.damage_of(key).map(Into::into),
        })
    }

    fn oldest_age_us(&self, key: QueueKey) -> u64 {
        self.oldest_in(key).map_or(0, |oldest| self.now.wall_us.saturating_sub(oldest.received_at))
    }

    pub fn exchange_info(&self, key: ExchangeKey) -> Option<ExchangeInfo> {
        let exchange = self.exchanges.get(key)?;
        let (vhost, definition) = (self.vhosts[exchange.vhost].definition.name.clone(), exchange.definition.clone());
        let annex = |key: Option<QueueKey>| key.map(|key| &self.queues[key]);
        Some(ExchangeInfo {
            key,
            vhost,
            definition,
            policies: policy_info(&exchange.policies),
            traffic: exchange.traffic,
            delayed: exchange.is_delayed.then(|| annex(exchange.annexes.delayed).map_or(0, |it| it.waiting.count)),
            deduplicated: exchange.deduplication.map(|_| annex(exchange.annexes.keys).map_or(0, duplicates)),
        })
    }

    pub fn consumer_info(&self, key: ConsumerKey) -> Option<ConsumerInfo> {
        let consumer = self.consumers.get(key)?;
        let (channel, queue) = (&self.channels[consumer.channel], &self.queues[consumer.queue]);
        Some(ConsumerInfo {
            tag: consumer.tag.to_string(),
            vhost: channel.actor.vhost_name.clone(),
            queue: queue.definition.name.clone(),
            user: channel.actor.user.clone(),
            endpoints: self.connections[channel.connection].endpoints,
            channel_number: channel.number,
            ack_required: !consumer.no_ack,
            exclusive: consumer.exclusive,
            prefetch: consumer.prefetch,
            activity: match consumer.wait {
                Some(Wait::Election) => "waiting",
                _ if queue.settings.single_active_consumer => "single_active",
                _ => "up",
            },
            timeout_ms: self.timeout_us(consumer.queue, consumer.own_timeout_us) / 1000,
            arguments: consumer.arguments.clone(),
        })
    }

    /// Up to `limit` of the bindings that start at an exchange, and where to go on if there may be more. The default
    /// exchange's, one to each queue, are implied and not listed.
    pub fn bindings_from(
        &self,
        key: ExchangeKey,
        after: Option<&BindingCursor>,
        limit: usize,
    ) -> (Vec<BindingDefinition>, Option<BindingCursor>) {
        let Some(exchange) = self.exchanges.get(key) else { return (Vec::new(), None) };
        let start = after.map_or(Bound::Unbounded, |cursor| Bound::Excluded(&cursor.0));
        let page: Vec<_> =
            exchange.bindings.range((start, Bound::Unbounded)).map(|(binding, _)| binding).take(limit).collect();
        let next = page.last().filter(|_| page.len() == limit).map(|&last| BindingCursor(last.clone()));
        (page.into_iter().map(|binding| self.describe_binding(key, binding)).collect(), next)
    }

    /// The bindings that end at a queue or an exchange, apart from the default exchange's.
    pub fn bindings_to(&self, vhost: &str, kind: DestinationKind, name: &str) -> Vec<BindingDefinition> {
        let found = match kind {
            DestinationKind::Queue => {
                self.queue_key(vhost, name).map(|key| (Destination::Queue(key), &self.queues[key].sources))
            }
            DestinationKind::Exchange => {
                self.exchange_key(vhost, name).map(|key| (Destination::Exchange(key), &self.exchanges[key].sources))
            }
        };
        let Some((destination, sources)) = found else { return Vec::new() };
        let from = |&source: &ExchangeKey| {
            let bindings =
                self.exchanges[source].bindings.range(Binding::first_to(destination)..).map(|(binding, _)| binding);
            bindings
                .take_while(move |binding| binding.destination == destination)
                .map(move |binding| self.describe_binding(source, binding))
        };
        sources.iter().flat_map(from).collect()
    }

    pub(crate) fn describe_binding(&self, source: ExchangeKey, binding: &Binding) -> BindingDefinition {
        let (destination_kind, destination) = match binding.destination {
            Destination::Queue(key) => (DestinationKind::Queue, self.queues[key].definition.name.clone()),
            Destination::Exchange(key) => (DestinationKind::Exchange, self.exchanges[key].definition.name.clone()),
        };
        let (source, Binding { routing_key, arguments, .. }) =
            (self.exchanges[source].definition.name.clone(), binding.clone());
        BindingDefinition { source, destination, destination_kind, routing_key, arguments }
    }

    /// One pass over every queue, channel and connection.
    pub fn overview(&self) -> Overview {
        let mut by_vhost: SecondaryMap<_, _> = SecondaryMap::new();
        for (key, vhost) in &self.vhosts {
            let (exchanges, queues) = (vhost.exchanges.len() as u64, vhost.queues.len() as u64);
            by_vhost.insert(
                key,
                Totals {
                    exchanges,
                    queues,
                    traffic: vhost.past_traffic,
                    octets: vhost.past_octets,
                    ..Totals::default()
                },
            );
        }
        let (mut books, mut consumed_age_us) = (self.closed_books.clone(), 0);
        for (key, queue) in &self.queues {
            let totals = &mut by_vhost[queue.vhost];
            match queue.contents {
                None => totals.depth.add(depth(queue)),
                Some(Contents::Delayed) => totals.delayed += queue.waiting.count,
                Some(Contents::Expired | Contents::AutoDeleted) => {}
                Some(Contents::Lost(_)) => {
                    totals.lost += queue.waiting.count;
                    continue;
                }
                Some(Contents::DeduplicationKeys) => {
                    books.tally(DropReason::Duplicate, duplicates(queue));
                    continue;
                }
            }
            totals.consumers += queue.consumers.all().len() as u64;
            books.add(&queue.books);
            if !queue.consumers.is_empty() {
                consumed_age_us = consumed_age_us.max(self.oldest_age_us(key));
            }
        }
        for channel in self.channels.values() {
            by_vhost[channel.actor.vhost].channels += 1;
            by_vhost[channel.actor.vhost].traffic += channel.traffic;
        }
        for (connection, actor) in
            self.connections.values().filter_map(|connection| Some((connection, connection.actor()?)))
        {
            by_vhost[actor.vhost].connections += 1;
            by_vhost[actor.vhost].octets += connection.octets;
        }
        let mut totals = Totals { traffic: self.past_traffic, ..Totals::default() };
        by_vhost.values().for_each(|part| totals.add(part));
        let vhosts = self.vhost_names.iter().map(|(name, &key)| (name.clone(), by_vhost[key].clone())).collect();
        Overview {
            totals,
            vhosts,
            churn: self.churn,
            intake: self.intake,
            books,
            consumed_age_us,
            lost_bytes: self.lost.bytes,
        }
    }
}

fn duplicates(queue: &Queue) -> u64 {
    queue.books.dropped_for(DropReason::Duplicate)
}

fn depth(queue: &Queue) -> Depth {
    let unacknowledged = queue.unacked + queue.dying.len() as u64;
    Depth {
        ready: queue.depth(),
        unacknowledged,
        retrying: queue.waiting.count,
        retrying_bytes: queue.waiting.body_bytes,
        ready_bytes: queue.ready.body_bytes,
        unacknowledged_bytes: queue.unacked_bytes,
    }
}

fn policy_info(applied: &Applied) -> PolicyInfo {
    let [policy, operator_policy] =
        [&applied.user, &applied.operator].map(|policy| policy.as_ref().map(|policy| policy.definition.name.clone()));
    PolicyInfo { policy, operator_policy, effective: applied.effective() }
}

impl Depth {
    pub fn messages(self) -> u64 {
        self.ready + self.unacknowledged + self.retrying
    }

    pub fn bytes(self) -> u64 {
        self.ready_bytes + self.unacknowledged_bytes + self.retrying_bytes
    }

    pub fn add(&mut self, other: Self) {
        self.ready += other.ready;
        self.unacknowledged += other.unacknowledged;
        self.retrying += other.retrying;
        self.retrying_bytes += other.retrying_bytes;
        self.ready_bytes += other.ready_bytes;
        self.unacknowledged_bytes += other.unacknowledged_bytes;
    }
}

impl Totals {
    pub fn add(&mut self, other: &Self) {
        self.connections += other.connections;
        self.channels += other.channels;
        self.consumers += other.consumers;
        self.exchanges += other.exchanges;
        self.queues += other.queues;
        self.depth.add(other.depth);
        self.delayed += other.delayed;
        self.lost += other.lost;
        self.traffic += other.traffic;
        self.octets += other.octets;
    }
}
