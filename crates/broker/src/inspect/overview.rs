//! Sums over the whole broker.

use crate::broker::Broker;
use crate::definition::VhostDefinition;
use crate::keys::{Map, VhostKey};
use crate::queues::body::{Body, Queue};
use crate::queues::work::state::Depth;
use crate::traffic::{Churn, Intake, Octets, Traffic};
use leveret_store::Books;

/// Sums over one virtual host, or over all.
#[derive(Debug, Clone, Default)]
pub struct Totals {
    /// The sessions fill in these three.
    pub connections: u64,
    pub channels: u64,
    pub octets: Octets,
    pub consumers: u64,
    pub exchanges: u64,
    pub queues: u64,
    pub depth: Depth,
    pub delayed: u64,
    /// Kept in lost and found.
    pub lost: u64,
    /// With that of clients that have gone.
    pub traffic: Traffic,
}

impl Totals {
    pub fn add(&mut self, other: &Self) {
        self.connections += other.connections;
        self.channels += other.channels;
        self.octets += other.octets;
        self.consumers += other.consumers;
        self.exchanges += other.exchanges;
        self.queues += other.queues;
        self.depth.add(other.depth);
        self.delayed += other.delayed;
        self.lost += other.lost;
        self.traffic += other.traffic;
    }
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

/// One pass over every queue and client. `by_vhost` starts with what the sessions have counted.
pub fn overview(broker: &Broker, mut by_vhost: Map<VhostKey, Totals>) -> Overview {
    let Broker { catalog, queues, clients, .. } = broker;
    let (churn, intake, books) = (catalog.churn(), clients.intake(), queues.closed_books().clone());
    let mut overview = Overview { churn, intake, books, lost_bytes: broker.lost.bytes(), ..Overview::default() };
    for (_, Queue { common, body }) in queues.iter() {
        let totals = by_vhost.entry(common.vhost()).or_default();
        match body {
            Body::Work(work) if work.abandoned_for().is_none() => {
                totals.depth.add(work.depth());
                totals.consumers += work.subscribers().len() as u64;
                let oldest = (!work.subscribers().is_empty()).then(|| work.oldest()).flatten();
                overview.consumed_age_us =
                    overview.consumed_age_us.max(oldest.map_or(0, |it| it.age_us(broker.conditions.now)));
            }
            Body::Work(_) | Body::Keys(_) => {}
            Body::Schedule(schedule) => totals.delayed += schedule.count(),
            Body::Lost(lost) => {
                // Each of these messages is in the books of the queue that dropped it.
                totals.lost += lost.count();
                continue;
            }
        }
        overview.books.add(common.books());
    }
    for (vhost, traffic) in clients.all_traffic() {
        match vhost.filter(|&vhost| catalog.get_vhost(vhost).is_some()) {
            Some(vhost) => by_vhost.entry(vhost).or_default().traffic += traffic,
            None => overview.totals.traffic += traffic,
        }
    }
    for VhostDefinition { name, .. } in catalog.vhosts() {
        let key = catalog.find_vhost(name).expect("it is listed");
        let (exchanges, queues) = (catalog[key].exchanges.len() as u64, catalog[key].queues.len() as u64);
        let totals = Totals { exchanges, queues, ..by_vhost.swap_remove(&key).unwrap_or_default() };
        overview.totals.add(&totals);
        overview.vhosts.push((name.clone(), totals));
    }
    overview
}

/// The books of all deleted queues, and of messages dropped since the start before they reached any.
pub fn closed_books(broker: &Broker) -> &Books {
    broker.queues.closed_books()
}

/// The memory that the messages of queues and leases take.
pub fn cached_bytes(broker: &Broker) -> u64 {
    broker.batch.cache.bytes()
}
