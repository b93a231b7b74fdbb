//! A set of queues and the segment files that hold their messages. Durable queues are on one shelf, others on another.

mod read;
mod sharing;
mod spill;

use crate::folder::{Folder, Name};
use crate::lane::Lane;
use crate::sense::{Sense, countable, require};
use crate::{Books, DropReason, Exit, Message, QueueId, Result, Seq};
use serde::{Deserialize, Serialize};
use sharing::Sharing;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Shelf {
    pub queues: BTreeMap<QueueId, Queue>,
    /// The sum of the books of deleted queues.
    pub closed_books: Books,
    /// The length of each segment file that an extent is in.
    pub files: BTreeMap<u64, u64>,
    next_file: u64,
    #[serde(skip)]
    scratch: bool,
    /// The size of all the tails, in which a message counts once for each queue.
    #[serde(skip)]
    pub tail_bytes: u64,
    #[serde(skip)]
    pub sharing: Sharing,
    /// About how much of the files has been removed since the last spill.
    #[serde(skip)]
    pub dead_bytes: u64,
    /// About how much rewriting would free in the mostly dead files that the last spill left.
    #[serde(skip)]
    pub sparse_bytes: u64,
    /// Since the last spill, a message has been removed or looked up.
    #[serde(skip)]
    pub is_in_demand: bool,
    /// The memory that the filters of its extents take.
    #[serde(skip)]
    filter_bytes: u64,
    /// Files that no extent is in, but that the checkpoint on disk may still name.
    #[serde(skip)]
    garbage: Vec<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Queue {
    pub books: Books,
    pub next_number: u64,
    /// When the latest message came.
    pub last_at: u64,
    pub lanes: Vec<Lane>,
}

impl Queue {
    fn check(&self, files: &BTreeMap<u64, u64>) -> Sense {
        countable([self.next_number])?;
        let mut numbers = BTreeSet::new();
        for lane in &self.lanes {
            require(
                lane.summary.lane <= Seq::MAX.lane() && numbers.insert(lane.summary.lane),
                "a lane is misnumbered",
            )?;
            lane.check(self.next_number, files)?;
        }
        self.books.check(self.lanes.iter().map(|lane| lane.summary.count).sum())
    }

    fn lane(&self, lane: u16) -> Option<&Lane> {
        self.lanes.iter().find(|candidate| candidate.summary.lane == lane)
    }

    pub fn lane_mut(&mut self, lane: u16) -> &mut Lane {
        let position = self.lanes.iter().position(|candidate| candidate.summary.lane == lane).unwrap_or_else(|| {
            self.lanes.reserve_exact(1);
            self.lanes.push(Lane::new(lane));
            self.lanes.len() - 1
        });
        &mut self.lanes[position]
    }
}

impl Shelf {
    pub fn scratch() -> Self {
        Self { scratch: true, ..Self::default() }
    }

    /// For one that was just read from a checkpoint.
    pub fn check(&self) -> Sense {
        countable(self.files.values().copied().chain([self.next_file]))?;
        require(self.files.keys().all(|&file| file < self.next_file), "a segment is misnumbered")?;
        self.closed_books.check(0)?;
        self.queues.values().try_for_each(|queue| queue.check(&self.files))
    }

    pub fn tail_memory_bytes(&self) -> u64 {
        self.tail_bytes - self.sharing.saved_bytes
    }

    pub fn queue_mut(&mut self, queue: QueueId) -> &mut Queue {
        self.queues.entry(queue).or_default()
    }

    /// A late record about a deleted queue must not bring it back.
    pub fn existing_lane(&mut self, queue: QueueId, lane: u16) -> Option<&mut Lane> {
        self.queues.get_mut(&queue)?.lanes.iter_mut().find(|candidate| candidate.summary.lane == lane)
    }

    pub fn enqueue(&mut self, queue: QueueId, seq: Seq, due_at: u64, message: Message) -> Sense {
        self.tail_bytes += message.footprint();
        let queue = self.queue_mut(queue);
        require(seq.number() >= queue.next_number, "a queue's numbers do not rise")?;
        countable([seq.number()])?;
        queue.next_number = seq.number() + 1;
        queue.books.entered += 1;
        // A message that changes lanes keeps its time, which may be long past.
        queue.last_at = queue.last_at.max(message.parts().received_at);
        queue.lane_mut(seq.lane()).push(seq.number(), due_at, message);
        Ok(())
    }

    pub fn remove(&mut self, queue: QueueId, first: Seq, span: u64, body_bytes: u64, exit: Exit) -> Sense {
        let Some(queue) = self.queues.get_mut(&queue) else { return Ok(()) };
        let numbers = first.number()..first.number().saturating_add(span);
        let lane = queue.lane_mut(first.lane());
        require(body_bytes <= lane.summary.body_bytes, "more is removed than a queue holds")?;
        let removed = lane.remove(numbers, body_bytes, |message| self.sharing.release(message));
        queue.books.record_exit(exit, removed.count);
        self.tail_bytes -= removed.tail_bytes;
        self.dead_bytes += removed.extent_bytes;
        self.is_in_demand = true;
        Ok(())
    }

    pub fn delete(&mut self, queue: QueueId, reason: Option<DropReason>) -> Sense {
        let Some(queue) = self.queues.remove(&queue) else { return Ok(()) };
        for lane in &queue.lanes {
            self.tail_bytes -= lane.tail.bytes;
            lane.tail.items_from(0).for_each(|(_, _, message)| self.sharing.release(message));
            self.dead_bytes += lane.extents.iter().map(|extent| extent.live_bytes()).sum::<u64>();
        }
        if let Some(reason) = reason {
            self.closed_books.absorb(queue.books, reason);
        }
        countable([self.closed_books.entered])
    }

    /// Leaves nothing but garbage.
    pub fn clear(&mut self) {
        self.garbage.extend(self.files.keys());
        let garbage = std::mem::take(&mut self.garbage);
        *self = Self { next_file: self.next_file, scratch: self.scratch, garbage, ..Self::default() };
    }

    /// For a shelf from another folder. Its files get numbers that `old` has not used, in the same order.
    pub fn take_place_of(&mut self, old: &mut Self) {
        old.clear();
        let numbers: BTreeMap<u64, u64> = self.files.keys().copied().zip(old.next_file..).collect();
        for lane in self.queues.values_mut().flat_map(|queue| &mut queue.lanes) {
            lane.extents.iter_mut().for_each(|extent| extent.file = numbers[&extent.file]);
        }
        self.files = self.files.iter().map(|(file, &length)| (numbers[file], length)).collect();
        (self.next_file, self.garbage) = (old.next_file + numbers.len() as u64, std::mem::take(&mut old.garbage));
    }

    /// On the durable shelf, only call this once a checkpoint that no longer names the files is safe.
    pub fn remove_garbage(&mut self, folder: &Folder) -> Result<()> {
        while let Some(&file) = self.garbage.last() {
            folder.remove(self.name(file))?;
            self.garbage.pop();
        }
        Ok(())
    }

    fn name(&self, file: u64) -> Name {
        Name::segment(file, self.scratch)
    }
}
