//! The messages of one priority in one queue: older ones in extents on disk, newer ones in a tail in memory.

mod requeues;
mod tail;

pub(crate) use tail::{Removed, Tail};

use crate::folder::DataFile;
use crate::index::IndexSearch;
use crate::segment::{Extent, LaneEntry};
use crate::validate::{Validity, countable, require};
use crate::{Message, Result, Seq, Stored};
use requeues::Requeues;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

/// What an engine needs to know of a lane in order to serve it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaneSummary {
    pub lane: u16,
    pub count: u64,
    pub body_bytes: u64,
    /// A consumer may have seen any message with a lower number.
    pub seen_below: u64,
    /// False if none of its messages has a deadline.
    pub may_fall_due: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct StoredLane {
    pub summary: LaneSummary,
    pub extents: VecDeque<Extent>,
    pub requeues: Requeues,
    /// Empty at every checkpoint.
    #[serde(skip)]
    pub tail: Tail,
}

impl StoredLane {
    pub fn new(lane: u16) -> Self {
        Self { summary: LaneSummary { lane, ..LaneSummary::default() }, ..Self::default() }
    }

    /// Validates a lane that was read from a checkpoint. `files` has the length of each segment.
    pub fn check(&self, next_number: u64, files: &BTreeMap<u64, u64>) -> Validity {
        countable([self.summary.count, self.summary.body_bytes])?;
        let mut numbers = 0..next_number;
        for extent in &self.extents {
            extent.check(&mut numbers, *files.get(&extent.file).ok_or("an extent is in no segment")?)?;
        }
        require(self.extents.iter().map(Extent::count).sum::<u64>() == self.summary.count, "a lane is miscounted")
    }

    #[inline(always)]
    pub fn push(&mut self, number: u64, due_at: u64, message: Message) {
        self.summary.count += 1;
        self.summary.body_bytes += message.parts().body.len() as u64;
        self.summary.may_fall_due |= due_at != 0;
        self.tail.push(number, due_at, message);
    }

    pub fn set_requeues(&mut self, number: u64, count: u32) {
        // Only a removal clears a count, so one for a message that has left would stay for good.
        if self.holds(number) {
            self.requeues.set(number, count);
        }
    }

    /// `release` is shown each message that leaves the tail.
    pub fn remove(&mut self, numbers: Range<u64>, body_bytes: u64, release: impl FnMut(&Message)) -> Removed {
        let mut removed = self.tail.remove(&numbers, release);
        let mut position = self.extent_at(numbers.start);
        while let Some(extent) = self.extents.get_mut(position).filter(|extent| extent.base < numbers.end) {
            let before = extent.live_bytes();
            removed.count += extent.remove(&numbers);
            removed.extent_bytes += before - extent.live_bytes();
            if extent.count() == 0 {
                self.extents.remove(position);
            } else {
                position += 1;
            }
        }
        self.requeues.remove(numbers);
        self.summary.count -= removed.count;
        self.summary.body_bytes -= body_bytes;
        self.summary.may_fall_due &= self.summary.count > 0;
        removed
    }

    pub fn holds(&self, number: u64) -> bool {
        let extent = self.extents.get(self.extent_at(number));
        self.tail.get(number).is_some() || extent.is_some_and(|extent| extent.next_live(number) == Some(number))
    }

    /// Shows `visit` the first message from number `from` on. `visit` returns the number to go on from, or `None`
    /// to stop.
    pub fn scan(
        &self,
        mut from: u64,
        open: impl Fn(u64) -> Result<DataFile>,
        mut visit: impl FnMut(Stored) -> Option<u64>,
    ) -> Result<()> {
        let mut visit = |LaneEntry { number, due_at, message }| {
            let requeues = self.requeues.get(number).unwrap_or(0);
            let body_bytes = Message::parts(&message).body.len() as u32;
            visit(Stored { seq: Seq::new(self.summary.lane, number), due_at, requeues, body_bytes, message })
        };
        for extent in self.extents.range(self.extent_at(from)..) {
            if extent.next_live(from).is_some() {
                let Some(next) = extent.scan(&open(extent.file)?, from, &mut visit)? else { return Ok(()) };
                from = next;
            }
        }
        while let Some(entry) = self.tail.items_from(from).next()
            && let Some(next) = visit(entry.to_owned())
        {
            from = next;
        }
        Ok(())
    }

    pub fn search(&mut self, search: &mut IndexSearch, open: impl Fn(u64) -> Result<DataFile>) -> Result<()> {
        let lane = self.summary.lane;
        let (index, value) = (search.index, search.from.value);
        // Each filter is a miss in the processor's cache. In a loop this short, several are on their way at once.
        for extent in self.extents.iter_mut().filter(|extent| !extent.rules_out(index, value)) {
            extent.search(search, lane, &open)?;
        }
        self.tail.search(search, lane);
        Ok(())
    }

    /// The first extent that could hold `number` or anything after it.
    fn extent_at(&self, number: u64) -> usize {
        self.extents.partition_point(|extent| extent.base <= number).saturating_sub(1)
    }
}
