//! Whatever falls due: a message's expiry, the end of its wait for a retry, the end of its delay.
//!
//! The store indexes all three by due time. A queue remembers only how far it has come, and asks for the next page
//! when that time arrives, so a schedule of any length costs no memory.

use crate::batch::reads::{Deadline, Purpose};
use crate::queues::common::{QueueMut, RETRY_INTERVAL_US};
use crate::queues::entry::{RETRIED_LANE, WAITING_LANE};
use crate::queues::run_queue::Line;
use leveret_store::{Mark, Selection, Seq};
use std::mem;

pub(super) struct Watch {
    /// Nothing before this is still to be done, apart from what a page on its way will bring.
    from: Mark,
    is_reading: bool,
}

impl Watch {
    pub fn new(may_fall_due: bool) -> Self {
        Self { from: if may_fall_due { Mark::default() } else { Mark::END }, is_reading: false }
    }

    /// A `due_at` of 0 means never.
    #[inline]
    pub fn add(&mut self, due_at: u64, seq: Seq) {
        if due_at != 0 {
            self.from = self.from.min(Mark { value: due_at, number: seq.number() });
        }
    }

    #[inline]
    pub fn is_set(&self) -> bool {
        self.from.value != Mark::END.value
    }

    /// Whether something that was due by this time may not have been dealt with.
    pub fn has_work_by(&self, wall_us: u64) -> bool {
        self.is_reading || self.from.value <= wall_us
    }

    /// For a queue that has nothing left to fall due.
    pub fn clear(&mut self) {
        self.from = Mark::END;
    }

    /// A page has been dealt with up to `next`.
    pub fn end_read(&mut self, next: Mark) {
        *self = Self { from: self.from.min(next), is_reading: false };
    }
}

/// How a queue wants what is due read.
pub(super) struct Pursuit {
    pub deadline: Deadline,
    /// What is due by this time on the wall clock is due now.
    pub horizon: u64,
    /// On the monotonic clock.
    pub not_before: u64,
    pub with_bodies: bool,
    /// It would be moved, and the disk has no room for that now.
    pub is_held: bool,
}

impl<B> QueueMut<'_, B> {
    /// Asks for what is due, or sets the queue's timer for when something will be.
    pub(super) fn pursue(&mut self, watch_of: fn(&mut B) -> &mut Watch, pursuit: Pursuit) {
        let Pursuit { deadline, horizon, not_before, with_bodies, is_held } = pursuit;
        let (watch, now_us) = (watch_of(self.body), self.conditions.now.monotonic_us);
        if watch.is_reading || !watch.is_set() || self.common.damage.is_some() {
            return;
        }
        let pause_us = if is_held { RETRY_INTERVAL_US } else { 0 };
        let at = (now_us + watch.from.value.saturating_sub(horizon).max(pause_us)).max(not_before);
        if at > now_us {
            return self.set_timer(at);
        }
        if !self.may_read(Line::Moves) {
            return;
        }
        let from = mem::replace(watch_of(self.body), Watch { from: Mark::END, is_reading: true }).from;
        let lanes = match deadline {
            Deadline::Expiry => 0..=RETRIED_LANE,
            Deadline::EndOfWait => WAITING_LANE..=WAITING_LANE,
        };
        let selection = Selection::Due { lanes, from, until: horizon, bytes: self.batch.work_page_bytes() };
        self.read(Purpose::Due(deadline), selection, with_bodies);
    }
}
