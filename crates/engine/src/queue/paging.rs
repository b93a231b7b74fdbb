//! Reading messages back from the store, and leaving to it those that nobody is asking for.

use super::{Annotations, Entry, Head, RETRIED_LANE};
use crate::memory::{Meter, Resident};
use crate::reads::Purpose;
use crate::{Engine, Map, QueueKey};
use leveret_store::{Page, Selection, Seq, Stored};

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
            self.read(key, Purpose::Window, Selection::From { first, bytes }, true);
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
        self.read(key, Purpose::Bodies, Selection::Each(seqs), true);
    }

    /// Puts the queue on the agenda, and returns the messages of a page unless it could not be read.
    pub(crate) fn unpack(
        &mut self,
        key: QueueKey,
        messages: leveret_store::Result<Vec<Stored>>,
    ) -> Option<Vec<Stored>> {
        let queue = &mut self.queues[key];
        self.agenda.add(key, queue);
        if let Err(error) = &messages
            && self.reads.answered() > queue.flags.reads_before_purge
        {
            tracing::error!("{error}; {queue} delivers nothing past this point until it is purged or repaired");
            queue.flags.damage = Some(error.to_string().into());
        }
        messages.ok()
    }

    pub(crate) fn handle_window_page(&mut self, key: QueueKey, page: Page) {
        let Selection::From { first, .. } = page.read.selection else { unreachable!("a window is read in order") };
        let messages = self.unpack(key, page.messages);
        let lane = self.queues[key].ready.lane_mut(first.lane());
        match messages {
            Some(messages) => lane.fill(first, messages, |seq| self.reads.was_taken(key, seq), &self.meter),
            None => lane.end_read(),
        }
    }

    pub(crate) fn handle_bodies_page(&mut self, key: QueueKey, page: Page) {
        let messages = self.unpack(key, page.messages).into_iter().flatten();
        let bodies: Map<Seq, Resident> =
            messages.map(|stored| (stored.seq, self.meter.admit(stored.message))).collect();
        let queue = &mut self.queues[key];
        queue.flags.fetching_bodies = false;
        let dying = queue.dying.iter_mut().map(|(entry, _)| entry).take(FETCH_COUNT_MAX);
        dying.chain(queue.ready.requeued_mut().take(FETCH_COUNT_MAX)).for_each(|entry| entry.restore(&bodies));
        self.restore_transaction_bodies(key, &bodies);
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
    pub(super) fn from_store(Stored { seq, due_at, mut requeues, body_bytes, message }: Stored, meter: &Meter) -> Self {
        if seq.lane() == RETRIED_LANE {
            requeues = requeues.max(Annotations::parse(message.parts().annotations).requeues);
        }
        Self { seq, expires_at: due_at, body_bytes, requeues, message: Some(meter.admit(message)) }
    }

    pub(crate) fn restore(&mut self, bodies: &Map<Seq, Resident>) {
        if self.message.is_none() {
            self.message = bodies.get(&self.seq).cloned();
        }
    }
}
