//! Lost and found, replay and move, and the scans that an operator makes for them.

mod atomic;
mod bounds;
mod direct_replies;
mod expired_queues;
mod removed_queues;
mod warnings;

use crate::support::*;
use leveret_amqp091::wire::method::BasicNack;
use leveret_broker::QueueKey;
use leveret_broker::inspect::LostInfo;
use leveret_broker::jobs::{Action, Held, HeldState, ScanRequest, Scanned};
use leveret_broker::manage::access::Caller;
use leveret_codec::Value;
use leveret_store::{DropReason, Selection};
use std::ops::Range;

const REJECT_ALL: BasicNack = BasicNack { delivery_tag: 0, multiple: true, requeue: false };

/// Publishes messages that `exchange` cannot route, and awaits their confirms.
fn misroute(sim: &mut Sim, exchange: &str, ids: Range<u64>, bytes: usize) {
    let client = sim.connect_confirming();
    ids.clone().for_each(|id| sim.publish(client, to(exchange, "stray"), id, bytes));
    assert_eq!(sim.events(client).last(), Some(&Event::Ack(ids.end - ids.start)));
    sim.disconnect(client);
}

fn reject_all(sim: &mut Sim, queue: &str) {
    let (client, _) = sim.hold(queue, 0);
    sim.send(client, REJECT_ALL);
    sim.settle();
    sim.disconnect(client);
}

fn lost_queue(sim: &Sim, source: &str) -> LostInfo {
    lost_queues(sim).into_iter().find(|lost| lost.source.name == source).expect("it has lost something")
}

fn scan_all(sim: &mut Sim, queue: QueueKey, selections: Vec<Selection>, action: &Action) -> Scanned {
    try_scans(sim, selections.into_iter().map(|selection| (queue, selection)).collect(), action).unwrap()
}

fn inventory(sim: &mut Sim) -> Vec<(u64, Held)> {
    try_inventory(sim).unwrap()
}

/// Returns how many went, and how many had to stay.
fn send_all(sim: &mut Sim, queue: QueueKey, to_queue: Option<&str>) -> (u64, u64) {
    let (selections, action) = sending(sim, queue, to_queue);
    let Scanned { done, left, .. } = scan_all(sim, queue, selections, &action);
    (done, left)
}

fn all_ids(sim: &mut Sim) -> Vec<u64> {
    inventory(sim).into_iter().map(|(id, _)| id).collect()
}

fn lost_ids(sim: &mut Sim, reason: DropReason) -> Vec<u64> {
    inventory(sim).into_iter().filter(|(_, held)| held.state == HeldState::Lost(reason)).map(|(id, _)| id).collect()
}

/// Fails unless some power cut came in the middle of the work, when only a part of `count` messages had gone.
fn assert_some_were_halfway(progress: &[u64], count: u64) {
    assert!(progress.iter().any(|done| (1..count).contains(done)), "{progress:?}");
}
