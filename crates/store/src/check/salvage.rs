//! Writing what is sound to a new single node's folder, with new indexes and books that balance.

use super::inspection::Inspection;
use super::segments::read_lane;
use crate::checkpoint::DurableState;
use crate::disk::Disk;
use crate::folder::Folder;
use crate::queue_set::Compaction;
use crate::segment::LaneEntry;
use crate::{BatchId, Books, DefinitionId, DropReason, Exit, Message, QueueId, Result, Tuning};
use std::sync::Arc;

/// A new folder in the making, which starts with every definition and no message. No broker can open it before
/// [`Self::finish`].
pub struct Salvage<'a> {
    source: &'a Inspection,
    folder: Folder,
    tuning: Tuning,
    state: DurableState,
}

impl<'a> Salvage<'a> {
    /// `disk` must be empty.
    pub fn begin(source: &'a Inspection, disk: Arc<dyn Disk>, tuning: Tuning) -> Self {
        let old = &source.store().state;
        // The definition of a queue may be lost, and its id must still not be used twice.
        let past_queues = old.durable.queues.keys().next_back().map_or(0, |queue| queue.definition().0 + 1);
        let mut state = DurableState {
            last_batch: BatchId { epoch: old.last_batch.epoch.max(1), ..old.last_batch },
            stopped: old.stopped,
            next_definition: old.next_definition.max(past_queues),
            definitions: old.definitions.clone(),
            ..DurableState::empty()
        };
        state.durable.closed_books = old.durable.closed_books.clone();
        Self { source, folder: Folder(disk), tuning, state }
    }

    pub fn define(&mut self, body: Vec<u8>) -> DefinitionId {
        let id = DefinitionId(self.state.next_definition);
        self.state.next_definition += 1;
        self.state.definitions.insert(id, body.into());
        id
    }

    pub fn undefine(&mut self, id: DefinitionId) {
        self.state.definitions.remove(&id);
    }

    /// Keeps a queue as it is, less its damaged messages, which count as purged. Returns how many it has.
    pub fn keep(&mut self, id: QueueId) -> Result<u64> {
        let (source, mut kept) = (self.source, 0);
        let old = &source.store().state.durable.queues[&id];
        for lane in &old.lanes {
            let priority = lane.summary.lane;
            self.state.durable.queue_mut(id).lane_mut(priority).summary.seen_below = lane.summary.seen_below;
            let mut copy = |LaneEntry { number, due_at, message }| {
                kept += 1;
                // Not through `QueueSet::enqueue`, since numbers rise only within each lane here.
                self.state.durable.tail_bytes += message.footprint();
                let new = self.state.durable.queue_mut(id).lane_mut(priority);
                new.push(number, due_at, message);
                lane.requeues.get(number).into_iter().for_each(|count| new.set_requeues(number, count));
                self.spill_if_full()
            };
            read_lane(&source.folder, lane, &mut copy, &mut |_, _, _| {})?;
        }
        let new = self.state.durable.queue_mut(id);
        (new.next_number, new.last_at) = (old.next_number, old.last_at);
        new.books = balanced(purged_down_to(&old.books, kept), kept);
        Ok(kept)
    }

    /// Moves the messages of a queue, or with `None` the strays, to the end of another, as ready messages with no
    /// deadline. Returns how many `convert` kept, and how many it did not.
    pub fn adopt(
        &mut self,
        from: Option<QueueId>,
        to: QueueId,
        mut convert: impl FnMut(Message) -> Option<Message>,
    ) -> Result<(u64, u64)> {
        let (source, mut moved, mut refused) = (self.source, 0, 0);
        let mut take = |message| {
            let Some(message) = convert(message) else {
                refused += 1;
                return Ok(());
            };
            let number = self.state.durable.queue_mut(to).next_number;
            self.state
                .durable
                .enqueue(to, 0, LaneEntry { number, due_at: 0, message }, || None)
                .expect("it is the next number");
            self.state.durable.queue_mut(to).lane_mut(0).summary.seen_below = number + 1;
            moved += 1;
            self.spill_if_full()
        };
        let Some(old) = from.map(|id| &source.store().state.durable.queues[&id]) else {
            source.stray_messages.read(&source.folder, &mut take)?;
            return Ok((moved, refused));
        };
        for lane in &old.lanes {
            read_lane(&source.folder, lane, &mut |item| take(item.message), &mut |_, _, _| {})?;
        }
        let mut books = purged_down_to(&old.books, moved);
        books.record_exit(Exit::Moved, moved);
        self.state.durable.closed_books.add(&balanced(books, 0));
        Ok((moved, refused))
    }

    /// `seed` should be unpredictable.
    pub fn finish(mut self, seed: u64) -> Result<()> {
        self.spill()?;
        self.state.complete_folder(&self.folder, self.tuning, &mut fastrand::Rng::with_seed(seed))
    }

    fn spill_if_full(&mut self) -> Result<()> {
        if self.state.durable.tail_bytes >= self.tuning.tail_bytes { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        self.state.durable.spill(&self.folder, self.tuning, Compaction::Usual, &mut |_| {})?;
        self.state.durable.files.remove_garbage(&self.folder)
    }
}

fn purged_down_to(books: &Books, held: u64) -> Books {
    let mut books = books.clone();
    books.record_exit(Exit::Dropped(DropReason::Purged), books.entered.saturating_sub(books.exits() + held));
    books
}

/// Sets `entered` so that the books balance. That changes only books which the check reported as wrong.
fn balanced(books: Books, held: u64) -> Books {
    Books { entered: books.exits() + held, ..books }
}
