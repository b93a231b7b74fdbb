//! Reading a work queue's messages back from the store, and leaving to it those that nobody is asking for.

use crate::batch::open::OpenBatch;
use crate::batch::reads::Purpose;
use crate::queues::common::QueueMut;
use crate::queues::entry::Entry;
use crate::queues::ready::Head;
use crate::queues::work::state::Work;
use leveret_codec::BOOKKEEPING_BYTES;
use leveret_store::{Selection, Seq, Stored};

/// How many scattered messages one read asks for.
const FETCH_COUNT_MAX: usize = 256;
/// In a cache that is getting full, a queue keeps at most this many times what has lately left it.
const KEPT_OUTFLOWS_MAX: u64 = 4;

/// Who wants a queue's head.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Demand {
    /// The queue itself, which waits its turn to read.
    Standing,
    /// A client that waits for this one message, and that has no place in the line of queues.
    Single,
}

impl Work {
    pub(in crate::queues) fn evict_if_slow(&mut self, now_us: u64) {
        if self.resident_bytes() > KEPT_OUTFLOWS_MAX * self.paging.outflow.recent_bytes(now_us) {
            self.ready.evict();
        }
    }
}

impl QueueMut<'_, Work> {
    /// Whether the head can be delivered now. If not, it is on its way, or the queue waits its turn to read it.
    #[inline]
    pub(super) fn ensure_resident(&mut self, head: Head, demand: Demand) -> bool {
        self.read_ahead(head, demand);
        let is_resident = self.ready.peek(head).is_some_and(|entry| entry.message.is_some());
        if !is_resident && head == Head::Requeued {
            self.fetch_bodies(demand);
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
    #[inline]
    pub(super) fn read_ahead(&mut self, head: Head, demand: Demand) {
        let Head::Lane(index) = head else { return };
        let lane = &self.ready.lanes()[index];
        let Some(first) = lane.gap_start().filter(|_| !lane.is_reading && self.common.damage.is_none()) else { return };
        let outflow = self.paging.outflow.recent_bytes(self.conditions.now.monotonic_us);
        let bytes = outflow.clamp(self.batch.least_page_bytes(), self.batch.page_bytes());
        if lane.resident_bytes < 2 * bytes && (demand == Demand::Single || self.may_read()) {
            self.body.ready.lane_mut(first.lane()).is_reading = true;
            self.read(Purpose::Window, Selection::From { first, bytes }, true);
        }
    }

    /// Asks for the bodies that the foremost departures and requeued messages lack.
    pub(super) fn fetch_bodies(&mut self, demand: Demand) {
        if self.paging.is_fetching_bodies
            || self.common.damage.is_some()
            || (demand == Demand::Standing && !self.may_read())
        {
            return;
        }
        let (mut budget, mut seqs) = (self.batch.page_bytes(), Vec::new());
        // The first of each list is read whatever its size. Bodies that are here already count, or a list that is
        // stuck would gain some with each read for the other.
        let mut gather = |list: &mut dyn Iterator<Item = &Entry>| {
            for entry in list.take(FETCH_COUNT_MAX) {
                seqs.extend(entry.message.is_none().then_some(entry.seq));
                budget = budget.saturating_sub(entry.body_bytes.into());
                if budget == 0 {
                    break;
                }
            }
        };
        gather(&mut self.departures.line.iter().map(|departure| &departure.entry));
        gather(&mut self.ready.requeued());
        self.body.paging.is_fetching_bodies = true;
        self.read(Purpose::Bodies, Selection::Each(seqs), true);
    }

    /// Takes a page of the lane of `first`, or `None` if it could not be read.
    pub fn handle_window(&mut self, first: Seq, messages: Option<Vec<Stored>>) {
        let (lane, OpenBatch { reads, cache, .. }) = (self.body.ready.lane_mut(first.lane()), &*self.batch);
        match messages {
            Some(messages) => lane.fill(first, messages, |seq| reads.was_taken(self.key, seq), cache),
            None => lane.end_read(),
        }
    }

    pub fn handle_bodies(&mut self, messages: Vec<Stored>) {
        let mut bodies = messages.into_iter().map(|stored| (stored.seq, stored.message)).collect();
        let Work { departures, ready, paging, .. } = &mut *self.body;
        paging.is_fetching_bodies = false;
        let departing = departures.line.iter_mut().map(|departure| &mut departure.entry).take(FETCH_COUNT_MAX);
        for entry in departing.chain(ready.requeued_mut().take(FETCH_COUNT_MAX)) {
            entry.restore(&mut bodies, &self.batch.cache);
        }
    }
}
