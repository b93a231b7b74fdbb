//! A set of queues and the segment files that hold their messages. Durable queues form one set, and the rest another.

mod files;
mod history;
mod loader;
mod queue;
mod read;
mod sharing;
mod spill;
mod usage;

use crate::folder::Folder;
use crate::lane::StoredLane;
use crate::segment::{Extent, LaneEntry};
use crate::validate::{Validity, countable, require};
use crate::{Books, DropReason, Exit, Page, Passage, QueueId, Read, Result, Seq, Tuning};
use files::SegmentFiles;
use queue::{StoredQueue, StoredQueues, extents};
pub(crate) use read::Readable;
use serde::{Deserialize, Serialize};
use sharing::Sharing;
pub(crate) use spill::{Compaction, Pause};
use std::collections::BTreeSet;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct QueueSet {
    pub queues: StoredQueues,
    /// The sum of the books of deleted queues.
    pub closed_books: Books,
    pub files: SegmentFiles,
    /// The size of all the tails, in which a message counts once for each queue.
    #[serde(skip)]
    pub tail_bytes: u64,
    #[serde(skip)]
    pub sharing: Sharing,
    /// About how much more the files would have taken after the last spill, had no extents shared a message.
    #[serde(skip)]
    saved_file_bytes: u64,
    /// About how much of the files has been removed since the last spill, and how much history has been given.
    #[serde(skip)]
    removed_bytes: u64,
    #[serde(skip)]
    shared_bytes: u64,
    /// About how much rewriting would free in the mostly dead files that the last spill left.
    #[serde(skip)]
    pub sparse_bytes: u64,
    /// Since the last spill, a message has been removed or looked up.
    #[serde(skip)]
    pub is_in_demand: bool,
    /// About the memory that the extents took after the last spill.
    #[serde(skip)]
    pub index_bytes: u64,
    /// The memory that the key filters of the extents take.
    #[serde(skip)]
    filter_bytes: u64,
}

impl QueueSet {
    pub fn scratch() -> Self {
        Self { files: SegmentFiles::scratch(), ..Self::default() }
    }

    /// Validates a set that was read from a checkpoint.
    pub fn check(&self) -> Validity {
        self.files.check()?;
        self.closed_books.check(0)?;
        self.queues.values().try_for_each(|queue| queue.check(self.files.lengths()))
    }

    /// The memory that the tails take, in which a message counts once however many queues hold it.
    pub fn tail_memory_bytes(&self) -> u64 {
        self.tail_bytes - self.sharing.saved_bytes
    }

    /// About how much more the tails and the files would take with a copy of each message for each queue.
    pub fn saved_bytes(&self) -> u64 {
        self.sharing.saved_bytes + self.saved_file_bytes
    }

    /// About how much of the files, and of [`Self::saved_bytes`], the next spill will free.
    pub fn dead_bytes(&self) -> u64 {
        self.removed_bytes.saturating_sub(self.shared_bytes)
    }

    pub fn may_share(&self, queue: &StoredQueue) -> bool {
        queue.lanes.iter().any(|lane| {
            lane.extents.iter().any(|extent| extent.referenced_bytes > 0)
                || (self.sharing.saved_bytes > 0
                    && lane.tail.items_from(0).any(|entry| self.sharing.origin(entry.message).is_some()))
        })
    }

    /// In the order in which a checkpoint lists them.
    pub fn extents(&self) -> impl Iterator<Item = &Extent> {
        extents(&self.queues)
    }

    pub fn extents_mut(&mut self) -> impl Iterator<Item = &mut Extent> {
        self.queues.values_mut().flat_map(|queue| &mut queue.lanes).flat_map(|lane| &mut lane.extents)
    }

    pub fn queue_mut(&mut self, queue: QueueId) -> &mut StoredQueue {
        self.queues.entry(queue).or_default()
    }

    /// Unlike [`Self::queue_mut`], this adds nothing: a late record about a deleted queue must not bring it back.
    pub fn existing_lane(&mut self, queue: QueueId, lane: u16) -> Option<&mut StoredLane> {
        self.queues.get_mut(&queue)?.lanes.iter_mut().find(|candidate| candidate.summary.lane == lane)
    }

    /// Adds a run of messages to one lane: `entry`, and then all that `next` yields.
    #[inline]
    pub fn enqueue(
        &mut self,
        queue: QueueId,
        lane: u16,
        mut entry: LaneEntry,
        mut next: impl FnMut() -> Option<LaneEntry>,
    ) -> Validity {
        let queue = self.queues.entry(queue).or_default();
        let (mut next_number, mut last_at, mut count) = (queue.next_number, queue.last_at, 0);
        let lane = queue.lane_mut(lane);
        loop {
            let LaneEntry { number, due_at, message } = entry;
            require(number >= next_number, "a queue's numbers do not rise")?;
            countable([number])?;
            // A message that changes lanes keeps its time, which may be long past.
            (next_number, last_at, count) = (number + 1, last_at.max(message.parts().received_at), count + 1);
            self.tail_bytes += message.footprint();
            lane.push(number, due_at, message);
            let Some(following) = next() else { break };
            entry = following;
        }
        (queue.next_number, queue.last_at) = (next_number, last_at);
        queue.books.entered += count;
        Ok(())
    }

    #[inline]
    pub fn remove(&mut self, queue: QueueId, first: Seq, span: u64, body_bytes: u64, exit: Exit) -> Validity {
        let Some(queue) = self.queues.get_mut(&queue) else { return Ok(()) };
        let numbers = first.number()..first.number().saturating_add(span);
        let lane = queue.lane_mut(first.lane());
        require(body_bytes <= lane.summary.body_bytes, "more is removed than a queue holds")?;
        let removed = lane.remove(numbers, body_bytes, |message| self.sharing.release(message));
        queue.books.record_exit(exit, removed.count);
        self.tail_bytes -= removed.tail_bytes;
        self.removed_bytes += removed.extent_bytes;
        self.is_in_demand = true;
        Ok(())
    }

    pub fn pass(&mut self, queue: QueueId, Passage { count, next_number, last_at }: Passage) -> Validity {
        let queue = self.queue_mut(queue);
        countable([queue.books.entered.saturating_add(count), next_number])?;
        queue.books.entered += count;
        queue.books.acknowledged += count;
        (queue.next_number, queue.last_at) = (queue.next_number.max(next_number), queue.last_at.max(last_at));
        Ok(())
    }

    pub fn forget(&mut self, queue: QueueId, first: Seq, span: u64, body_bytes: u64) -> Validity {
        let Some(held_bytes) = self.existing_lane(queue, first.lane()).map(|lane| lane.summary.body_bytes) else {
            return Ok(());
        };
        self.remove(queue, first, span, body_bytes.min(held_bytes), Exit::Acknowledged)
    }

    pub fn delete(&mut self, queue: QueueId, reason: Option<DropReason>) -> Validity {
        let Some(queue) = self.queues.remove(&queue) else { return Ok(()) };
        for lane in &queue.lanes {
            self.tail_bytes -= lane.tail.bytes;
            lane.tail.items_from(0).for_each(|entry| self.sharing.release(entry.message));
            self.removed_bytes += lane.extents.iter().map(Extent::needed_bytes).sum::<u64>();
        }
        if let Some(reason) = reason {
            self.closed_books.absorb(queue.books, reason);
        }
        countable([self.closed_books.entered])
    }

    pub fn read(&mut self, folder: &Folder, tuning: Tuning, read: Read) -> Page {
        self.is_in_demand = true;
        let mut filter_budget = tuning.filter_bytes - self.filter_bytes;
        let page = self.readable().answer(folder, read, &mut filter_budget);
        self.filter_bytes = tuning.filter_bytes - filter_budget;
        page
    }

    pub fn readable(&mut self) -> Readable<'_> {
        Readable { queues: &mut self.queues, files: &self.files }
    }

    /// Leaves every new file synced, and every tail empty. After an error the set is as it was.
    pub fn spill(&mut self, folder: &Folder, tuning: Tuning, compaction: Compaction, pause: Pause) -> Result<()> {
        let Self { queues, files, sharing, .. } = self;
        let mut spill = |compaction| spill::spill(queues, files, folder, tuning, compaction, sharing, pause);
        let has_compacted = match spill(compaction) {
            // Compaction takes space before it frees any, and must not keep wholly dead files from being deleted.
            Err(error) if error.is_disk_full() => spill(Compaction::None).map(|()| false),
            outcome => outcome.map(|()| true),
        }?;
        (self.tail_bytes, self.sharing) = (0, Sharing::default());
        (self.removed_bytes, self.shared_bytes, self.is_in_demand) = (0, 0, false);
        self.filter_bytes = extents(&self.queues).map(Extent::cached_bytes).sum();
        pause(self.readable());
        self.measure_files();
        pause(self.readable());
        // On a full disk, compacting again at once would only fail again.
        if !has_compacted {
            self.sparse_bytes = 0;
        }
        Ok(())
    }

    /// See [`usage::most_dead_files`].
    pub fn most_dead_files(&self, live_bytes_max: u64) -> BTreeSet<u64> {
        usage::most_dead_files(&self.queues, &self.files, live_bytes_max)
    }

    pub fn measure_files(&mut self) {
        self.index_bytes = extents(&self.queues).map(Extent::memory_bytes).sum();
        self.saved_file_bytes = usage::saved_bytes(&self.queues, &self.files);
        self.sparse_bytes = usage::sparse_bytes(&self.queues, &self.files);
    }

    /// Forgets every queue, and makes garbage of every file.
    pub fn clear(&mut self) {
        self.files.retain(|_| false);
        *self = Self { files: std::mem::take(&mut self.files), ..Self::default() };
    }

    /// For a set from another folder, which replaces `old`. Its files get numbers that `old` has not used.
    pub fn take_place_of(&mut self, old: &mut Self) {
        old.clear();
        let numbers = self.files.take_place_of(&mut old.files);
        self.extents_mut().for_each(|extent| extent.file = numbers[&extent.file]);
    }
}
