//! How messages enter a work queue, and the changes that an operator or a client makes to the queue as a whole.

use crate::batch::cache::{Cache, Resident};
use crate::conditions::Now;
use crate::message::new::NewMessage;
use crate::queues::common::QueueMut;
use crate::queues::entry::{Entry, Span, spans_of};
use crate::queues::lane::Lane;
use crate::queues::requeues::Requeues;
use crate::queues::work::state::Work;
use crate::settings::order_by::KEY_LANES;
use crate::settings::queue::{QueueSettings, Remains};
use leveret_store::{DropReason, Exit, Record, Seq};
use std::rc::Rc;

/// Of the cache, one part in this many is the most that a queue with no subscriber keeps.
const UNCONSUMED_SHARE: u64 = 128;
/// How often a queue whose end only waits for its last messages is looked at.
const RECHECK_US: u64 = 250_000;

impl QueueMut<'_, Work> {
    /// Makes a message ready, whatever the queue's limits. `resident` puts it in the cache, if it is to stay in memory.
    /// See [`BatchBuilder::enqueue`](crate::batch::builder::BatchBuilder::enqueue) for `is_copy`.
    #[inline(always)]
    pub fn enqueue(&mut self, new: &NewMessage, is_copy: bool, resident: impl FnOnce(&Cache) -> Resident) {
        let expires_at = self.settings.expires_at(new.ttl_us, self.conditions.now.wall_us);
        let by_key = self.settings.order_by.as_ref().map(|by| by.lane_for(&new.message));
        let seq = self.enter(
            by_key.unwrap_or_else(|| self.settings.lane_for(new.priority)),
            expires_at,
            &new.message,
            is_copy,
        );
        self.body.observations.traffic.publish += 1;
        self.common.traits.add(new.traits);
        if self.ready.count == 0 {
            self.ask_for_survey();
            if self.common.books.held() == 1 {
                self.common.largest_head = 0;
            }
        }
        self.common.note_head(&new.message, new.body_bytes);
        self.make_ready(
            Entry { seq, expires_at, body_bytes: new.body_bytes, requeues: Requeues::default(), message: None },
            resident,
        );
    }

    #[inline(always)]
    pub(super) fn make_ready(&mut self, entry: Entry, resident: impl FnOnce(&Cache) -> Resident) {
        let (work, cache) = (&mut *self.body, &self.batch.cache);
        work.expiry.add(entry.expires_at, entry.seq);
        let goes_straight_out = work.ready.count == 0 && work.has_taker();
        let share = cache.capacity() / if work.subscribers.is_empty() { UNCONSUMED_SHARE } else { 2 };
        let share = if work.ready.by_key.is_some() { share / u64::from(KEY_LANES) } else { share };
        let has_room = |lane: &Lane| cache.bytes() < cache.capacity() && lane.resident_bytes < share;
        work.ready.push(entry, |lane| (goes_straight_out || has_room(lane)).then(|| resident(cache)));
        self.wake();
    }

    /// Nothing is delivered until what has been journaled so far is safe.
    pub fn hold_deliveries(&mut self) {
        self.body.hold_until = self.batch.records.latest_ticket();
    }

    /// For a queue that has just been declared, or read from the store.
    pub fn start(&mut self) {
        if self.common.books.held() > 0 {
            // Until `Started` is safe, a crash would still look like a clean stop, with these messages unseen.
            self.hold_deliveries();
            self.ask_for_survey();
            self.defer();
        }
        self.touch();
    }

    /// As in RabbitMQ, a new TTL applies to later messages, and a new length limit at once.
    pub fn reconfigure(&mut self, settings: Rc<QueueSettings>) {
        (self.body.settings, self.body.departures.retry_at) = (settings, 0);
        if self.common.books.held() > 0 {
            self.defer();
        }
        self.touch();
    }

    /// For a queue that has been removed. Its timer sees when its last messages have gone.
    pub(in crate::queues) fn abandon(&mut self, reason: DropReason, rest: Remains) {
        (self.body.settings, self.body.abandoned_for) = (self.settings.after_removal(rest).into(), Some(reason));
        self.body.departures.retry_at = 0;
        self.defer();
        self.set_timer(self.conditions.now.monotonic_us + RECHECK_US);
    }

    /// Restarts the `x-expires` lease.
    pub fn touch(&mut self) {
        self.body.used_at = self.conditions.now.monotonic_us;
        if let Some(lease_us) = self.settings.expires_us {
            self.set_timer(self.used_at + lease_us);
        }
    }

    fn has_more_to_send_on(&self) -> bool {
        (self.draining_for().is_some() && self.common.books.held() > 0)
            || (self.has_departures() && self.common.damage.is_none())
    }

    /// Has a removed queue closed in the next turn, if its last message has gone.
    #[inline]
    pub fn end_if_drained(&mut self) {
        if self.abandoned_for.is_some() && !self.has_more_to_send_on() {
            self.set_timer(self.conditions.now.monotonic_us);
        }
    }

    /// For a queue whose timer has fired: whether its time is over, because it has been unused for too long, or was
    /// removed and has nothing left to send on. If not, the timer is set again.
    pub fn is_spent(&mut self) -> bool {
        let Now { wall_us, monotonic_us: now_us } = self.conditions.now;
        let ends_at = match self.settings.expires_us {
            _ if self.abandoned_for.is_some() => now_us + if self.has_more_to_send_on() { RECHECK_US } else { 0 },
            Some(lease_us) if self.subscribers.is_empty() => {
                let ends_at = self.used_at + lease_us;
                // What expired before the queue did is a dead letter, however far behind the queue is with those.
                let is_behind = ends_at <= now_us && self.owes_dead_letters(wall_us.saturating_sub(now_us - ends_at));
                if is_behind { now_us + RECHECK_US } else { ends_at }
            }
            _ => return false,
        };
        if ends_at > now_us {
            self.set_timer(ends_at);
        }
        ends_at <= now_us
    }

    /// Takes every message that is ready or waits for a retry, in order. They must then be [dropped](Self::drop_taken).
    pub fn take_all(&mut self) -> Vec<Span> {
        let (was_damaged, end, work) = (self.forget_damage(), self.common.next_number, &mut *self.body);
        work.is_trimming = false;
        let mut all = work.ready.take_all(end);
        all.extend(work.retrying.waiting.take_all(end));
        if was_damaged {
            // A dead letter that cannot be read would stop the queue again.
            all.extend(spans_of(work.departures.take_all()));
        }
        all.sort_unstable_by_key(|messages| messages.first);
        all
    }

    /// Returns how many left.
    pub fn drop_taken(&mut self, all: &[Span], reason: DropReason) -> u64 {
        all.iter().for_each(|&messages| self.let_go(messages, Exit::Dropped(reason)));
        self.recharge();
        all.iter().map(|messages| messages.count).sum()
    }

    /// Records which messages no subscriber has seen, for a clean stop.
    pub fn record_seen(&mut self) {
        for lane in self.body.ready.lanes() {
            let below = Seq::new(lane.priority, lane.seen_below);
            self.batch.records.push_durable(Record::Seen { queue: self.common.id, below });
        }
    }
}
