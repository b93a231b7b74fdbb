//! One lane's stretch of a segment, and reading it.

use super::block::{Content, Item, Resolver};
use super::entry::LaneEntry;
use crate::folder::DataFile;
use crate::index::{IndexKind, IndexRun, IndexSearch};
use crate::live_set::LiveSet;
use crate::validate::{Validity, require};
use crate::{Message, Result};
use serde::{Deserialize, Serialize};
use std::iter;
use std::ops::{Range, RangeInclusive};

/// A run of one lane's messages in a segment file: checksummed blocks, a directory of them, and its indexes.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub file: u64,
    pub offset: u64,
    pub directory_offset: u64,
    pub(super) runs_offset: u64,
    pub(super) end_offset: u64,
    pub runs: [Option<Box<IndexRun>>; IndexKind::ALL.len()],
    /// The number of the first message written.
    pub base: u64,
    pub(super) written: u64,
    pub(super) live: LiveSet,
    /// Reading the extent failed, so compaction leaves it where it is.
    #[serde(skip)]
    pub damaged: bool,
    /// Known until a message is removed. A checkpoint has these in a section.
    #[serde(skip)]
    pub sums: Option<Sums>,
    /// The length of the messages that it only refers to. A checkpoint has these in a section.
    #[serde(skip)]
    pub referenced_bytes: u64,
    /// How far [`Self::live_bytes`] is too high, because messages above the mean size have gone. It is not stored, so
    /// it counts only the removals since the checkpoint was read.
    #[serde(skip)]
    pub outsized_bytes: u64,
}

/// What an extent's messages add up to, so that they can be let go without being read.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Sums {
    pub body_bytes: u64,
    /// The latest time among them.
    pub last_at: u64,
}

/// The blocks of an extent, in order.
pub(crate) type Directory = Vec<BlockInfo>;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct BlockInfo {
    pub first_number: u64,
    /// Includes the block's checksum.
    pub length: u64,
}

impl Extent {
    /// Validates an extent that was read from a checkpoint. Its messages must be among `numbers`, whose start is then
    /// moved past them.
    pub fn check(&self, numbers: &mut Range<u64>, file_bytes: u64) -> Validity {
        let last = self.base.saturating_add(self.live.last().ok_or("an extent is empty")?.into());
        require(numbers.contains(&self.base) && numbers.contains(&last), "an extent is out of order")?;
        numbers.start = last + 1;
        let is_placed = [self.offset, self.directory_offset, self.runs_offset, self.end_offset, file_bytes].is_sorted()
            && self.runs.iter().flatten().all(|run| run.lies_before(self.end_offset));
        require(is_placed, "an extent does not fit its segment")?;
        require((self.count()..=self.directory_offset - self.offset).contains(&self.written), "an extent is miscounted")
    }

    pub fn count(&self) -> u64 {
        self.live.len()
    }

    /// Estimates the live part of the extent, taking all its messages to be the same size. What it refers to
    /// counts as its own.
    pub fn live_bytes(&self) -> u64 {
        self.live_share_up_to(self.end_offset)
    }

    /// As [`Self::live_bytes`], less the large messages that are known to have gone. It errs on the low side, so that
    /// many small messages cannot keep the space of a few large ones.
    pub fn needed_bytes(&self) -> u64 {
        self.live_bytes().saturating_sub(self.outsized_bytes)
    }

    /// As [`Self::live_bytes`], without the indexes, which in a small extent can outweigh the messages.
    pub fn live_block_bytes(&self) -> u64 {
        self.live_share_up_to(self.directory_offset)
    }

    /// As [`Self::live_bytes`], without what it refers to.
    pub fn own_live_bytes(&self) -> u64 {
        (self.end_offset - self.offset) * self.count() / self.written
    }

    fn live_share_up_to(&self, end: u64) -> u64 {
        (end - self.offset + self.referenced_bytes).saturating_mul(self.count()) / self.written
    }

    /// Returns how many of `numbers` were still live.
    pub fn remove(&mut self, numbers: &Range<u64>) -> u64 {
        let count = self.distances(numbers).map_or(0, |distances| self.live.remove(distances));
        self.sums.take_if(|_| count > 0);
        count
    }

    /// The same stretch of the same file, with nothing live.
    pub fn vacant_twin(&self) -> Self {
        let runs = self.runs.each_ref().map(|run| run.as_ref().map(|run| run.share().into()));
        Self { runs, live: LiveSet::Run(0..0), sums: None, outsized_bytes: 0, ..*self }
    }

    /// Makes live those of `numbers` that are live in its `twin`, and returns how many that was.
    pub fn revive(&mut self, twin: &Self, numbers: &Range<u64>) -> u64 {
        let count = self.distances(numbers).map_or(0, |distances| self.live.add_from(&twin.live, distances));
        self.sums = twin.sums.filter(|_| self.count() == self.written);
        count
    }

    /// The live messages before `end`, last first.
    pub fn live_before(&self, end: u64) -> impl Iterator<Item = u64> {
        let distances = self.distances(&(0..end)).into_iter().flat_map(|all| self.live.iter_down_from(*all.end()));
        distances.map(|distance| self.base + u64::from(distance))
    }

    fn distances(&self, numbers: &Range<u64>) -> Option<RangeInclusive<u32>> {
        let last = numbers.end.checked_sub(self.base + 1)?;
        Some(self.distance(numbers.start)?..=last.try_into().unwrap_or(u32::MAX))
    }

    /// The first live message at or after `number`.
    pub fn next_live(&self, number: u64) -> Option<u64> {
        self.live_from(number).next()
    }

    fn live_from(&self, number: u64) -> impl Iterator<Item = u64> {
        let mut distances = self.distance(number).map(|first| self.live.iter_from(first));
        iter::from_fn(move || Some(self.base + u64::from(distances.as_mut()?.next()?)))
    }

    fn distance(&self, number: u64) -> Option<u32> {
        number.saturating_sub(self.base).try_into().ok()
    }

    pub fn directory(&self, file: &DataFile) -> Result<Directory> {
        let bytes = file.read_sealed(self.directory_offset, self.runs_offset - self.directory_offset)?;
        postcard::from_bytes(&bytes).map_err(|cause| file.damaged(self.directory_offset, cause))
    }

    /// Shows `visit` the first live message from `from` on. `visit` returns the number to go on from, or `None` to
    /// stop, and its last answer is the result. Blocks that hold nothing wanted are not read.
    pub fn scan(
        &self,
        file: &DataFile,
        from: u64,
        visit: &mut impl FnMut(LaneEntry) -> Option<u64>,
    ) -> Result<Option<u64>> {
        self.scan_with_offsets(file, from, |_| None, &mut |entry, _| visit(entry))
    }

    /// As [`Self::scan`], and also shows where in the file each message's bytes are. What is `known` by
    /// that offset is not read again.
    pub fn scan_with_offsets(
        &self,
        file: &DataFile,
        mut from: u64,
        known: impl Fn(u64) -> Option<Message>,
        visit: &mut impl FnMut(LaneEntry, u64) -> Option<u64>,
    ) -> Result<Option<u64>> {
        let (directory, mut resolver) = (self.directory(file)?, Resolver::new(file, self.directory_offset));
        let mut live = self.live_from(from);
        let (mut next_offset, mut wanted) = (self.offset, live.next());
        for (position, &BlockInfo { length, .. }) in directory.iter().enumerate() {
            let offset = next_offset;
            if length > self.directory_offset - offset {
                return Err(file.damaged(self.directory_offset, "a block does not fit its extent"));
            }
            next_offset += length;
            let Some(number) = wanted else { break };
            if directory.get(position + 1).is_some_and(|next| next.first_number <= number) {
                continue;
            }
            let block = file.read_sealed(offset, length)?;
            let mut rest = block.as_slice();
            while !rest.is_empty() {
                let Item { number, due_at, content } =
                    Item::take(&mut rest).map_err(|cause| file.damaged(offset, cause))?;
                if Some(number) != wanted {
                    continue;
                }
                let at = match content {
                    Content::Bytes(bytes) => offset + (block.len() - rest.len() - bytes.len()) as u64,
                    Content::Reference(reference) => reference.offset,
                };
                let message = known(at).map_or_else(|| resolver.message(content, offset), Ok)?;
                let Some(next) = visit(LaneEntry { number, due_at, message }, at) else { return Ok(None) };
                if next != number + 1 {
                    live = self.live_from(next);
                }
                (from, wanted) = (next, live.next());
            }
        }
        wanted.map_or(Ok(Some(from)), |number| {
            Err(file.damaged(self.offset, format_args!("message {number} is missing")))
        })
    }

    pub fn has_keys(&self) -> bool {
        self.runs[IndexKind::Key as usize].is_some()
    }

    #[inline]
    pub fn rules_out(&self, index: IndexKind, value: u64) -> bool {
        self.runs[index as usize].as_ref().is_none_or(|run| run.rules_out(value))
    }

    pub fn search(
        &mut self,
        search: &mut IndexSearch,
        lane: u16,
        open: impl Fn(u64) -> Result<DataFile>,
    ) -> Result<()> {
        let Some(run) = &mut self.runs[search.index as usize] else { return Ok(()) };
        run.search(search, lane, self.base, |distance| self.live.contains(distance), || open(self.file))
    }

    /// The offset and the length of each piece of its indexes that has a checksum.
    pub fn index_pieces(&self) -> impl Iterator<Item = (u64, u64)> {
        self.runs.iter().flatten().flat_map(|run| run.sealed_pieces())
    }

    /// About the memory that describes the extent, without [`Self::cached_bytes`].
    pub fn memory_bytes(&self) -> u64 {
        (size_of::<Self>() + self.runs.iter().flatten().count() * size_of::<IndexRun>() + self.live.heap_bytes()) as u64
    }

    pub fn cached_bytes(&self) -> u64 {
        self.runs.iter().flatten().map(|run| run.cached_bytes()).sum()
    }
}
