//! The ways in which a link ends.

use crate::fault::Fault;
use crate::session::link::{Role, Source};
use crate::session::state::{Call, send};
use crate::session::{deliver, outcomes, source};
use fe2o3_amqp_types::performatives::Detach;
use leveret_broker::{Requeue, Subscription, Verdict, clients, inspect};
use leveret_session::channel::unacked::Unacked;
use leveret_session::channel::{answers, consumers};
use std::{iter, mem};

/// For the client's detach, which may be the answer to the broker's.
pub(super) fn handle(call: &mut Call, Detach { handle, closed, .. }: Detach) {
    if call.own.held.iter().any(|message| message.label.handle == handle.0) {
        call.own.leaving.insert(handle.0, closed);
        return;
    }
    let was_attached = call.own.links.get(&handle.0).is_some_and(|link| !matches!(link.role, Role::Detached { .. }));
    if was_attached {
        release(call, handle.0);
        // Whoever detaches in good order can count on its answers being safe.
        call.out.hold_unless_committed(call.broker.safe_point(), call.broker);
        send(call, &Detach { handle: handle.clone(), closed, error: None });
    }
    call.own.links.swap_remove(&handle.0);
}

/// Ends a link over a mistake, or because its node has gone.
pub(super) fn fail(call: &mut Call, handle: u32, fault: &Fault) {
    release(call, handle);
    send(call, &Detach { handle: handle.into(), closed: true, error: Some(fault.to_error()) });
}

/// Gives up all that a link holds. A consumer's unsettled messages are requeued.
fn release(call: &mut Call, handle: u32) {
    outcomes::flush(call);
    let was_in_the_way = call.own.unfinished.as_ref().is_some_and(|it| it.heading.handle == handle);
    if let Some(subscription) = vacate(call, handle) {
        consumers::stop(call, &handle.to_string());
        requeue(call, subscription);
    }
    if let Some(name) = call.own.links[&handle].temporary.take() {
        source::delete_temporary(call, &name);
    }
    if was_in_the_way {
        deliver::go_on(call);
    }
}

/// Leaves a link detached, and returns its subscription, which is the channel's to end.
pub(super) fn vacate(call: &mut Call, handle: u32) -> Option<Subscription> {
    if let Some((_, lease)) = call.own.unfinished.take_if(|it| it.heading.handle == handle).and_then(|it| it.lease) {
        call.broker.settle(None, Verdict::Requeue(Requeue::Failed), iter::once(lease));
    }
    let link = &mut call.own.links[&handle];
    let exchange = link.exchange().map(Into::into);
    let Role::Consumer(consumer) = mem::replace(&mut link.role, Role::Detached { exchange }) else { return None };
    match consumer.source {
        Source::Queue(subscription) => return call.own.handles.swap_remove(&subscription).map(|_| subscription),
        Source::Replies(deputy) => {
            consumer.backlog.iter().for_each(|_| clients::count_undelivered_reply(call.broker, deputy));
            call.deputies.remove(deputy);
            clients::detach(call.broker, deputy);
        }
        Source::Management => {}
    }
    None
}

fn requeue(call: &mut Call, subscription: Subscription) {
    const VERDICT: Verdict = Verdict::Requeue(Requeue::Returned);
    if call.own.handles.is_empty() {
        return answers::up_to(call, u64::MAX, VERDICT);
    }
    let (unacked, mut own) = (&mut call.channel.outstanding.unacked, Unacked::default());
    call.broker.steps().take(unacked.len() as u64);
    let tags = Vec::from_iter(
        unacked.copies(None).filter(|it| it.stub.subscription == Some(subscription)).map(|it| it.stub.tag),
    );
    tags.into_iter().filter_map(|tag| unacked.remove(tag)).for_each(|delivery| own.insert(delivery));
    if !own.is_empty() {
        answers::later(call, own, VERDICT);
    }
}

/// Counts a settled message that the broker cannot take, since its sender will hear of nothing.
pub(super) fn count_lost(call: &mut Call, handle: u32) {
    let who = &call.channel.principal;
    match call.own.links[&handle].exchange() {
        Some(name) if inspect::exchange_key(call.broker, who.vhost_name(), name).is_some() => {
            clients::count_late_publish(call.broker, who, name)
        }
        Some(_) => clients::count_late_at(call.broker, who.vhost()),
        None => {}
    }
}
