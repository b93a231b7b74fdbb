//! The messages of one priority in one queue: older ones in extents on disk, newer ones in a tail in memory.

mod prefix;
mod requeues;
mod tail;

pub(crate) use tail::{Removed, Tail};

use crate::folder::DataFile;
use crate::index::{IndexKind, IndexSearch};
use crate::segment::{EntryRef, Extent, LaneEntry};
use crate::validate::{Validity, countable, require};
use crate::{Message, Result, Seq, Stored};
use leveret_codec::BOOKKEEPING_BYTES;
use requeues::Requeues;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::mem;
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
    /// A checkpoint empties it.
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
        let (mut position, mut survivor) = (self.extent_at(numbers.start), None);
        while let Some(extent) = self.extents.get_mut(position).filter(|extent| extent.base < numbers.end) {
            let (before, count) = (extent.needed_bytes(), extent.remove(&numbers));
            removed.count += count;
            removed.extent_bytes += before - extent.needed_bytes();
            if extent.count() == 0 {
                self.extents.remove(position);
            } else {
                survivor = survivor.or((count > 0).then_some(position));
                position += 1;
            }
        }
        if let Some(extent) = survivor.map(|position| &mut self.extents[position]) {
            let unexplained_bytes = body_bytes.saturating_sub(removed.tail_bytes + removed.extent_bytes);
            let outsized_bytes = unexplained_bytes.min(extent.needed_bytes());
            extent.outsized_bytes += outsized_bytes;
            removed.extent_bytes += outsized_bytes;
        }
        self.requeues.remove(numbers);
        self.summary.count -= removed.count;
        self.summary.body_bytes -= body_bytes;
        self.summary.may_fall_due &= self.summary.count > 0;
        removed
    }

    /// Adds what `source` holds among `numbers`, whose bodies add up to `body_bytes`. Extents are shared, not copied. All
    /// that one lane gets in this way must come between two spills.
    pub fn share_from(&mut self, source: &Self, numbers: &Range<u64>, body_bytes: u64) -> Removed {
        let mut shared = Removed::default();
        for twin in source.extents_among(numbers) {
            let position = self.extents.binary_search_by_key(&twin.base, |it| it.base).unwrap_or_else(|position| {
                self.extents.insert(position, twin.vacant_twin());
                position
            });
            let extent = &mut self.extents[position];
            let before = extent.live_bytes();
            shared.count += extent.revive(twin, numbers);
            shared.extent_bytes += extent.live_bytes() - before;
        }
        for entry in source.tail.items_from(numbers.start).take_while(|entry| entry.number < numbers.end) {
            (shared.count, shared.tail_bytes) = (shared.count + 1, shared.tail_bytes + entry.message.footprint());
            self.tail.insert(entry);
        }
        self.requeues.copy_from(&source.requeues, numbers);
        self.summary.count += shared.count;
        self.summary.body_bytes += body_bytes;
        self.summary.may_fall_due |= source.summary.may_fall_due && shared.count > 0;
        shared
    }

    /// The extents that have a live message among `numbers`.
    pub fn extents_among(&self, numbers: &Range<u64>) -> impl Iterator<Item = &Extent> {
        let near = self.extents.range(self.extent_at(numbers.start)..).take_while(|extent| extent.base < numbers.end);
        near.filter(|extent| extent.next_live(numbers.start).is_some_and(|number| number < numbers.end))
    }

    /// About how much of the disk the lane takes, or will take.
    pub fn bytes(&self) -> u64 {
        self.tail.bytes + self.extents.iter().map(Extent::live_bytes).sum::<u64>()
    }

    /// False if no message has an id.
    pub fn may_have_keys(&self) -> bool {
        /// Larger properties are not searched, since each copy of a fan-out would repeat that.
        const SEARCHED_BYTES_MAX: usize = 2048;
        let may_have_key = |EntryRef { message, .. }| {
            let mut found = message.parts().properties.len() > SEARCHED_BYTES_MAX;
            if !found {
                IndexKind::Key.for_each_value(0, message, |_| found = true);
            }
            found
        };
        self.extents.iter().any(Extent::has_keys) || self.tail.items_from(0).any(may_have_key)
    }

    /// The numbers of the last messages before `end`, last first: about `bytes` of them, from the tail or one extent.
    pub fn last_before(&self, end: u64, bytes: u64) -> Vec<u64> {
        // An empty page would mean that there are none.
        let mut bytes = bytes.max(1);
        let fits = |entry: &EntryRef| {
            let left = bytes.saturating_sub(entry.message.footprint());
            mem::replace(&mut bytes, left) > 0
        };
        let from_tail = Vec::from_iter(self.tail.items_before(end).take_while(fits).map(|entry| entry.number));
        let mut earlier = self.extents.iter().take(self.extent_at(end) + 1).rev();
        match earlier.find(|extent| from_tail.is_empty() && extent.live_before(end).next().is_some()) {
            Some(extent) => {
                let mean_bytes = BOOKKEEPING_BYTES + extent.live_block_bytes() / extent.count();
                extent.live_before(end).take(bytes.div_ceil(mean_bytes) as usize).collect()
            }
            None => from_tail,
        }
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
