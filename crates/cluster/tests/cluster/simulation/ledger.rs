//! What the clients did and saw, and the promises that it is held to.

use super::Delivery;
use std::collections::{BTreeMap, BTreeSet};

/// Consumed as it goes.
pub const ORDERS: &str = "orders";
/// Only read at the end, so that no loss can hide behind a delivery.
pub const ARCHIVE: &str = "archive";
/// As the archive, but deduplicated, and sent everything again that was not confirmed.
pub const PAYMENTS: &str = "payments";
pub const DURABLE: [&str; 3] = [ORDERS, ARCHIVE, PAYMENTS];
/// Not durable, so nothing is promised of it.
pub const CHATTER: &str = "chatter";

/// Planted, to show that the checks can fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bug {
    ConfirmsAtOnce,
    SyncsLate,
}

/// The ids in each durable queue, in order.
pub type Inventory = BTreeMap<String, Vec<u64>>;

#[derive(Default)]
pub struct Ledger {
    /// The queue of each message, by id.
    sent: Vec<&'static str>,
    pub confirmed: BTreeSet<u64>,
    pub unconfirmed_payments: BTreeSet<u64>,
    acknowledged: BTreeSet<u64>,
    /// The first term that delivered each message.
    seen_in: BTreeMap<u64, u64>,
    pub terms: u64,
    pub inventories: BTreeMap<usize, Inventory>,
    pub broken: Option<String>,
}

impl Ledger {
    pub fn new_message(&mut self, queue: &'static str) -> u64 {
        let id = self.sent.len() as u64;
        self.sent.push(queue);
        self.unconfirmed_payments.extend((queue == PAYMENTS).then_some(id));
        id
    }

    /// One of the payments up to the `nth` message.
    pub fn earlier_payment(&self, nth: usize) -> Option<u64> {
        self.sent.iter().take(nth % (self.sent.len() + 1)).rposition(|&queue| queue == PAYMENTS).map(|id| id as u64)
    }

    pub fn confirm(&mut self, id: u64) {
        self.confirmed.insert(id);
        self.unconfirmed_payments.remove(&id);
    }

    pub fn acknowledge(&mut self, id: u64) {
        self.acknowledged.insert(id);
    }

    /// `previous` is what the same consumer got before.
    pub fn deliver(&mut self, term: u64, Delivery { id, queue, redelivered, .. }: &Delivery, previous: Option<u64>) {
        let first_term = *self.seen_in.entry(*id).or_insert(term);
        if self.sent.get(*id as usize) != Some(&queue.as_str()) {
            self.report(format!("{queue} delivered message {id}, which nobody sent it"));
        } else if queue != PAYMENTS && previous >= Some(*id) {
            self.report(format!("{queue} delivered message {id} after {previous:?}"));
        } else if first_term < term && !redelivered {
            self.report(format!("message {id} was delivered again without the flag"));
        }
    }

    pub fn report(&mut self, broken: String) {
        self.broken.get_or_insert(broken);
    }

    /// Once every node has led, and shown what it holds.
    pub fn audit(&self) -> Result<(), String> {
        let inventory = &self.inventories[&0];
        let held: BTreeSet<_> = inventory.values().flatten().collect();
        let is_lost =
            |id: &&u64| self.sent[**id as usize] != CHATTER && !held.contains(id) && !self.acknowledged.contains(id);
        if let Some(id) = self.confirmed.iter().find(is_lost) {
            return Err(format!("message {id} of {} was confirmed, and is lost", self.sent[*id as usize]));
        }
        if held.len() != inventory.values().map(Vec::len).sum::<usize>() {
            return Err(format!("a message was enqueued twice: {inventory:?}"));
        }
        match self.inventories.iter().find(|(_, other)| *other != inventory) {
            Some((node, other)) => Err(format!("node {node} holds {other:?}, and node 0 {inventory:?}")),
            None => Ok(()),
        }
    }
}
