//! Reading a work queue's messages back from the store, and leaving to it those that nobody is asking for.

use crate::batch::budget::Use;
use crate::batch::cache::Resident;
use crate::batch::open::OpenBatch;
use crate::batch::reads::Purpose;
use crate::keys::SubscriberKey;
use crate::queues::common::QueueMut;
use crate::queues::entry::Entry;
use crate::queues::outflow::KEPT_OUTFLOWS_MAX;
use crate::queues::ready::Head;
use crate::queues::run_queue::Line;
use crate::queues::work::state::Work;
use leveret_codec::BOOKKEEPING_BYTES;
use leveret_store::{Selection, Seq, Stored};

/// How many scattered messages one read asks for.
const FETCH_COUNT_MAX: usize = 256;

impl Work {
    pub(in crate::queues) fn evict_if_slow(&mut self, now_us: u64) {
        let outflow = self.paging.outflow.recent_bytes(now_us);
        if outflow == 0 || self.resident_bytes() > KEPT_OUTFLOWS_MAX * outflow {
            // A client that has not come for a head that is here may have gone.
            let head = self.ready.head().and_then(|head| self.ready.peek(head));
            self.paging.is_asked_for &= head.is_none_or(|entry| entry.message.is_none());
            self.evict();
        }
    }

    fn is_awaited(&self) -> bool {
        self.paging.is_asked_for || !self.subscribers.is_empty()
    }

    fn line(&self) -> Line {
        let holds_up_publisher = self.paging.has_own_publisher && self.is_trimming;
        if self.is_awaited() || holds_up_publisher { Line::Clients } else { Line::Moves }
    }

    fn evict(&mut self) {
        self.ready.evict();
        self.departures.foremost().for_each(|entry| entry.message = None);
    }
}

impl QueueMut<'_, Work> {
    /// For a queue that can do nothing more for now. If the cache is over its capacity, the queue keeps no message.
    #[inline]
    pub fn rest(&mut self) {
        if self.paging.is_asked_for {
            self.body.paging.is_asked_for = self.ready.head().inspect(|&head| _ = self.ensure_resident(head)).is_some();
        } else if self.batch.cache.bytes() > self.batch.cache.capacity() {
            self.body.evict();
        }
        if self.ready.by_key.is_some() && self.has_taker() && !self.batch.cache.is_half_full() {
            self.read_other_lanes();
        }
        self.recharge();
        self.end_if_drained();
        self.watch_deadlines();
    }

    /// A publisher waits for the queue to drop its head. Unless that `is_one_of_many`, the queue reads as for a consumer.
    pub fn hold_up_publisher(&mut self, is_one_of_many: bool) {
        self.body.paging.has_own_publisher = !is_one_of_many;
    }

    /// While a subscriber waits for one lane of keys, the others that it will need are read too.
    fn read_other_lanes(&mut self) {
        let lanes = self.ready.by_key.iter().flat_map(|order| order.unread_lanes());
        Vec::from_iter(lanes).into_iter().for_each(|lane| self.read_ahead(self.ready.head_of(lane), false));
    }

    #[inline]
    pub fn recharge(&mut self) {
        let Work { ready, departures, charge, .. } = &mut *self.body;
        let budget = &self.batch.budget;
        if budget.used(Use::Leases) > budget.limit(Use::Leases) / 2 {
            ready.requeued.squeeze();
            departures.squeeze();
        }
        charge.set(budget, Use::Leases, ready.shrink() + departures.shrunk_bytes());
    }

    /// History copies a persistent message for each auto-ack delivery, so a fan-out in memory could give the store far
    /// more work than it gave its publisher. Reading the head back makes the queue wait for the store.
    #[cold]
    pub(super) fn keep_in_step(&mut self, head: Head, subscriber: SubscriberKey) {
        let is_shared = self.ready.peek(head).is_some_and(|entry| matches!(entry.message, Some(Resident::Shared(_))));
        let is_auto_ack = self.subscribers.get(subscriber).is_some_and(|it| it.terms.is_auto_ack);
        if is_shared && is_auto_ack && self.common.traits.is_persistent {
            self.body.evict();
        }
    }

    /// Whether the head can be delivered now. If not, it is on its way, or the queue waits its turn to read it.
    #[inline]
    pub(super) fn ensure_resident(&mut self, head: Head) -> bool {
        let is_resident = self.ready.peek(head).is_some_and(|entry| entry.message.is_some());
        self.read_ahead(head, !is_resident);
        if !is_resident && head == Head::Requeued {
            self.fetch_bodies();
        }
        is_resident
    }

    #[inline]
    pub(super) fn note_outflow(&mut self, count: u32, body_bytes: u64) {
        let bytes = u64::from(count) * BOOKKEEPING_BYTES + body_bytes;
        self.body.paging.outflow.add(bytes, self.conditions.now.monotonic_us);
    }

    /// Asks for the next page of the head's lane, if its window is running low. The page is as large as what has lately
    /// left, so a slow consumer holds little of the cache, and the pages of a fast one double until they are full.
    /// Unless the page `is_needed` now, it is read only if the cache has room for it.
    #[inline]
    pub(super) fn read_ahead(&mut self, head: Head, is_needed: bool) {
        let Head::Lane(index) = head else { return };
        if is_needed && self.is_awaited() {
            self.body.paging.outflow.begin_wait(self.conditions.now.monotonic_us);
        }
        let lane = &self.ready.lanes()[index];
        let Some(first) = lane.gap_start().filter(|_| !lane.is_reading && self.common.damage.is_none()) else { return };
        let outflow = self.paging.outflow.recent_bytes(self.conditions.now.monotonic_us);
        let outflow = if self.ready.by_key.is_some() { 0 } else { outflow };
        let bytes = outflow.clamp(self.batch.least_page_bytes(), self.batch.page_bytes());
        let fits = self.batch.cache.bytes() + u64::from(self.common.largest_message) < self.batch.cache.capacity();
        if lane.resident_bytes < 2 * bytes && (is_needed || fits) && (self.may_hurry() || self.may_read(self.line())) {
            self.body.ready.lane_mut(first.lane()).is_reading = true;
            self.read_page(Purpose::Window, Selection::From { first, bytes }, self.is_awaited());
        }
    }

    fn may_hurry(&self) -> bool {
        self.is_awaited() && self.may_pass_moves()
    }

    /// Asks for the bodies that the foremost departures and requeued messages lack.
    pub(super) fn fetch_bodies(&mut self) {
        if self.paging.is_fetching_bodies
            || self.common.damage.is_some()
            || !(self.may_hurry() || self.may_read_in_turn(self.line()))
        {
            return;
        }
        let head_bytes = self.common.largest_head;
        let (mut budget, mut seqs, largest) = (self.batch.page_bytes(), Vec::new(), &mut self.common.largest_message);
        // The first of each list is read whatever its size. Bodies that are here already count, or a list that is
        // stuck would gain some with each read for the other.
        let mut gather = |list: &mut dyn Iterator<Item = &mut Entry>| {
            for entry in list.take(FETCH_COUNT_MAX) {
                seqs.extend(entry.message.is_none().then_some(entry.seq));
                let bytes = entry.body_bytes + head_bytes;
                (budget, *largest) = (budget.saturating_sub(bytes.into()), bytes.max(*largest));
                if budget == 0 {
                    break;
                }
            }
        };
        gather(&mut self.body.departures.foremost());
        gather(&mut self.body.ready.requeued.foremost());
        // The bodies may have proved too large to go ahead of their turn.
        if self.may_hurry() || self.may_read_in_turn(self.line()) {
            self.body.paging.is_fetching_bodies = true;
            self.read_page(Purpose::Bodies, Selection::Each(seqs), self.is_awaited());
        }
    }

    /// Takes a page of the lane of `first`, or `None` if it could not be read.
    pub fn handle_window(&mut self, first: Seq, messages: Option<Vec<Stored>>) {
        self.body.paging.outflow.end_wait(self.conditions.now.monotonic_us);
        let (lane, OpenBatch { reads, cache, .. }) = (self.body.ready.lane_mut(first.lane()), &*self.batch);
        match messages {
            Some(messages) => lane.fill(first, messages, |seq| reads.was_taken(self.key, seq), cache),
            None => lane.end_read(),
        }
        self.body.ready.review(first.lane());
    }

    pub fn handle_bodies(&mut self, messages: Vec<Stored>) {
        let mut bodies = messages.into_iter().map(|stored| (stored.seq, stored.message)).collect();
        let Work { departures, ready, paging, .. } = &mut *self.body;
        paging.is_fetching_bodies = false;
        for entry in departures.foremost().take(FETCH_COUNT_MAX).chain(ready.requeued.foremost().take(FETCH_COUNT_MAX))
        {
            entry.restore(&mut bodies, &self.batch.cache);
        }
    }
}
