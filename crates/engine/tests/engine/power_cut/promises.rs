//! What clients have asked and been told, and whether a broker started on a surviving disk agrees.

use crate::support::*;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// Each of these has a dead-letter queue, from which nothing is ever taken.
pub const SOURCES: [&str; 4] = ["quorum", "work", "ttl", "capped"];
/// Every transaction publishes its own id to both, and nothing is ever taken from them.
pub const LEDGERS: [&str; 2] = ["ledger", "audit"];

pub fn dead(queue: &str) -> String {
    format!("{queue}.dead")
}

/// One message in one durable queue.
#[derive(Debug, Default)]
pub struct Fate {
    pub priority: u8,
    pub is_confirmed: bool,
    /// A client has asked, outside a transaction, for something that drops it.
    pub is_released: bool,
}

#[derive(Debug, Default)]
pub struct Transaction {
    pub is_confirmed: bool,
    /// Messages of `work`.
    pub acknowledged: Vec<u64>,
    pub rejected: Vec<u64>,
}

#[derive(Default)]
pub struct Promises {
    pub messages: BTreeMap<(&'static str, u64), Fate>,
    /// Those for which `tx.commit` was sent.
    pub transactions: BTreeMap<u64, Transaction>,
    pub seen: BTreeSet<(String, u64)>,
    /// Queues that must exist, bound to `amq.direct` by their names, or must not. Others may do either.
    pub topology: BTreeMap<String, bool>,
}

/// For each queue and message that was delivered, whether it was flagged as redelivered.
type Found = BTreeMap<(String, u64), bool>;

impl Promises {
    pub fn check(&self, mut broker: Sim) {
        broker.settle();
        let found = self.drain(&mut broker);
        let holds = |queue: &str, id: u64| found.contains_key(&(queue.into(), id));

        let (mut acknowledged, mut rejected) = (BTreeSet::<u64>::new(), BTreeSet::<u64>::new());
        for (&id, transaction) in &self.transactions {
            let is_committed = holds(LEDGERS[0], id);
            assert_eq!(holds(LEDGERS[1], id), is_committed, "transaction {id} was split");
            assert!(is_committed || !transaction.is_confirmed, "transaction {id} was lost");
            if is_committed {
                acknowledged.extend(&transaction.acknowledged);
                rejected.extend(&transaction.rejected);
            }
        }
        for (&(queue, id), fate) in &self.messages {
            let (stayed, moved) = (holds(queue, id), holds(&dead(queue), id));
            assert!(!(stayed && moved), "{id} is both in {queue} and among its dead letters");
            if queue == "work" {
                assert_eq!(moved, rejected.contains(&id), "the rejection of {id} was split from its transaction");
                if acknowledged.contains(&id) {
                    assert!(!stayed, "the acknowledgement of {id} was split from its transaction");
                    continue;
                }
            }
            assert!(stayed || moved || fate.is_released || !fate.is_confirmed, "{id} was lost from {queue}");
        }
        for place @ (queue, id) in &self.seen {
            assert_ne!(found.get(place), Some(&false), "{id} of {queue} was seen, and is not flagged");
            let was_atomic = queue.ends_with(".dead") || LEDGERS.contains(&queue.as_str());
            assert!(!was_atomic || holds(queue, *id), "{id} was seen in {queue} before it was safe there");
        }
        self.check_topology(&mut broker);
    }

    /// Takes every message, and checks that it was published, comes once, and comes in order.
    fn drain(&self, broker: &mut Sim) -> Found {
        let client = broker.connect();
        let plain = ["classic", "priority"].into_iter().chain(SOURCES).chain(LEDGERS).map(String::from);
        plain.chain(SOURCES.map(dead)).for_each(|queue| broker.consume(client, &queue, None));
        let (mut found, mut last) = (Found::new(), BTreeMap::new());
        for Delivery { queue, id, redelivered, .. } in broker.deliveries(client) {
            let priority = if LEDGERS.contains(&queue.as_str()) {
                self.transactions.get(&id).map(|_| 0)
            } else {
                self.messages.get(&(queue.trim_end_matches(".dead"), id)).map(|fate| fate.priority)
            };
            let rank = (Reverse(priority.unwrap_or_else(|| panic!("{id} was never published to {queue}"))), id);
            // Consumers reject in any order.
            let is_ordered = !["work.dead", "quorum.dead"].contains(&queue.as_str());
            assert!(last.insert(queue.clone(), rank) < Some(rank) || !is_ordered, "{id} is out of order in {queue}");
            assert_eq!(found.insert((queue, id), redelivered), None, "{id} came twice");
        }
        found
    }

    fn check_topology(&self, broker: &mut Sim) {
        assert!(!broker.has_queue("transient"));
        let client = broker.connect();
        for (queue, &must_exist) in &self.topology {
            assert_eq!(broker.has_queue(queue), must_exist, "{queue}");
            broker.publish(client, to("amq.direct", queue), 0, 8);
        }
        broker.settle();
        for (queue, _) in self.topology.iter().filter(|(_, must_exist)| **must_exist) {
            assert_eq!(broker.report(queue).ready, 1, "{queue} lost its binding");
        }
    }
}
