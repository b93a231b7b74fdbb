//! Sums over the whole broker.

use crate::batch::budget::Use;
use crate::broker::Broker;
use crate::keys::{Map, QueueKey, VhostKey};
use crate::queues::body::{Body, Queue};
use crate::queues::work::state::Depth;
use crate::traffic::{Churn, Octets, Tally, Traffic};
use leveret_store::Books;

const QUEUES_PER_TURN: usize = 4096;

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
    /// For each group of clients, up to the last that has had one.
    pub groups: Vec<Tally>,
    /// The age of the oldest message in any queue that has a consumer.
    pub consumed_age_us: u64,
    /// How many of the ready messages are in streams, where no consumer takes them away.
    pub stream_messages: u64,
    /// The size of lost and found.
    pub lost_bytes: u64,
    /// About the size of history.
    pub history_bytes: u64,
    /// How many messages have been found in doubt since the start.
    pub in_doubt: u64,
    /// Of every queue, deleted ones included, and of messages that were dropped before they reached any.
    pub books: Books,
    pub memory: Vec<MemoryUse>,
}

/// One use of the memory budget, in bytes.
#[derive(Debug, Clone, Copy)]
pub struct MemoryUse {
    pub purpose: Use,
    pub used: u64,
    pub limit: u64,
}

/// An overview in the making. Its counters are all of one moment, and only the depths are summed over several turns.
pub struct Survey {
    overview: Overview,
    vhosts: Map<VhostKey, (String, Totals)>,
    unvisited: Vec<QueueKey>,
}

impl Survey {
    /// `churn` and `of_sessions` are what the sessions have counted.
    pub fn begin(broker: &Broker, mut churn: Churn, of_sessions: impl Fn(VhostKey) -> Totals) -> Self {
        let (Broker { catalog, queues, clients, .. }, budget) = (broker, broker.budget());
        churn += catalog.churn();
        let usage = |purpose| MemoryUse { purpose, used: budget.used(purpose), limit: budget.limit(purpose) };
        let overview = Overview {
            totals: Totals { traffic: clients.traffic_of_deleted_vhosts(), ..Totals::default() },
            churn,
            groups: clients.by_group(),
            lost_bytes: broker.lost.bytes(),
            history_bytes: broker.history.bytes(),
            in_doubt: broker.history.in_doubt(),
            books: queues.total_books().clone(),
            memory: Use::ALL.map(usage).into(),
            ..Overview::default()
        };
        let vhosts = catalog.vhosts().map(|vhost| {
            let key = catalog.find_vhost(&vhost.name).expect("it is listed");
            let (exchanges, queues) = (catalog[key].exchanges.len() as u64, catalog[key].queues.len() as u64);
            (
                key,
                (
                    vhost.name.clone(),
                    Totals { exchanges, queues, traffic: clients.traffic_in(key), ..of_sessions(key) },
                ),
            )
        });
        Self { overview, vhosts: vhosts.collect(), unvisited: queues.iter().map(|(key, _)| key).collect() }
    }

    /// Does one turn's share, and returns the overview if that was the last.
    pub fn advance(&mut self, broker: &Broker) -> Option<Overview> {
        let share = self.unvisited.split_off(self.unvisited.len().saturating_sub(QUEUES_PER_TURN));
        for Queue { common, body } in share.into_iter().filter_map(|key| broker.queues.get(key)) {
            let Some((_, totals)) = self.vhosts.get_mut(&common.vhost()) else { continue };
            match body {
                Body::Work(work) if work.abandoned_for().is_none() => {
                    totals.depth.add(work.depth());
                    totals.consumers += work.subscribers().len() as u64;
                    let oldest = (!work.subscribers().is_empty()).then(|| work.oldest()).flatten();
                    let age_us = oldest.map_or(0, |it| it.age_us(broker.conditions.now));
                    self.overview.consumed_age_us = self.overview.consumed_age_us.max(age_us);
                }
                Body::Stream(stream) => {
                    totals.depth.add(stream.depth());
                    self.overview.stream_messages += stream.depth().ready;
                    totals.consumers += stream.readers().len() as u64;
                }
                Body::Work(_) | Body::Keys(_) | Body::Volume(_) | Body::Audit(_) => {}
                Body::Schedule(schedule) => totals.delayed += schedule.count(),
                Body::Lost(lost) => totals.lost += lost.count(),
            }
        }
        self.unvisited.is_empty().then(|| {
            let mut overview = std::mem::take(&mut self.overview);
            overview.vhosts = self.vhosts.drain(..).map(|(_, vhost)| vhost).collect();
            overview.vhosts.iter().for_each(|(_, totals)| overview.totals.add(totals));
            overview
        })
    }
}

/// The books of all deleted queues, and of messages dropped since the start before they reached any.
pub fn closed_books(broker: &Broker) -> &Books {
    broker.queues.closed_books()
}
