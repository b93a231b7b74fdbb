//! Watching for what falls due in a work queue: an expiry, or the end of a wait for a retry.

use crate::batch::reads::Deadline;
use crate::conditions::Now;
use crate::queues::common::QueueMut;
use crate::queues::watch::Pursuit;
use crate::queues::work::state::Work;

impl Work {
    /// A retry that is due by this time is due now. In a queue that was abandoned, nothing waits any longer.
    pub(in crate::queues) fn retry_horizon(&self, now: Now) -> u64 {
        if self.abandoned_for.is_some() { u64::MAX } else { now.wall_us }
    }
}

impl QueueMut<'_, Work> {
    /// Asks for what is due, or sets the queue's timer for when something will be.
    #[inline]
    pub fn watch_deadlines(&mut self) {
        if self.ready.by_key.is_some() {
            self.end_waits_in_place();
        }
        let work = &mut *self.body;
        if work.ready.count == 0 {
            work.expiry.clear();
        }
        if work.retrying.waiting.count == 0 {
            work.retrying.watch.clear();
        }
        // Dead letters go in order, so expired messages wait their turn.
        if self.expiry.is_set() && !self.has_departures() {
            let pursuit = Pursuit {
                deadline: Deadline::Expiry,
                horizon: self.conditions.now.wall_us,
                not_before: self.departures.retry_at,
                with_bodies: self.needs_dead_bodies(),
                is_held: self.holds_dead_letters(),
            };
            self.pursue(|work| &mut work.expiry, pursuit);
        }
        if self.retrying.watch.is_set() {
            let (deadline, horizon) = (Deadline::EndOfWait, self.retry_horizon(self.conditions.now));
            let pursuit =
                Pursuit { deadline, horizon, not_before: 0, with_bodies: true, is_held: self.conditions.holds_moves };
            self.pursue(|work| &mut work.retrying.watch, pursuit);
        }
    }

    fn end_waits_in_place(&mut self) {
        let horizon = self.retry_horizon(self.conditions.now);
        while let Some(entry) = self.body.ready.by_key.as_mut().and_then(|order| order.end_wait(horizon)) {
            self.body.expiry.add(entry.expires_at, entry.seq);
            self.body.ready.requeue(entry, None, false);
            self.wake();
        }
        if let Some(due_at) = self.ready.by_key.as_ref().and_then(|order| order.first_due_at()) {
            self.set_wall_timer(due_at);
        }
    }
}
