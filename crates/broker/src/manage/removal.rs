//! Taking queues and exchanges away, with all that goes with them.

use crate::access::principal::Principal;
use crate::broker::Broker;
use crate::definition::Contents;
use crate::flow::events::Event;
use crate::flow::internal::internal_definition;
use crate::flow::losses;
use crate::keys::{Destination, ExchangeKey, QueueKey};
use crate::queues::body::Body;
use crate::queues::stream::state::Stream;
use crate::queues::work::state::Work;
use crate::settings::queue::Remains;
use leveret_store::DropReason;

/// Deletes a declared queue, and drops all that it holds. What it had given up on already still goes where that was
/// going, so the queue may stay out of sight until then.
pub(super) fn remove_queue(broker: &mut Broker, key: QueueKey, contents: Contents, by: Option<&Principal>) {
    let reason = contents.abandoned_for().expect("the caller gives a cause");
    undeclare_queue(broker, key, by);
    let is_durable = broker.queues[key].common.id().is_durable();
    if broker.queues.body::<Work>(key).is_some_and(Work::has_departures) {
        losses::purge(&mut broker.flow(), key, reason, by);
        keep_out_of_sight(broker, key, contents, Remains::Counted);
    } else {
        close_queue(broker, key, reason, by);
    }
    if is_durable {
        broker.batch.records.note_topology_change();
    }
}

/// Removes a queue that nobody asked to delete. A durable one stays out of sight until lost and found has its messages.
pub(crate) fn abandon_queue(broker: &mut Broker, key: QueueKey, contents: Contents) {
    let is_wanted = broker.queues_mut().open::<Work>(key).wants_lost_kept();
    if is_worth_draining(broker, key, is_wanted) {
        undeclare_queue(broker, key, None);
        keep_out_of_sight(broker, key, contents, Remains::Kept);
    } else {
        remove_queue(broker, key, contents, None);
    }
}

/// For a work queue whose `x-expires` has run out, or that was removed and has sent on its last messages.
pub(crate) fn spent_queue(broker: &mut Broker, key: QueueKey) {
    match broker.queues.body::<Work>(key).and_then(Work::abandoned_for) {
        Some(reason) => close_queue(broker, key, reason, None),
        None => abandon_queue(broker, key, Contents::Expired),
    }
}

/// Deletes an exchange with its internal queues. Returns the auto-delete exchanges that this leaves with no binding.
pub(super) fn remove_exchange(broker: &mut Broker, key: ExchangeKey, by: Option<&Principal>) -> Vec<ExchangeKey> {
    let internal = [broker.queues.schedule_of(key), broker.queues.keys_of(Destination::Exchange(key))];
    internal.into_iter().flatten().for_each(|queue| close_queue(broker, queue, DropReason::Deleted, by));
    broker.catalog.remove_exchange(key, &mut broker.batch.records)
}

/// Removes auto-delete exchanges that have lost their last binding, and then each that loses its last with them.
pub(super) fn remove_spent_exchanges(broker: &mut Broker, mut spent: Vec<ExchangeKey>) {
    while let Some(key) = spent.pop() {
        let Some(exchange) = broker.catalog.get_exchange(key) else { continue };
        let is_wanted = exchange.settings.keeps_lost;
        if let Some(schedule) = broker.queues.schedule_of(key).filter(|&it| is_worth_draining(broker, it, is_wanted)) {
            broker.queues_mut().disown(schedule);
            keep_out_of_sight(broker, schedule, Contents::Deleted, Remains::Kept);
        }
        spent.extend(remove_exchange(broker, key, None));
    }
}

/// Deletes a queue that is not in the catalog, and counts what it holds as lost.
pub(super) fn close_queue(broker: &mut Broker, key: QueueKey, reason: DropReason, by: Option<&Principal>) {
    let mut flow = broker.flow();
    losses::remains(&mut flow, key, reason, by);
    flow.queues.close(key, reason);
}

/// Takes away a queue's name, subscribers, bindings and keys.
fn undeclare_queue(broker: &mut Broker, key: QueueKey, by: Option<&Principal>) {
    let (common, wall_us) = (&broker.queues[key].common, broker.conditions.now.wall_us);
    if common.id().is_durable() {
        broker.lost.deletions.note(common.vhost(), &common.name().name, by.map(Principal::user), wall_us);
    }
    let mut queues = broker.queues_mut();
    let subscribers = match queues.try_open::<Work>(key) {
        Some(mut queue) => queue.remove_subscribers().into_iter().map(|it| (it.client, it.terms)).collect(),
        None => queues.open::<Stream>(key).remove_readers(),
    };
    for (client, terms) in subscribers {
        broker.clients.events.push(Event::Cancelled { client, tag: terms.tag });
    }
    let spent = broker.catalog.remove_queue(key, &mut broker.batch.records);
    remove_spent_exchanges(broker, spent);
    if let Some(keys) = broker.queues.keys_of(Destination::Queue(key)) {
        close_queue(broker, keys, DropReason::Deleted, None);
    }
}

fn is_worth_draining(broker: &Broker, key: QueueKey, is_wanted: bool) -> bool {
    is_wanted && broker.conditions.has_room_for_lost && broker.queues[key].common.books().held() > 0
}

/// A durable queue is stored as abandoned, so that after a restart lost and found gets whatever is left in it.
fn keep_out_of_sight(broker: &mut Broker, key: QueueKey, contents: Contents, rest: Remains) {
    let common = &broker.queues[key].common;
    if common.id().is_durable() {
        let definition = internal_definition(&broker.catalog[common.vhost()], common.name().clone(), contents);
        broker.batch.records.define(common.id().definition(), &definition);
    }
    broker.queues_mut().open::<Body>(key).abandon(contents.abandoned_for().expect("the caller gives a cause"), rest);
}
