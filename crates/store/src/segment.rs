//! Segment files: immutable runs of messages, each run from one lane.

use crate::folder::{self, File, Folder, Name};
use crate::{Message, Result};
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use std::ops::Range;

const WRITE_BUFFER_BYTES: usize = 256 << 10;

/// A message in a lane.
#[derive(Debug, Clone)]
pub(crate) struct Item {
    pub number: u64,
    pub expires_at: u64,
    pub message: Message,
}

/// A run of one lane's messages in a segment file: checksummed blocks, then an index of the blocks.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub file: u64,
    offset: u64,
    index_offset: u64,
    end_offset: u64,
    /// The number of the first message written.
    pub base: u64,
    written: u64,
    /// The messages not yet removed, as distances from `base`.
    live: RoaringBitmap,
    /// Reading it failed, so compaction leaves it where it is.
    #[serde(skip)]
    pub damaged: bool,
}

/// For each block, the number of its first message and its length.
type Index = Vec<(u64, u64)>;

impl Extent {
    pub fn count(&self) -> u64 {
        self.live.len()
    }

    /// An estimate, which takes all its messages to be the same size.
    pub fn live_bytes(&self) -> u64 {
        (self.end_offset - self.offset) * self.count() / self.written
    }

    /// Returns how many were still there.
    pub fn remove(&mut self, numbers: &Range<u64>) -> u64 {
        let Some(last) = numbers.end.checked_sub(self.base + 1) else { return 0 };
        self.distance(numbers.start)
            .map_or(0, |first| self.live.remove_range(first..=last.try_into().unwrap_or(u32::MAX)))
    }

    /// The first live message at or after `number`.
    pub fn next_live(&self, number: u64) -> Option<u64> {
        self.live.range(self.distance(number)?..).next().map(|distance| self.base + u64::from(distance))
    }

    fn distance(&self, number: u64) -> Option<u32> {
        number.saturating_sub(self.base).try_into().ok()
    }

    /// Shows `visit` the first live message from `from` on. It answers with the number to go on from, if any, and
    /// its last answer is returned. Blocks that hold nothing wanted are not read.
    pub fn scan(&self, file: &File, mut from: u64, visit: &mut impl FnMut(Item) -> Option<u64>) -> Result<Option<u64>> {
        let index = file.read_sealed(self.index_offset, self.end_offset - self.index_offset)?;
        let index: Index = postcard::from_bytes(&index).map_err(|cause| file.damaged(self.index_offset, cause))?;
        let mut next_offset = self.offset;
        for (position, &(_, length)) in index.iter().enumerate() {
            let offset = next_offset;
            next_offset += length;
            let Some(wanted) = self.next_live(from) else { break };
            if index.get(position + 1).is_some_and(|&(next_first, _)| next_first <= wanted) {
                continue;
            }
            let block = file.read_sealed(offset, length)?;
            let mut rest = block.as_slice();
            while !rest.is_empty() {
                let (number, expires_at, bytes): (u64, u64, &[u8]);
                ((number, expires_at, bytes), rest) =
                    postcard::take_from_bytes(rest).map_err(|cause| file.damaged(offset, cause))?;
                if number < from || !self.distance(number).is_some_and(|distance| self.live.contains(distance)) {
                    continue;
                }
                let message = Message::from_bytes(bytes).ok_or_else(|| file.damaged(offset, "malformed message"))?;
                let Some(next) = visit(Item { number, expires_at, message }) else { return Ok(None) };
                from = next;
            }
        }
        Ok(Some(from))
    }
}

pub(crate) struct SegmentWriter {
    file: File,
    number: u64,
    block_bytes: usize,
    flushed_bytes: u64,
    buffer: Vec<u8>,
}

impl SegmentWriter {
    pub fn create(folder: &Folder, name: Name, number: u64, block_bytes: usize) -> Result<Self> {
        Ok(Self { file: folder.create(name)?, number, block_bytes, flushed_bytes: 0, buffer: name.header() })
    }

    /// Writes `items`, which are in order. That makes one extent, unless their numbers span more than 32 bits.
    pub fn append<'a>(&mut self, items: impl Iterator<Item = (u64, u64, &'a Message)>) -> Result<Vec<Extent>> {
        let mut items = items.peekable();
        let mut extents = Vec::new();
        while let Some(&(base, ..)) = items.peek() {
            let fits = |item: &(u64, u64, &Message)| item.0 - base <= u32::MAX.into();
            let (offset, mut index, mut live) = (self.offset(), Index::new(), RoaringBitmap::new());
            while let Some(&(first, ..)) = items.peek().filter(|item| fits(item)) {
                let start = self.buffer.len();
                while self.buffer.len() - start < self.block_bytes
                    && let Some(item) = items.next_if(fits)
                {
                    folder::encode(&item, &mut self.buffer);
                    live.try_push((item.0 - base) as u32).expect("a lane is in order");
                }
                index.push((first, self.seal(start)?));
            }
            let (index_offset, start) = (self.offset(), self.buffer.len());
            folder::encode(&index, &mut self.buffer);
            let end_offset = index_offset + self.seal(start)?;
            live.optimize();
            let written = live.len();
            extents.push(Extent {
                file: self.number,
                offset,
                index_offset,
                end_offset,
                base,
                written,
                live,
                damaged: false,
            });
        }
        Ok(extents)
    }

    /// Returns the file, not yet synced, and its length.
    pub fn finish(mut self) -> Result<(File, u64)> {
        self.flush()?;
        Ok((self.file, self.flushed_bytes))
    }

    fn offset(&self) -> u64 {
        self.flushed_bytes + self.buffer.len() as u64
    }

    /// Ends the block that began at `start` in the buffer, and returns its length.
    fn seal(&mut self, start: usize) -> Result<u64> {
        folder::seal(&mut self.buffer, start);
        let length = self.buffer.len() - start;
        if self.buffer.len() >= WRITE_BUFFER_BYTES {
            self.flush()?;
        }
        Ok(length as u64)
    }

    fn flush(&mut self) -> Result<()> {
        self.file.write_at(&self.buffer, self.flushed_bytes)?;
        self.flushed_bytes = self.offset();
        self.buffer.clear();
        Ok(())
    }
}
