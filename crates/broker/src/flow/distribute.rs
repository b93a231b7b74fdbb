//! Giving a routed message to its targets. They are served once the current command is done.

use crate::batch::cache::Resident;
use crate::catalog::routing::detours::Detours;
use crate::catalog::routing::router::Targets;
use crate::flow::arrears::WIDE_QUEUES;
use crate::flow::context::Flow;
use crate::flow::events::Event;
use crate::flow::internal::schedule_for;
use crate::flow::losses;
use crate::flow::lost::cause::Explanation;
use crate::flow::route::Routed;
use crate::keys::{QueueKey, VhostKey};
use crate::message::new::NewMessage;
use crate::queues::schedule::Schedule;
use crate::queues::stream::state::Stream;
use crate::queues::work::state::{Load, Work};
use crate::settings::queue::OverflowPolicy;
use leveret_codec::Message;
use leveret_store::{DropReason, Ticket};
use std::mem;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The message may be delivered before it is safe.
    Publish,
    /// The message is part of something larger, which nobody may see until it is safe.
    Move,
    /// The same for a transaction or an arrival, for which room has been found before.
    Commit,
}

/// How lasting the best place is that took a message.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    #[default]
    Nowhere,
    Memory,
    Disk,
}

#[derive(Debug, Default)]
pub(crate) struct Distribution {
    pub reach: Reach,
    /// The full queues that turned the message away for good, and whether another will dead-letter it.
    pub refused_by: Vec<QueueKey>,
    pub is_passed_on: bool,
    /// A queue that took the message, and is far over its limit.
    pub overrun: Option<QueueKey>,
    /// Whether a filter on the way had seen the message.
    pub is_duplicate: bool,
}

impl Distribution {
    #[inline]
    pub fn is_refused(&self) -> bool {
        self.is_passed_on || !self.refused_by.is_empty()
    }
}

/// What became of a publish.
#[derive(Debug)]
pub(crate) enum Outcome {
    /// A duplicate and a cancel count as this too.
    Distributed(Distribution),
    Unroutable,
    /// It was a cancel, and found nothing to cancel.
    IdleCancel,
    LookupFailed,
}

#[inline(always)]
pub(crate) fn publish(flow: &mut Flow, Routed { vhost, new, targets, .. }: &Routed, cause: Cause) -> Outcome {
    if targets.is_empty() { Outcome::Unroutable } else { Outcome::Distributed(to(flow, *vhost, new, targets, cause)) }
}

/// The targets must exist.
#[inline(always)]
pub(crate) fn to(flow: &mut Flow, vhost: VhostKey, new: &NewMessage, targets: &Targets, cause: Cause) -> Distribution {
    let mut distribution = Distribution::default();
    // Whether the batch has the message already: among its scratch records, and among its durable ones.
    let (mut is_in_scratch, mut is_journaled, mut shared) = (false, false, None);
    let mut cascade = None;
    flow.steps().take(targets.queues.len().max(1) as u64);
    for &key in &*targets.queues {
        let Some(mut queue) = flow.queues.try_open::<Work>(key) else {
            flow.queues.open::<Stream>(key).append(new, mem::replace(&mut is_journaled, true));
            continue;
        };
        if cause != Cause::Commit && queue.refuses(Load::default(), new.body_bytes) {
            if queue.settings().overflow == OverflowPolicy::RejectPublishAndDeadLetter
                && let cascade = cascade.get_or_insert_with(|| flow.overflow.cascade())
                && flow.overflow.add(cascade, key, &new.message)
            {
                distribution.is_passed_on = true;
            } else {
                distribution.refused_by.push(key);
            }
            continue;
        }
        let is_copy =
            mem::replace(if queue.common().id().is_durable() { &mut is_journaled } else { &mut is_in_scratch }, true);
        queue.enqueue(new, is_copy, |cache| match targets.queues.len() {
            1 => cache.admit(new.message.clone()),
            count => {
                Resident::Shared(shared.get_or_insert_with(|| cache.admit_shared(new.message.clone(), count)).clone())
            }
        });
        if queue.is_overrun() {
            distribution.overrun = Some(key);
            queue.hold_up_publisher(targets.queues.len() >= WIDE_QUEUES);
        }
        if cause != Cause::Publish {
            queue.hold_deliveries();
        }
    }
    distribution.reach = match (is_journaled, is_in_scratch) {
        (true, _) => Reach::Disk,
        (false, true) => Reach::Memory,
        (false, false) => Reach::Nowhere,
    };
    if let Some(detours) = &targets.detours {
        distribution.reach = take_detours(flow, vhost, &new.message, detours, cause, distribution.reach);
    }
    distribution
}

/// Returns the reach of the message, given that among its queues.
#[cold]
fn take_detours(
    flow: &mut Flow,
    vhost: VhostKey,
    message: &Message,
    detours: &Detours,
    cause: Cause,
    mut reach: Reach,
) -> Reach {
    for &client in &detours.repliers {
        if flow.clients.takes_reply(client) {
            let hold =
                if cause == Cause::Publish { Ticket::default() } else { flow.queues.batch.records.await_open_batch() };
            flow.clients.events.push(Event::Reply { client, message: message.clone(), hold });
            reach = reach.max(Reach::Memory);
        } else {
            losses::undelivered(flow, vhost, "", &Explanation::UNDELIVERED);
        }
    }
    // They are all made first, since no other record may come between those of the copies.
    let schedules =
        Vec::from_iter(detours.schedules.iter().map(|&it| schedule_for(flow.catalog, &mut flow.queues, it)));
    for (index, schedule) in schedules.into_iter().enumerate() {
        flow.queues.open::<Schedule>(schedule).delay(message, detours.delay_us, index > 0);
        reach = Reach::Disk;
    }
    // A dead letter or a replay has no publisher to hear why it stopped. If it went on elsewhere, the
    // copies that stopped for that are lost by themselves.
    if let Some(fault) = detours.fault.as_ref().filter(|_| reach > Reach::Nowhere) {
        for &exchange in detours.stopped_in.iter().filter(|&&exchange| flow.catalog.get_exchange(exchange).is_some()) {
            flow.queues.drop_unqueued(DropReason::Unroutable);
            losses::unroutable(flow, vhost, exchange, message, &Explanation::stopped_by(fault));
        }
    }
    reach
}
