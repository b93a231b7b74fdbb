//! One index of one extent: sorted entries in checksummed blocks, the first entry of each block, and for keys a filter.

use super::{IndexKind, IndexSearch};
use crate::folder::{self, CHECKSUM_BYTES, DataFile};
use crate::{Mark, Result};
use sbbf_rs_safe::Filter;
use serde::{Deserialize, Serialize};
use std::ops::Range;

const ENTRY_BYTES: usize = 16;
const BLOCK_ENTRIES: usize = 256;
const BLOCK_BYTES: u64 = (BLOCK_ENTRIES * ENTRY_BYTES + CHECKSUM_BYTES) as u64;
/// With this many, about one look-up in 750 reads a block for nothing.
const FILTER_BITS_PER_ENTRY: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RunEntry {
    pub value: u64,
    /// The message's number, less the extent's first.
    pub distance: u32,
    pub footprint: u32,
}

impl RunEntry {
    fn encode(self) -> [u8; ENTRY_BYTES] {
        (u128::from(self.value) | u128::from(self.distance) << 64 | u128::from(self.footprint) << 96).to_le_bytes()
    }

    fn decode(bytes: &[u8; ENTRY_BYTES]) -> Self {
        let bits = u128::from_le_bytes(*bytes);
        Self { value: bits as u64, distance: (bits >> 64) as u32, footprint: (bits >> 96) as u32 }
    }

    fn mark(self, base: u64) -> Mark {
        Mark { value: self.value, number: base + u64::from(self.distance) }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct IndexRun {
    offset: u64,
    entries: u64,
    lowest: u64,
    filter_bytes: u64,
    /// The last search found no live entry in this range.
    #[serde(skip)]
    vacant: Option<Range<Mark>>,
    #[serde(skip)]
    cache: Option<Box<RunCache>>,
}

/// What is kept in memory of a run that is searched by key all the time.
#[derive(Debug)]
struct RunCache {
    /// The first entry of each block.
    fences: Vec<u8>,
    filter: Filter,
}

impl IndexRun {
    /// Appends the run to `buffer`, whose end will lie at `offset` in the file. `None` if there are no entries.
    pub fn write(index: IndexKind, mut entries: Vec<RunEntry>, offset: u64, buffer: &mut Vec<u8>) -> Option<Self> {
        entries.sort_unstable();
        let lowest = entries.first()?.value;
        let mut append = |bytes: &mut dyn Iterator<Item = &RunEntry>| {
            let start = buffer.len();
            bytes.for_each(|entry| buffer.extend_from_slice(&entry.encode()));
            folder::seal(buffer, start);
        };
        entries.chunks(BLOCK_ENTRIES).for_each(|block| append(&mut block.iter()));
        append(&mut entries.iter().step_by(BLOCK_ENTRIES));

        let start = buffer.len();
        if index == IndexKind::Key {
            let mut filter = Filter::new(FILTER_BITS_PER_ENTRY, entries.len());
            entries.iter().for_each(|entry| _ = filter.insert_hash(entry.value));
            buffer.extend_from_slice(filter.as_bytes());
            folder::seal(buffer, start);
        }
        let (entries, filter_bytes) = (entries.len() as u64, (buffer.len() - start) as u64);
        Some(Self { offset, entries, lowest, filter_bytes, vacant: None, cache: None })
    }

    /// The same run, for an extent in which other messages are live.
    pub fn share(&self) -> Self {
        Self { vacant: None, cache: None, ..*self }
    }

    /// Whether the run ends at or before the offset `end`.
    pub fn lies_before(&self, end: u64) -> bool {
        self.offset.max(self.entries).max(self.filter_bytes) <= end
            && self.fences_offset() + self.fences_bytes() + self.filter_bytes <= end
    }

    /// The length of a run with this many entries.
    pub fn bytes_for(index: IndexKind, entries: usize) -> u64 {
        let mut buffer = Vec::new();
        Self::write(index, vec![RunEntry { value: 0, distance: 0, footprint: 0 }; entries], 0, &mut buffer);
        buffer.len() as u64
    }

    /// The offset and the length of each piece that has a checksum.
    pub fn sealed_pieces(&self) -> impl Iterator<Item = (u64, u64)> {
        let (fences, fences_bytes) = (self.fences_offset(), self.fences_bytes());
        let blocks = (self.offset..fences).step_by(BLOCK_BYTES as usize);
        let filter = (self.filter_bytes > 0).then_some((fences + fences_bytes, self.filter_bytes));
        blocks.map(move |at| (at, BLOCK_BYTES.min(fences - at))).chain([(fences, fences_bytes)]).chain(filter)
    }

    pub fn cached_bytes(&self) -> u64 {
        self.cache.as_ref().map_or(0, |_| self.cache_bytes())
    }

    /// Whether a filter in memory says that no entry has this value.
    #[inline]
    pub fn rules_out(&self, value: u64) -> bool {
        self.cache.as_ref().is_some_and(|cache| !cache.filter.contains_hash(value))
    }

    /// Offers the live entries of the extent that starts at number `base`. The file is opened only if it is needed.
    pub fn search(
        &mut self,
        search: &mut IndexSearch,
        lane: u16,
        base: u64,
        is_live: impl Fn(u32) -> bool,
        open: impl Fn() -> Result<DataFile>,
    ) -> Result<()> {
        let from = search.from;
        if self.cache.is_none()
            && let Some(budget) = search.filter_budget.as_deref_mut().filter(|budget| **budget >= self.cache_bytes())
        {
            self.cache = Some(self.load_cache(&open()?)?.into());
            *budget -= self.cache_bytes();
        }
        if self.rules_out(from.value) {
            return Ok(());
        }
        let resume = match &self.vacant {
            Some(vacant) if vacant.start <= from => vacant.end,
            _ => Mark { value: self.lowest, number: 0 },
        };
        if !search.reaches(resume.max(from)) {
            return Ok(());
        }

        let (file, first) = (open()?, resume.max(from));
        let read_fences = self.cache.is_none().then(|| self.read_fences(&file)).transpose()?;
        let fences = self.cache.as_ref().map_or(read_fences.as_deref().unwrap_or_default(), |cache| &cache.fences);
        let is_before = |bytes: &[u8; ENTRY_BYTES]| RunEntry::decode(bytes).mark(base) < first;
        let mut vacant = from..Mark::END;
        'blocks: for block in fences.as_chunks().0.partition_point(is_before).saturating_sub(1) as u64..self.blocks() {
            let offset = self.offset + block * BLOCK_BYTES;
            let bytes = file.read_sealed(offset, BLOCK_BYTES.min(self.fences_offset() - offset))?;
            let entries = bytes.as_chunks().0;
            for entry in entries[entries.partition_point(is_before)..].iter().map(RunEntry::decode) {
                let mark = entry.mark(base);
                // A removed message must not set the next due time. But any entry of another key ends a search by key.
                if !is_live(entry.distance) && (search.index == IndexKind::Due || entry.value == from.value) {
                    continue;
                }
                if !search.offer(mark, lane, entry.footprint) {
                    vacant.end = mark;
                    break 'blocks;
                }
                vacant.start = mark.successor();
            }
        }
        self.vacant = Some(vacant);
        Ok(())
    }

    fn blocks(&self) -> u64 {
        self.entries.div_ceil(BLOCK_ENTRIES as u64)
    }

    fn fences_offset(&self) -> u64 {
        self.offset + self.entries * ENTRY_BYTES as u64 + self.blocks() * CHECKSUM_BYTES as u64
    }

    fn fences_bytes(&self) -> u64 {
        self.blocks() * ENTRY_BYTES as u64 + CHECKSUM_BYTES as u64
    }

    fn cache_bytes(&self) -> u64 {
        size_of::<RunCache>() as u64 + self.fences_bytes() + self.filter_bytes
    }

    fn read_fences(&self, file: &DataFile) -> Result<Vec<u8>> {
        file.read_sealed(self.fences_offset(), self.fences_bytes())
    }

    fn load_cache(&self, file: &DataFile) -> Result<RunCache> {
        let offset = self.fences_offset() + self.fences_bytes();
        let filter = Filter::from_bytes(&file.read_sealed(offset, self.filter_bytes)?);
        Ok(RunCache {
            fences: self.read_fences(file)?,
            filter: filter.ok_or_else(|| file.damaged(offset, "malformed filter"))?,
        })
    }
}
