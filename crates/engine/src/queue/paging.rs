//! Reading messages back from the store, and leaving to it those that nobody is asking for.

use super::{Entry, Head};
use crate::memory::Resident;
use crate::{Engine, Map, QueueKey};
use leveret_store::{Page, Read, Selection, Seq};
use slotmap::{Key, KeyData};

/// Of the cache, one part in this many makes a page: large enough to hide the wait for the next.
const PAGE_SHARE: u64 = 32;
/// With the cache full, pages shrink by this much again, so that many queues can all make progress.
const CROWDED_PAGE_DIVISOR: u64 = 64;
/// How many scattered messages one read asks for.
const FETCH_COUNT_MAX: usize = 256;

impl Engine {
    /// Whether the head can be delivered now. If not, it is on its way.
    #[inline]
    pub(super) fn ensure_head_resident(&mut self, key: QueueKey, head: Head) -> bool {
        self.read_ahead(key, head);
        let is_resident = self.queues[key].ready.peek(head).is_some_and(|entry| entry.message.is_some());
        if !is_resident && head == Head::Requeued {
            self.fetch_bodies(key);
        }
        self.queues[key].flags.flowing = true;
        is_resident
    }

    /// Asks for the next page of the head's lane, if its window is running low.
    #[inline]
    pub(super) fn read_ahead(&mut self, key: QueueKey, head: Head) {
        let (Head::Lane(index), queue) = (head, &self.queues[key]) else { return };
        let lane = &queue.ready.lanes()[index];
        let Some(first) = lane.gap_start().filter(|_| !lane.is_reading && queue.flags.damage.is_none()) else { return };
        let bytes = self.page_bytes();
        if lane.resident_bytes < 2 * bytes {
            self.queues[key].ready.lane_mut(first.lane()).is_reading = true;
            self.read(key, Selection::From { first, bytes });
        }
    }

    /// Asks for the bodies that the foremost dead letters and requeued messages lack.
    pub(super) fn fetch_bodies(&mut self, key: QueueKey) {
        let mut budget = self.page_bytes();
        let queue = &mut self.queues[key];
        if queue.flags.fetching_bodies || queue.flags.damage.is_some() {
            return;
        }
        let mut seqs = Vec::new();
        let mut dying = queue.dying.iter().map(|(entry, _)| entry).take(FETCH_COUNT_MAX);
        let mut requeued = queue.ready.requeued_mut().map(|entry| &*entry).take(FETCH_COUNT_MAX);
        let lists: [&mut dyn Iterator<Item = &Entry>; 2] = [&mut dying, &mut requeued];
        for list in lists {
            // The first of each list is read whatever its size. Bodies already here count, or a list that is stuck
            // would gain some with each read for the other.
            for entry in list {
                seqs.extend(entry.message.is_none().then_some(entry.seq));
                budget = budget.saturating_sub(entry.body_bytes.into());
                if budget == 0 {
                    break;
                }
            }
        }
        drop(requeued);
        queue.flags.fetching_bodies = true;
        self.read(key, Selection::Each(seqs));
    }

    pub(crate) fn read(&mut self, key: QueueKey, selection: Selection) {
        self.log.read(Read { queue: self.queues[key].id, selection, token: key.data().as_ffi() });
    }

    fn page_bytes(&self) -> u64 {
        let full_page = self.config.cache_bytes / PAGE_SHARE;
        // Pages on their way count, or every queue that starts in the same turn would get a full one.
        let expected = (self.log.reads_asked - self.log.reads_answered) * full_page;
        let is_crowded = self.meter.bytes() + expected >= self.config.cache_bytes;
        (full_page / if is_crowded { CROWDED_PAGE_DIVISOR } else { 1 }).max(1)
    }

    pub fn handle_page(&mut self, Page { read, messages }: Page) {
        self.may_resume |= !self.paused.is_empty();
        self.log.reads_answered += 1;
        let key = QueueKey::from(KeyData::from_ffi(read.token));
        let Some(queue) = self.queues.get_mut(key) else { return };
        self.agenda.add(key, queue);
        if let Err(error) = &messages
            && self.log.reads_answered > queue.flags.reads_before_purge
        {
            let name = &queue.definition.name;
            tracing::error!("{error}; queue {name:?} delivers nothing past this point until it is purged or repaired");
            queue.flags.damage = Some(error.to_string().into());
        }
        match (read.selection, messages) {
            (Selection::From { first, .. }, Ok(page)) => {
                queue.ready.lane_mut(first.lane()).fill(first, page, &self.meter)
            }
            (Selection::From { first, .. }, Err(_)) => queue.ready.lane_mut(first.lane()).end_read(),
            (Selection::Each(_), page) => {
                queue.flags.fetching_bodies = false;
                let page = page.into_iter().flatten();
                let bodies: Map<Seq, Resident> =
                    page.map(|stored| (stored.seq, self.meter.admit(stored.message))).collect();
                let dying = queue.dying.iter_mut().map(|(entry, _)| entry).take(FETCH_COUNT_MAX);
                dying.chain(queue.ready.requeued_mut().take(FETCH_COUNT_MAX)).for_each(|entry| entry.restore(&bodies));
                self.restore_transaction_bodies(key, &bodies);
            }
        }
    }

    /// When the cache is getting full, empties the windows of the queues from which nothing has left lately.
    pub(crate) fn evict_idle_queues(&mut self) {
        if self.meter.bytes() < self.config.cache_bytes / 4 * 3 {
            return;
        }
        for queue in self.queues.values_mut() {
            if !std::mem::take(&mut queue.flags.flowing) {
                queue.ready.evict();
            }
        }
    }

    pub(crate) fn damage_of(&self, key: QueueKey) -> Option<&str> {
        self.queues[key].flags.damage.as_deref()
    }
}

impl Entry {
    pub(crate) fn restore(&mut self, bodies: &Map<Seq, Resident>) {
        if self.message.is_none() {
            self.message = bodies.get(&self.seq).cloned();
        }
    }
}
