//! Moving a queue along, a bounded amount at a time.

use crate::flow::context::Flow;
use crate::flow::dead_letter;
use crate::keys::QueueKey;
use crate::queues::body::Body;
use crate::queues::delivery::Sink;
use crate::queues::key_memory::Keys;
use crate::queues::schedule::Schedule;
use crate::queues::work::departures::Timing;
use crate::queues::work::serve::{HeadState, Step};
use crate::queues::work::state::Work;
use crate::refusal::{Result, refuse};
use leveret_store::{Page, Selection};

/// How many messages leave a queue at once. The rest wait for a later turn, so that other clients get theirs.
const STEPS_MAX: u32 = 512;

pub(crate) fn queue(flow: &mut Flow, key: QueueKey, sink: &mut dyn Sink) {
    if flow.queues.conditions.is_stopping {
        return;
    }
    match flow.queues[key].body {
        Body::Work(_) => work(flow, key, sink),
        Body::Schedule(_) => flow.queues.open::<Schedule>(key).watch_deadlines(),
        Body::Keys(_) => flow.queues.open::<Keys>(key).tend(),
        Body::Lost(_) => {}
    }
}

fn work(flow: &mut Flow, key: QueueKey, sink: &mut dyn Sink) {
    let mut steps = 0;
    while steps < STEPS_MAX {
        let mut queue = flow.queues.open::<Work>(key);
        if queue.has_departures() {
            if dead_letter::try_next(flow, key) {
                steps += 1;
                continue;
            }
            queue = flow.queues.open(key);
            // Each further delivery could add another departure.
            if queue.is_stalled() {
                return queue.watch_deadlines();
            }
        }
        match queue.step(sink, STEPS_MAX - steps) {
            Step::Idle => {
                queue.end_if_drained();
                return queue.watch_deadlines();
            }
            Step::Delivered { client, traffic } => {
                steps += traffic.deliver_get() as u32;
                flow.clients.count(client, traffic);
            }
            Step::Dropped(departure) => {
                steps += 1;
                dead_letter::send_off(flow, key, departure, Timing::InOrder);
            }
        }
    }
    flow.queues.open::<Work>(key).defer();
}

/// Whether a work queue has a message for a client that asks for one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Availability {
    Ready,
    Empty,
    /// An [`Event::Progress`] will follow.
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
            (HeadState::Dropped(departure), _) => dead_letter::send_off(flow, key, departure, Timing::InOrder),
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
