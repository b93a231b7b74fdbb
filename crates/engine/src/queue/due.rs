//! Whatever falls due: a message's expiry, the end of its wait for a retry, the end of its delay.
//!
//! The store indexes all three by due time. The engine remembers only how far it has come, and asks for the next page
//! when that time arrives, so a schedule of any length costs no memory.

use super::lane::Run;
use super::{Entry, RETRIED_LANE, RETRY_INTERVAL_US, WAITING_LANE};
use crate::definition::Contents;
use crate::reads::Purpose;
use crate::{Engine, QueueKey};
use leveret_store::{DropReason, Exit, Mark, Page, Selection, Seq, Stored};
use std::mem;

pub(crate) struct Watch {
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
}

impl Engine {
    /// Asks for what is due in the queue, or sets its timer for when something will be.
    pub(super) fn watch(&mut self, key: QueueKey) {
        let queue = &mut self.queues[key];
        if queue.ready.count == 0 {
            queue.expiry.from = Mark::END;
        }
        if queue.waiting.count == 0 {
            queue.waiting.watch.from = Mark::END;
        }
        // A bin borrows the index for its own order.
        if queue.flags.damage.is_some() || matches!(queue.contents, Some(Contents::Lost(_))) {
            return;
        }
        // Dead letters go in order, so these wait their turn.
        if queue.dying.is_empty() {
            self.pursue(key, Purpose::Expiry);
        }
        self.pursue(key, Purpose::Waiting);
    }

    fn pursue(&mut self, key: QueueKey, purpose: Purpose) {
        let needs_bodies = purpose == Purpose::Waiting || self.needs_dead_bodies(key);
        let until = self.horizon(key, purpose == Purpose::Waiting);
        let (now, bytes, queue) = (self.now, self.work_page_bytes(), &mut self.queues[key]);
        let is_move = purpose == Purpose::Waiting || queue.settings.dead_letter.is_some();
        let (watch, lanes, not_before) = match purpose {
            Purpose::Waiting => (&mut queue.waiting.watch, WAITING_LANE..=WAITING_LANE, 0),
            _ => (&mut queue.expiry, 0..=RETRIED_LANE, queue.retry_at),
        };
        if watch.is_reading || !watch.is_set() {
            return;
        }
        let due_at = now.monotonic_us + watch.from.value.saturating_sub(until);
        // A move needs room for a second copy, so it waits with the publishers.
        let pause_us = if is_move && self.alarm.is_some() { RETRY_INTERVAL_US } else { 0 };
        let at = due_at.max(not_before).max(now.monotonic_us + pause_us);
        if at > now.monotonic_us {
            return self.set_queue_timer(key, at);
        }
        let from = mem::replace(&mut watch.from, Mark::END);
        watch.is_reading = true;
        self.read(key, purpose, Selection::Due { lanes, from, until, bytes }, needs_bodies);
    }

    /// What is due by this time is due now. In a queue that was abandoned, nothing waits any longer.
    fn horizon(&self, key: QueueKey, is_waiting: bool) -> u64 {
        if is_waiting && self.queues[key].is_abandoned() { u64::MAX } else { self.now.wall_us }
    }

    pub(crate) fn handle_expiry_page(&mut self, key: QueueKey, page: Page) {
        let has_bodies = page.read.with_bodies;
        self.handle_due_page(
            key,
            page,
            |engine| &mut engine.queues[key].expiry,
            |engine, stored| {
                let queue = &engine.queues[key];
                let is_move = queue.settings.dead_letter.is_some();
                // The second part is for a policy that came while the page was on its way.
                let must_wait = (is_move && engine.alarm.is_some()) || (engine.needs_dead_bodies(key) && !has_bodies);
                if must_wait || !queue.dying.is_empty() {
                    return false;
                }
                let exit = engine.forward(key, &stored.message, DropReason::Expired);
                exit.map(|exit| engine.take(key, stored.seq, stored.body_bytes, exit)).is_some()
            },
        );
    }

    pub(crate) fn handle_waiting_page(&mut self, key: QueueKey, page: Page) {
        self.handle_due_page(
            key,
            page,
            |engine| &mut engine.queues[key].waiting.watch,
            |engine, stored| {
                match engine.queues[key].scheduler {
                    _ if engine.alarm.is_some() => return false,
                    Some(exchange) => engine.release(exchange, key, stored),
                    None => engine.end_wait(key, stored),
                }
                true
            },
        );
    }

    /// `act` returns false to leave a message, and those behind it, for later.
    fn handle_due_page(
        &mut self,
        key: QueueKey,
        page: Page,
        watch: impl Fn(&mut Self) -> &mut Watch,
        act: impl Fn(&mut Self, Stored) -> bool,
    ) {
        let Selection::Due { from, .. } = page.read.selection else { unreachable!("a watch reads by due time") };
        let messages = self.unpack(key, page.messages);
        let mut next = if messages.is_some() { page.next.unwrap_or(Mark::END) } else { from };
        for stored in messages.into_iter().flatten() {
            let mark = stored.due_mark();
            // The wall clock may have gone back since the page was asked for.
            let is_early = stored.due_at > self.horizon(key, stored.seq.lane() == WAITING_LANE) || self.stopping;
            if self.still_holds(key, stored.seq) && (is_early || !act(self, stored)) {
                next = mark;
                break;
            }
        }
        let watch = watch(self);
        *watch = Watch { from: watch.from.min(next), is_reading: false };
    }

    /// Whether a message from a page is still ready or waiting: not with a consumer, and not gone.
    pub(crate) fn still_holds(&self, key: QueueKey, seq: Seq) -> bool {
        let Some(queue) = self.queues.get(key).filter(|_| !self.reads.was_taken(key, seq)) else { return false };
        if seq.lane() == WAITING_LANE { seq.number() >= queue.waiting.purged_below } else { queue.ready.holds(seq) }
    }

    /// Removes a message that the queue [still holds](Self::still_holds) from wherever it stands.
    pub(crate) fn take(&mut self, key: QueueKey, seq: Seq, body_bytes: u32, exit: Exit) {
        let queue = &mut self.queues[key];
        if seq.lane() == WAITING_LANE {
            queue.waiting.count -= 1;
            queue.waiting.body_bytes -= u64::from(body_bytes);
        } else {
            queue.ready.take(seq, body_bytes);
        }
        self.agenda.add(key, queue);
        self.reads.note_taken(key, seq);
        self.leave(key, Run::one(seq, body_bytes), exit);
    }
}

impl Entry {
    #[inline]
    pub(super) fn has_expired(&self, wall_us: u64) -> bool {
        self.expires_at != 0 && self.expires_at <= wall_us
    }
}
