//! Moving a queue along, a bounded amount at a time.

use crate::batch::steps;
use crate::flow::context::Flow;
use crate::flow::{dead_letter, history};
use crate::keys::{QueueKey, SubscriberKey};
use crate::queues::body::Body;
use crate::queues::delivery::Sink;
use crate::queues::key_memory::Keys;
use crate::queues::schedule::Schedule;
use crate::queues::stream::state::Stream;
use crate::queues::volume::Volume;
use crate::queues::work::departures::Timing;
use crate::queues::work::serve::{HeadState, Step};
use crate::queues::work::state::Work;
use crate::refusal::{Result, refuse};
use leveret_store::{Error, Page, Selection};

/// How many messages leave a queue at once. The rest wait for a later turn, so that other clients get theirs.
const STEPS_MAX: u32 = 512;
/// With the phase's steps spent, a queue still delivers this many, so that a quiet one need not wait for the busy ones.
const LATE_DELIVERIES_MAX: u32 = 4;

pub(crate) fn queue(flow: &mut Flow, key: QueueKey, sink: &mut dyn Sink) {
    if flow.queues.conditions.is_stopping {
        return;
    }
    flow.steps().take(steps::VISIT);
    match flow.queues[key].body {
        Body::Work(_) => work(flow, key, sink),
        Body::Schedule(_) => flow.queues.open::<Schedule>(key).watch_deadlines(),
        Body::Keys(_) => flow.queues.open::<Keys>(key).tend(),
        Body::Stream(_) => stream(flow, key, sink),
        Body::Volume(_) => history::trim::tend(flow, key),
        Body::Lost(_) | Body::Audit(_) => {}
    }
}

fn work(flow: &mut Flow, key: QueueKey, sink: &mut dyn Sink) {
    let mut left = STEPS_MAX;
    while left > 0 {
        let is_late = flow.steps().is_spent();
        left = if is_late { left.min(LATE_DELIVERIES_MAX) } else { left };
        let mut queue = flow.queues.open::<Work>(key);
        let owes_departures = is_late && queue.has_departures();
        if queue.has_departures() && !is_late {
            if dead_letter::try_next(flow, key) {
                left -= 1;
                continue;
            }
            queue = flow.queues.open(key);
        }
        match if queue.is_backed_up() { Step::Idle } else { queue.step(sink, left) } {
            Step::Idle if !owes_departures => return queue.rest(),
            Step::Idle | Step::Postponed => break,
            Step::Delivered { client, traffic } => {
                left -= traffic.deliver_get() as u32;
                flow.clients.count(client, traffic);
            }
            Step::Dropped(departure) => {
                left -= 1;
                dead_letter::send_off(flow, key, departure, Timing::InOrder);
            }
        }
    }
    let mut queue = flow.queues.open::<Work>(key);
    queue.recharge();
    queue.defer();
}

fn stream(flow: &mut Flow, key: QueueKey, sink: &mut dyn Sink) {
    let mut left = if flow.steps().is_spent() { LATE_DELIVERIES_MAX } else { STEPS_MAX };
    let mut stream = flow.queues.open::<Stream>(key);
    stream.watch_retention();
    stream.feed_hungry();
    while let Some((client, traffic)) = stream.step(sink, left) {
        flow.clients.count(client, traffic);
        left -= traffic.deliver as u32;
        if left == 0 {
            return stream.defer();
        }
    }
}

/// For a queue that is about to be purged or deleted. A phase with no steps may have left it with messages that it
/// has given up on, and those must still go where such messages go.
pub(crate) fn drop_overdue(flow: &mut Flow, key: QueueKey) {
    for _ in 0..STEPS_MAX {
        let Some(departure) = flow.queues.open::<Work>(key).drop_overdue() else { return };
        dead_letter::send_off(flow, key, departure, Timing::InOrder);
    }
}

/// Whether a work queue has a message for a client that asks for one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Availability {
    Ready,
    Empty,
    /// An [`Event::Progress`](crate::Event::Progress) will follow.
    Wait,
}

/// Clears away what has expired or is over the limit at the head of a work queue.
pub(crate) fn prepare_head(flow: &mut Flow, key: QueueKey) -> Result<Availability> {
    for _ in 0..STEPS_MAX {
        let mut queue = flow.queues.open::<Work>(key);
        // Whatever happens to the head, the one behind it may have a deadline of its own.
        queue.wake();
        match (queue.front(), queue.common()) {
            (HeadState::Ready, _) => return Ok(Availability::Ready),
            (HeadState::Empty, _) => return Ok(Availability::Empty),
            (HeadState::Dropped(departure), _) => {
                dead_letter::send_off(flow, key, departure, Timing::InOrder);
                if flow.steps().is_spent() {
                    break;
                }
            }
            (HeadState::Wait, common) => {
                if let Some(damage) = common.damage() {
                    refuse!(InternalError, "queue '{}' cannot be read: {damage}", common.name().name);
                }
                // The store's answer is progress, and so is the batch with the departures that are ahead.
                return Ok(Availability::Wait);
            }
        }
    }
    Ok(Availability::Wait)
}

/// Gives a work queue the next window of a lane, or bodies that it asked for.
pub(crate) fn handle_page(flow: &mut Flow, key: QueueKey, page: Page) {
    let Some(mut queue) = flow.queues.try_open::<Body>(key) else { return };
    let messages = queue.unpack(page.messages);
    let mut queue = queue.as_role::<Work>().expect("only a work queue keeps messages in memory");
    match page.read.selection {
        Selection::From { first, .. } => queue.handle_window(first, messages),
        _ => queue.handle_bodies(messages.unwrap_or_default()),
    }
}

pub(crate) fn handle_reader_page(flow: &mut Flow, key: QueueKey, reader: SubscriberKey, page: Page) {
    let Some(mut queue) = flow.queues.try_open::<Body>(key) else { return };
    let is_damaged = page.messages.as_ref().is_err_and(|error| !matches!(error, Error::PageTooLarge { .. }));
    let messages = queue.unpack(page.messages);
    let mut stream = queue.as_role::<Stream>().expect("only a stream has readers");
    match page.read.selection {
        _ if is_damaged => stream.stop_at_damage(reader),
        Selection::From { first, .. } => stream.handle_window(reader, first, messages),
        _ => stream.handle_seek(reader, messages.map(|_| page.prefix)),
    }
}

/// Gives a stream or a volume of history the sum of its oldest messages.
pub(crate) fn handle_oldest(flow: &mut Flow, key: QueueKey, page: Page) {
    if flow.queues.body::<Volume>(key).is_some() {
        return history::trim::handle_page(flow, key, page);
    }
    let Some(mut queue) = flow.queues.try_open::<Body>(key) else { return };
    let prefix = queue.unpack(page.messages).map(|_| page.prefix);
    queue.as_role::<Stream>().expect("it is no volume").handle_oldest(&page.read.selection, prefix);
}
