//! Reading a work queue's messages back from the store, and leaving to it those that nobody is asking for.

use crate::batch::open::OpenBatch;
use crate::batch::reads::Purpose;
use crate::queues::common::QueueMut;
use crate::queues::entry::Entry;
use crate::queues::ready::Head;
use crate::queues::work::state::Work;
use leveret_store::{Selection, Seq, Stored};
use std::mem;

/// How many scattered messages one read asks for.
const FETCH_COUNT_MAX: usize = 256;

impl Work {
    /// Empties the windows, unless a message has left since the last call.
    pub(in crate::queues) fn evict_if_idle(&mut self) {
        if !mem::take(&mut self.paging.is_flowing) {
            self.ready.evict();
        }
    }
}

impl QueueMut<'_, Work> {
    /// Whether the head can be delivered now. If not, it is on its way.
    #[inline]
    pub(super) fn ensure_resident(&mut self, head: Head) -> bool {
        self.read_ahead(head);
        let is_resident = self.ready.peek(head).is_some_and(|entry| entry.message.is_some());
        if !is_resident && head == Head::Requeued {
            self.fetch_bodies();
        }
        self.body.paging.is_flowing = true;
        is_resident
    }

    /// Asks for the next page of the head's lane, if its window is running low.
    #[inline]
    pub(super) fn read_ahead(&mut self, head: Head) {
        let Head::Lane(index) = head else { return };
        let lane = &self.ready.lanes()[index];
        let Some(first) = lane.gap_start().filter(|_| !lane.is_reading && self.common.damage.is_none()) else { return };
        let bytes = self.batch.page_bytes();
        if lane.resident_bytes < 2 * bytes {
            self.body.ready.lane_mut(first.lane()).is_reading = true;
            self.read(Purpose::Window, Selection::From { first, bytes }, true);
        }
    }

    /// Asks for the bodies that the foremost departures and requeued messages lack.
    pub(super) fn fetch_bodies(&mut self) {
        if self.paging.is_fetching_bodies || self.common.damage.is_some() {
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
