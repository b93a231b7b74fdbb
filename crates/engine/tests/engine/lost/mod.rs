//! Lost and found, replay and move, and the visits that an operator makes for them.

mod atomic;
mod bounds;
mod expired_queues;
mod seeded;

use crate::support::*;
use leveret_engine::QueueKey;
use leveret_engine::admin::{Action, BinInfo, Caller, Held, Sending, State, Visit, Visited};
use leveret_store::{DropReason, Selection};
use leveret_wire::Value;
use leveret_wire::method::BasicNack;
use std::ops::Range;
use std::task::Poll;

/// A few messages.
const PAGE_BYTES: u64 = 2000;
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

fn bins(sim: &Sim) -> Vec<BinInfo> {
    sim.engine.bins(&Caller::Owner, "/").unwrap()
}

fn bin(sim: &Sim, source: &str) -> BinInfo {
    bins(sim).into_iter().find(|bin| bin.source.name == source).expect("it has lost something")
}

fn holder(sim: &Sim, queue: &str) -> QueueKey {
    sim.engine.holder_named(&Caller::Owner, "/", queue).unwrap().0
}

fn visit_all(sim: &mut Sim, holder: QueueKey, mut selections: Vec<Selection>, action: &Action) -> Visited {
    let mut all = Visited::default();
    while let Some(selection) = selections.pop() {
        let key = sim.engine.begin_visit(&Caller::Owner, Visit { holder, selection, action: action.clone() }).unwrap();
        sim.settle();
        let Poll::Ready(Ok(visited)) = sim.engine.poll_visit(key) else { panic!("the visit did not end well") };
        all.held.extend(visited.held);
        (all.done, all.left) = (all.done + visited.done, all.left + visited.left);
        selections.extend(visited.rest);
    }
    all
}

/// The selections and the action that replay or move all that `holder` has now.
fn sending(sim: &Sim, holder: QueueKey, to_queue: Option<&str>) -> (Vec<Selection>, Action) {
    let (below, selections) = sim.engine.contents_of(holder, PAGE_BYTES);
    (selections, Action::Send(Sending { to_queue: to_queue.map(Into::into), rehearsal: None, below, limit: u64::MAX }))
}

/// Returns how many went, and how many had to stay.
fn send_all(sim: &mut Sim, holder: QueueKey, to_queue: Option<&str>) -> (u64, u64) {
    let (selections, action) = sending(sim, holder, to_queue);
    let Visited { done, left, .. } = visit_all(sim, holder, selections, &action);
    (done, left)
}

/// Every message that the broker has, lost or not, by its id.
fn inventory(sim: &mut Sim) -> Vec<(u64, Held)> {
    sim.settle();
    let mut found = Vec::new();
    for holder in sim.engine.holders(&Caller::Owner, "/").unwrap() {
        let rests = sim.engine.bookmark(holder).rests();
        let selections = rests.iter().flat_map(|rest| sim.engine.strand(holder, rest, usize::MAX, 8 * PAGE_BYTES));
        let selections = selections.collect();
        let held = visit_all(sim, holder, selections, &Action::Look { with_bodies: true }).held;
        found.extend(held.into_iter().map(|held| (id_of(held.stored.message.parts().body), held)));
    }
    // A requeued message may be in two of the selections.
    found.sort_by_key(|(id, held)| (*id, held.holder, held.stored.seq));
    found.dedup_by_key(|(_, held)| (held.holder, held.stored.seq));
    found
}

fn all_ids(sim: &mut Sim) -> Vec<u64> {
    inventory(sim).into_iter().map(|(id, _)| id).collect()
}

fn lost_ids(sim: &mut Sim, reason: DropReason) -> Vec<u64> {
    inventory(sim).into_iter().filter(|(_, held)| held.state == State::Lost(reason)).map(|(id, _)| id).collect()
}

/// Does `work`, and returns a broker for each disk that a power cut at one of its writes could leave.
fn survivors_of(sim: &mut Sim, work: impl FnOnce(&mut Sim)) -> Vec<Sim> {
    sim.disk.cut_power_at_every_call();
    work(sim);
    sim.disk.take_survivors().into_iter().map(|disk| sim.successor(disk, MILLISECOND)).collect()
}

/// Fails unless some power cut came in the middle of the work, when only a part of `count` messages had gone.
fn assert_some_were_halfway(progress: &[u64], count: u64) {
    assert!(progress.iter().any(|done| (1..count).contains(done)), "{progress:?}");
}
