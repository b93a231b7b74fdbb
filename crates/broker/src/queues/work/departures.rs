//! The queue's side of dead letters and retries: which may go now, and the line in which the others wait.

use crate::batch::budget::{Charge, Use};
use crate::conditions::{Alarm, Conditions};
use crate::definition::QueueKind;
use crate::message::amendment::amended;
use crate::message::annotations::Annotations;
use crate::queues::common::{QueueMut, RETRY_INTERVAL_US};
use crate::queues::entry::{Entry, Lease, RETRIED_LANE, WAITING_LANE};
use crate::queues::ready::Head;
use crate::queues::requeues::Requeues;
use crate::queues::work::line::{Amendment, Departure, Fate};
use crate::queues::work::state::Work;
use leveret_codec::Message;
use leveret_store::{Exit, Stored};
use std::rc::Rc;

/// Expiry and trimming stay this few messages ahead of the departures that wait for the disk.
const LINE_MAX: usize = 1024;
/// With no memory for leases, a queue delivers nothing while this many departures wait.
const CROWDED_LINE_MAX: usize = 64;
/// The memory of each message's share in an amendment.
const AMENDMENT_BYTES: u64 = 128;

/// Whether a departure waits its turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timing {
    InOrder,
    /// It belongs in the batch of a transaction, so it goes ahead of others, and even while moves are held.
    AtOnce,
}

impl Work {
    #[inline]
    pub fn has_departures(&self) -> bool {
        self.departures.first().is_some()
    }
}

impl QueueMut<'_, Work> {
    /// Whether the queue must deliver nothing, since each delivery could add another departure.
    pub fn is_backed_up(&self) -> bool {
        self.departures.len() >= CROWDED_LINE_MAX && self.batch.budget.is_spent(Use::Leases)
    }

    /// With order by key a retry waits in memory, so a fresh message must not be delivered unless there is room for that.
    #[inline]
    pub(super) fn has_no_room_for_retries(&self, head: Head) -> bool {
        self.ready.by_key.as_ref().is_some_and(|order| order.waiting().0 >= CROWDED_LINE_MAX as u64)
            && head != Head::Requeued
            && self.batch.budget.is_spent(Use::Leases)
    }

    /// Departures that wait for a route could wait for ever, so they hold up the head only to bound memory.
    pub(super) fn is_stalled(&self) -> bool {
        self.is_backed_up() && self.is_postponed()
    }

    /// Whether the head must stay, although it has expired or is over the limit.
    pub(super) fn must_wait_for_departures(&self) -> bool {
        self.is_backed_up() || (self.departures.len() >= LINE_MAX && !self.is_postponed())
    }

    /// Whether a new departure may be tried now, without joining the line.
    pub fn may_depart(&self, Departure { entry, fate, .. }: &Departure, timing: Timing) -> bool {
        // Dead letters keep their order. A retry has a time of its own, and need not wait for their route.
        let is_next = matches!(fate, Fate::Wait { .. }) || !self.has_departures();
        // One that joins the line gives up its body, and reading that back keeps it in step with the store.
        let has_room = !self.waits_for_space(*fate) && !self.batch.is_congested() && !self.batch.steps.is_overdrawn();
        entry.message.is_some() && (timing == Timing::AtOnce || (is_next && has_room))
    }

    /// Puts a new departure in line.
    pub fn hold_back(&mut self, mut departure: Departure) {
        departure.entry.message = None;
        if matches!(departure.fate, Fate::Wait { .. }) && self.is_postponed() && !self.holds_retries() {
            self.body.departures.push_front(departure);
        } else {
            self.body.departures.push_back(departure);
        }
        self.wake();
    }

    /// The first in line, with its body, if it may be tried now. Otherwise the queue is woken when it may.
    pub fn next_departure(&mut self) -> Option<Departure> {
        if self.holds_retries() && self.abandoned_for.is_none() {
            self.end_waits_in_line();
        }
        let first = self.departures.first()?;
        let has_body = first.entry.message.is_some();
        if self.waits_for_space(first.fate) {
            self.postpone_departures();
        }
        if self.is_postponed() {
            self.set_timer(self.departures.retry_at);
        } else if has_body {
            return self.body.departures.pop();
        } else {
            self.fetch_bodies();
        }
        None
    }

    /// A retry whose time has come while it waited for disk space needs none any more. Its consumer may be the only
    /// one who can make room.
    fn end_waits_in_line(&mut self) {
        let wall_us = self.conditions.now.wall_us;
        for _ in 0..LINE_MAX {
            if !matches!(self.departures.first(), Some(Departure { fate: Fate::Wait { until }, .. }) if *until <= wall_us)
            {
                return;
            }
            let Departure { entry, .. } = self.body.departures.pop().expect("it is the first");
            self.body.departures.amendments.remove(&entry.seq);
            self.body.expiry.add(entry.expires_at, entry.seq);
            self.body.ready.requeue(entry, None, false);
        }
    }

    /// Puts back what [`Self::next_departure`] gave, after no route took it or the store had no room.
    pub fn keep_first(&mut self, mut departure: Departure) {
        departure.entry.message.take_if(|_| self.holds_moves() || self.batch.is_congested());
        self.body.departures.push_front(departure);
        self.set_timer(self.departures.retry_at);
    }

    /// No dead letter is tried again for a while.
    pub fn postpone_departures(&mut self) {
        self.body.departures.retry_at = self.conditions.now.monotonic_us + RETRY_INTERVAL_US;
    }

    /// Only departures that go on by themselves are waited for. Others may need an answer that is behind this one.
    pub fn must_wait_to_amend(&self) -> bool {
        let (budget, Conditions { alarm, holds_moves, .. }) = (&self.batch.budget, self.conditions);
        let lacks_space =
            *holds_moves || matches!(alarm, Some(Alarm::Disk | Alarm::Both)) || self.batch.is_index_full(*alarm);
        let is_moving = self.has_departures() && !(lacks_space || self.is_postponed() || self.common.damage.is_some());
        budget.used(Use::Annotations) > budget.limit(Use::Annotations) / 2 && (is_moving || self.batch.is_congested())
    }

    /// For a lease that is about to be rejected or requeued. Only a quorum queue takes headers, as in RabbitMQ.
    pub fn amend(&mut self, lease: &Lease, amendment: &Rc<Amendment>) {
        if self.settings.kind == QueueKind::Quorum {
            let charge = Charge::new(&self.batch.budget, Use::Leases, AMENDMENT_BYTES);
            self.body.departures.amendments.insert(lease.entry.seq, (amendment.clone(), charge));
        }
    }

    /// The message of an entry that has its body, as it departs.
    pub fn departing(&self, entry: &Entry) -> Message {
        let (message, added) = (entry.message().expect("it has its body"), self.departures.amendments.get(&entry.seq));
        added.and_then(|(amendment, _)| amended(message, amendment.headers.view())).unwrap_or_else(|| message.clone())
    }

    /// The message has been dead-lettered or dropped.
    pub fn discard(&mut self, entry: &Entry, exit: Exit) {
        self.body.departures.amendments.remove(&entry.seq);
        // A look-up on its way may still find the message, and must not take it for a first copy.
        if self.batch.reads.is_pinned() && self.settings.deduplication.is_some() {
            self.batch.reads.note_taken(self.key, entry.seq);
        }
        self.let_go(entry.into(), exit);
    }

    /// Moves a message, which must have its body, to the waiting lane.
    pub fn begin_wait(&mut self, entry: &Entry, until: u64) {
        let (message, &Entry { requeues, expires_at, .. }) = (self.departing(entry), entry);
        self.body.departures.amendments.remove(&entry.seq);
        let parts = message.parts();
        let (requeues, returns) = (requeues.count(), requeues.returns());
        let message =
            Annotations { requeues, returns, expires_at, ..Annotations::parse(parts.annotations) }.attach(parts);
        // A message that expires sooner stops waiting then, and is found expired.
        let due_at = if entry.has_expired(until) { expires_at } else { until };
        let seq = self.enter(WAITING_LANE, due_at, &message, false);
        self.body.retrying.waiting.add(&message);
        self.body.retrying.watch.add(due_at, seq);
        self.let_go(entry.into(), Exit::ChangedLane);
        self.wake();
    }

    /// Copies a message whose wait is over to the lane that goes first. The caller takes it from the waiting lane.
    pub fn end_wait(&mut self, Stored { body_bytes, message, .. }: Stored) {
        let Annotations { requeues, returns, expires_at, .. } = Annotations::parse(message.parts().annotations);
        let (seq, requeues) = (self.enter(RETRIED_LANE, expires_at, &message, false), Requeues::new(requeues, returns));
        self.make_ready(Entry { seq, expires_at, body_bytes, requeues, message: None }, |cache| cache.admit(message));
    }

    fn is_postponed(&self) -> bool {
        self.departures.retry_at > self.conditions.now.monotonic_us
    }

    /// Whether messages that expired by `wall_us`, or were given up on, have yet to be dead-lettered, and can be.
    pub(super) fn owes_dead_letters(&self, wall_us: u64) -> bool {
        let is_stuck =
            self.common.damage.is_some() || (self.is_postponed() && !self.holds_moves() && !self.holds_retries());
        self.settings.dead_letter.is_some() && !is_stuck && (self.has_departures() || self.expiry.has_work_by(wall_us))
    }

    /// A move needs room for a second copy. Lost and found makes its own, and a removed queue gives up on its moves.
    fn waits_for_space(&self, fate: Fate) -> bool {
        let is_held = match fate {
            Fate::Wait { .. } => self.holds_retries(),
            _ => self.holds_dead_letters(),
        };
        is_held && self.abandoned_for.is_none()
    }

    pub fn holds_dead_letters(&self) -> bool {
        self.holds_moves() && self.settings.dead_letter.is_some()
    }

    /// Copies of a fan-out, or a consumer's annotations, would take the room that retries need to come back, and none
    /// ever would.
    fn holds_retries(&self) -> bool {
        let Self { conditions, common, batch, .. } = self;
        let may_grow = common.may_share() || !self.departures.amendments.is_empty();
        conditions.holds_moves || (may_grow && batch.is_tight_for(common.largest_message(), conditions.alarm))
    }
}
