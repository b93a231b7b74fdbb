//! Acting on what has fallen due: an expiry, the end of a wait for a retry, the end of a delay.

use crate::access::principal::Principal;
use crate::batch::reads::Deadline;
use crate::batch::steps;
use crate::catalog::routing::detours::Passage;
use crate::catalog::routing::router::route_held;
use crate::conditions::Conditions;
use crate::flow::context::Flow;
use crate::flow::dead_letter;
use crate::flow::lookups::line::{Lookups, Origin};
use crate::flow::rations::Rehearsal;
use crate::flow::route::Routed;
use crate::keys::{Destination, ExchangeKey, QueueKey};
use crate::message::annotations::Annotations;
use crate::message::delay::with_delay_spent;
use crate::queues::body::Body;
use crate::queues::work::state::Work;
use leveret_store::{DropReason, Exit, Mark, Page, Selection, Stored};

pub(crate) fn handle_page(flow: &mut Flow, lookups: &mut Lookups, key: QueueKey, deadline: Deadline, page: Page) {
    let Some(mut queue) = flow.queues.try_open::<Body>(key) else { return };
    let Selection::Due { from, .. } = page.read.selection else { unreachable!("a watch reads by due time") };
    let messages = queue.unpack(page.messages);
    let mut next = if messages.is_some() { page.next.unwrap_or(Mark::END) } else { from };
    let Conditions { now, is_stopping, .. } = *flow.queues.conditions;
    let batch = &flow.queues.batch;
    // Publishers can keep the store congested for ever, so each page has a share in any case.
    let share_end = batch.records.pipeline_bytes() + batch.work_page_bytes();
    for stored in messages.into_iter().flatten() {
        // The wall clock may have gone back since the page was asked for.
        let (mark, is_early) = (stored.due_mark(), stored.due_at > flow.queues[key].body.horizon(deadline, now));
        // The page is read again from here, and comes once the store has caught up.
        let batch = &flow.queues.batch;
        let is_ahead = page.read.with_bodies && batch.is_congested() && batch.records.pipeline_bytes() >= share_end;
        let must_wait = flow.steps().is_spent() || is_ahead;
        if flow.queues.still_holds(key, stored.seq)
            && (is_early
                || is_stopping
                || must_wait
                || !act(flow, lookups, key, deadline, stored, page.read.with_bodies))
        {
            next = mark;
            break;
        }
    }
    flow.queues.open::<Body>(key).end_due_read(deadline, next);
}

/// Returns false to leave the message, and those behind it, for later.
fn act(
    flow: &mut Flow,
    lookups: &mut Lookups,
    key: QueueKey,
    deadline: Deadline,
    stored: Stored,
    has_body: bool,
) -> bool {
    let Stored { seq, body_bytes, .. } = stored;
    flow.steps().take(steps::MOVE);
    let exit = match (&flow.queues[key].body, deadline) {
        (Body::Work(_), Deadline::Expiry) => expire(flow, key, &stored, has_body),
        (_, Deadline::Expiry) => Some(Exit::Dropped(DropReason::Expired)),
        (_, Deadline::EndOfWait) if flow.holds_moves() => None,
        (Body::Schedule(schedule), Deadline::EndOfWait) => {
            let exchange = schedule.exchange();
            let may_go = has_room_to_release(flow, key, exchange, &stored);
            if may_go {
                release(flow, lookups, key, exchange, &stored, None);
            }
            return may_go;
        }
        (_, Deadline::EndOfWait) => {
            flow.queues.open::<Work>(key).end_wait(stored);
            Some(Exit::ChangedLane)
        }
    };
    exit.map(|exit| flow.queues.open::<Body>(key).take(seq, body_bytes, exit)).is_some()
}

/// How an expired message leaves its work queue, or `None` if it must stay for now.
fn expire(flow: &mut Flow, key: QueueKey, stored: &Stored, has_body: bool) -> Option<Exit> {
    let queue = flow.queues.open::<Work>(key);
    // A policy may have made the body needed while the page was on its way.
    let lacks_body = queue.needs_dead_bodies() && !has_body;
    if queue.holds_dead_letters() || lacks_body || queue.has_departures() {
        return None;
    }
    let reason = queue.reason_to_drop(DropReason::Expired);
    if !dead_letter::has_room(flow, key, &stored.message, reason) {
        return None;
    }
    let end = dead_letter::forward(flow, key, &stored.message, reason)?;
    end.remember(flow, key, stored.into(), reason, None);
    Some(end.exit(reason))
}

fn has_room_to_release(flow: &mut Flow, schedule: QueueKey, exchange: ExchangeKey, stored: &Stored) -> bool {
    let (catalog, is_tight) = (flow.catalog, flow.queues.is_tight_for(stored.message.footprint()));
    flow.rations.has_room(catalog, &mut flow.queues, (schedule, is_tight), |queues| {
        let head = with_delay_spent(&stored.message.without_body(), queues.conditions.now.wall_us);
        let targets = route_held(catalog, exchange, &head, Passage::Move);
        Some(Rehearsal { head, body_bytes: stored.body_bytes, targets })
    })
}

/// Sends a message that `schedule` still holds on through the bindings of its exchange. Returns whether they lead
/// anywhere.
pub(crate) fn release(
    flow: &mut Flow,
    lookups: &mut Lookups,
    schedule: QueueKey,
    exchange: ExchangeKey,
    stored: &Stored,
    by: Option<&Principal>,
) -> bool {
    let was_moved = Annotations::parse(stored.message.parts().annotations).was_moved();
    let message = with_delay_spent(&stored.message, flow.wall_us());
    let mut routed =
        Routed::held(flow.catalog, exchange, message, if was_moved { Passage::Move } else { Passage::Publish });
    if let Some(detours) = &mut routed.targets.detours {
        // This exchange looked for a duplicate when the message came.
        detours.filters.retain(|&filter| filter != Destination::Exchange(exchange));
    }
    let is_routed = !routed.targets.is_empty();
    lookups.submit(flow, Origin::Due { schedule, seq: stored.seq, by: by.cloned().map(Box::new) }, vec![routed]);
    is_routed
}
