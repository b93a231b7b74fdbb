//! Asking for the page of a scan, and acting on it in one turn. What that has no steps for is left to the next page.

use crate::access::principal::{Permission, Principal};
use crate::batch::budget::Use;
use crate::batch::reads::Purpose;
use crate::definition::DestinationKind;
use crate::flow::context::Flow;
use crate::flow::history::record::Story;
use crate::flow::lookups::line::Lookups;
use crate::flow::resend::{AtLimit, Obstacle, resend};
use crate::flow::{due, history};
use crate::jobs::table::{Job, Jobs};
use crate::jobs::types::{Action, HISTORY_PAGE_BYTES, Held, HeldState, ScanRequest, Scanned, Sending};
use crate::keys::{JobKey, QueueKey};
use crate::message::lost::unwrap_lost;
use crate::message::resend::Way;
use crate::names::ObjectName;
use crate::queues::body::{Body, Queue};
use crate::queues::entry::WAITING_LANE;
use crate::queues::schedule::Schedule;
use crate::refusal::refusal;
use leveret_codec::Message;
use leveret_store::{Departure, DropReason, Exit, Page, Seq, Stored};

/// Asks for the page of a scan that waits, if there is memory for it. Scans share half of the budget of reads.
pub(super) fn ask_for_page(flow: &mut Flow, jobs: &mut Jobs, key: JobKey) {
    let others = jobs.reading_bytes;
    let job = jobs.get_mut(key);
    let Job::Waiting { who, request: ScanRequest { queue, selection, action } } = job else { return };
    let Some(Queue { common, body }) = flow.queues.get(*queue) else {
        return *job = Job::Scanned { outcome: Ok(Scanned::default()), lookups: 0 };
    };
    let is_move = matches!(action, Action::Release | Action::Send(_) | Action::Rewind(_));
    // A lost message has its routing keys inside the body that wraps it.
    let with_bodies = is_move
        || *action == Action::Look { with_bodies: true }
        || (matches!(body, Body::Lost(_)) && who.sees_by_key(common.name()));
    let batch = &flow.queues.batch;
    let page_bytes = if matches!(body, Body::Volume(_)) { HISTORY_PAGE_BYTES } else { batch.work_page_bytes() };
    let bytes = page_bytes + if with_bodies { common.largest_message() } else { 0 };
    let fits = others == 0 || others + bytes <= batch.budget.limit(Use::Reads) / 2;
    if fits && !(is_move && batch.is_congested()) {
        flow.queues.open::<Body>(*queue).read(Purpose::Scan(key), selection.clone(), with_bodies);
        *job = Job::Reading { who: who.clone(), action: action.clone(), bytes };
        jobs.reading_bytes += bytes;
    }
}

pub(crate) fn handle_page(
    flow: &mut Flow,
    lookups: &mut Lookups,
    jobs: &mut Jobs,
    key: JobKey,
    queue: QueueKey,
    page: Page,
) {
    let job = jobs.get_mut(key);
    let &mut Job::Reading { ref who, ref mut action, bytes } = job else { unreachable!("a scan has one page") };
    let (submitted, mut scanned) = (lookups.submitted(), Scanned { rest: page.rest(), ..Scanned::default() });
    if let Action::Send(sending) | Action::Rewind(sending) = action {
        scanned.dry_run = sending.dry_run.take();
    }
    let outcome = page.messages.map_err(|error| refusal!(InternalError, "{error}")).map(|messages| {
        let mut scanner = Scanner { flow, lookups, who, queue, scanned };
        for stored in messages {
            if scanner.flow.steps().is_spent() && scanner.scanned.done > 0 {
                scanner.scanned.rest = Some(page.read.selection.resumed_at(&stored));
                break;
            }
            scanner.act(stored, action);
            if scanner.scanned.obstacle.is_some() {
                break;
            }
        }
        scanner.scanned
    });
    *job = Job::Scanned { outcome, lookups: if lookups.submitted() > submitted { lookups.submitted() } else { 0 } };
    jobs.reading_bytes -= bytes;
}

struct Scanner<'a, 'b> {
    flow: &'a mut Flow<'b>,
    lookups: &'a mut Lookups,
    who: &'a Principal,
    queue: QueueKey,
    scanned: Scanned,
}

impl Scanner<'_, '_> {
    fn act(&mut self, stored: Stored, action: &Action) {
        if let Action::Send(Sending { below, limit, .. }) = *action
            && (stored.seq.number() >= below || self.scanned.done + self.scanned.left >= limit)
        {
            return self.scanned.rest = None;
        }
        let Some(state) = self.state_of(stored.seq).filter(|&state| self.may_touch(state, &stored.message, action))
        else {
            return;
        };
        match (action, state) {
            (&Action::Look { with_bodies }, _) => return self.describe(state, stored, with_bodies),
            (Action::Cancel, HeldState::Delayed) => {
                let story = Story::dropped(DropReason::Cancelled, Some(self.who));
                history::record::one(self.flow, self.queue, (&stored).into(), story);
                self.take(state, &stored, Exit::Dropped(DropReason::Cancelled));
            }
            (Action::Release, HeldState::Delayed) => {
                let exchange = self.flow.queues.open::<Schedule>(self.queue).exchange();
                due::release(self.flow, self.lookups, self.queue, exchange, &stored, Some(self.who));
            }
            (Action::Discard, HeldState::Lost(_) | HeldState::Past) => self.take(state, &stored, Exit::Acknowledged),
            (Action::Rewind(sending), HeldState::Past) => {
                if let Err(obstacle) = self.rewind(&stored, sending.to_queue.as_deref()) {
                    return self.scanned.obstacle = Some(obstacle);
                }
            }
            (Action::Send(sending), HeldState::Ready | HeldState::Lost(_)) => {
                if !self.send_on(state, &stored, sending.to_queue.as_deref()) {
                    return self.scanned.left += 1;
                }
            }
            _ => return,
        }
        self.scanned.done += 1;
    }

    /// `None` if the message has gone since its page was read.
    fn state_of(&self, seq: Seq) -> Option<HeldState> {
        let queues = &self.flow.queues;
        let queue = queues.get(self.queue).filter(|_| !queues.batch.reads.was_taken(self.queue, seq))?;
        Some(match (queues.still_holds(self.queue, seq), seq.lane(), &queue.body) {
            (false, WAITING_LANE, _) | (false, _, Body::Volume(_)) | (_, _, Body::Keys(_)) => return None,
            (_, _, Body::Volume(_) | Body::Audit(_)) => HeldState::Past,
            (false, _, _) => HeldState::Unacked,
            (true, _, Body::Schedule(_)) => HeldState::Delayed,
            (true, _, Body::Lost(lost)) => HeldState::Lost(lost.reason()),
            (true, WAITING_LANE, Body::Work(_)) => HeldState::Retrying,
            (true, _, Body::Work(_) | Body::Stream(_)) => HeldState::Ready,
        })
    }

    /// Nobody sees or acts on a message that they could not have consumed.
    fn may_touch(&self, state: HeldState, held: &Message, action: &Action) -> bool {
        let (who, source) = (self.who, self.flow.queues[self.queue].common.name());
        let may_see = !who.sees_by_key(source)
            || match state {
                HeldState::Lost(_) => who.may_see(&source.name, &unwrap_lost(held)),
                _ => who.may_see(&source.name, held),
            };
        let is_write = matches!(action, Action::Cancel | Action::Release);
        may_see && (!is_write || who.may_use_topic(Permission::Write, &source.name, held.parts().routing_key))
    }

    fn describe(&mut self, state: HeldState, mut stored: Stored, has_body: bool) {
        let (queue, since) = (&self.flow.queues[self.queue], stored.message.parts().received_at);
        if has_body && matches!(state, HeldState::Lost(_)) {
            stored.message = unwrap_lost(&stored.message);
        }
        let (place, source) = (queue.place_of(&stored, state == HeldState::Unacked), queue.common.name().clone());
        let offset = matches!(queue.body, Body::Stream(_)).then(|| stored.seq.number());
        self.scanned.held.push(Held {
            offset,
            queue: self.queue,
            queue_id: queue.common.id(),
            source,
            state,
            stored,
            since,
            place,
        });
    }

    fn take(&mut self, state: HeldState, stored: &Stored, exit: Exit) {
        match state {
            HeldState::Lost(_) => self.flow.lost.take(&mut self.flow.queues, self.queue, stored, exit),
            HeldState::Past => self.flow.history.change(&mut self.flow.queues, self.queue, |queues| {
                queues.open::<Body>(self.queue).take(stored.seq, stored.body_bytes, exit);
            }),
            _ => self.flow.queues.open::<Body>(self.queue).take(stored.seq, stored.body_bytes, exit),
        }
    }

    /// Returns whether the message went, or in a dry run would go.
    fn send_on(&mut self, state: HeldState, stored: &Stored, to_queue: Option<&str>) -> bool {
        let is_lost = state != HeldState::Ready;
        let message = &if is_lost { unwrap_lost(&stored.message) } else { stored.message.clone() };
        let way = match to_queue {
            Some(name) => Some(Way { to: ObjectName::queue(name), address: None }),
            None if is_lost => Some(Way { to: self.flow.queues[self.queue].common.name().clone(), address: None }),
            None => Way::back(message),
        };
        let dry_run = self.scanned.dry_run.as_mut();
        let Some(Ok(to)) = way.map(|way| resend(self.flow, self.who, message, way, AtLimit::PushesOut, dry_run)) else {
            return false;
        };
        if self.scanned.dry_run.is_none() {
            history::record::one(self.flow, self.queue, stored.into(), Story::moved("operator", &to, Some(self.who)));
            self.take(state, stored, Exit::Moved);
        }
        true
    }

    fn rewind(&mut self, stored: &Stored, to_queue: Option<&str>) -> Result<(), Obstacle> {
        if Departure::of(&stored.message).is_some_and(|departure| !departure.is_whole) {
            return Err(Obstacle::NoBody);
        }
        let source = self.flow.queues[self.queue].common.name();
        let own = (source.kind == DestinationKind::Queue).then_some(source.name.as_str());
        let way = Way { to: ObjectName::queue(to_queue.or(own).ok_or(Obstacle::NoQueue)?), address: None };
        resend(self.flow, self.who, &stored.message, way, AtLimit::Stays, self.scanned.dry_run.as_mut()).map(drop)
    }
}
