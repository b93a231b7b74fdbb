//! Writing a segment.

use super::block::Reference;
use super::entry::EntryRef;
use super::extent::{BlockInfo, Directory, Extent, Sums};
use crate::folder::{self, DataFile, Folder, Name};
use crate::index::{IndexKind, IndexRun, RunEntry};
use crate::spool::{Spool, Spooled};
use crate::{Message, Result};
use crc32fast::Hasher;
use foldhash::HashMap;
use roaring::RoaringBitmap;
use std::collections::hash_map::Entry;

const WRITE_BUFFER_BYTES: usize = 256 << 10;
/// Bounds the memory of a writer. A message that it does not remember is written again for each lane.
const SHARED_MAX: usize = 50_000;

/// Tells apart the messages that several lanes may bring to one file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    Memory { address: usize },
    Segment { file: u64, offset: u64 },
}

/// A message that is in the file, and that further lanes may bring.
struct Shared {
    reference: Reference,
    /// Finding these takes a pass over its headers.
    key_values: Box<[u64]>,
}

pub(crate) struct SegmentWriter {
    file: DataFile,
    number: u64,
    block_bytes: usize,
    flushed_bytes: u64,
    buffer: Vec<u8>,
    shared: HashMap<Origin, Shared>,
}

impl SegmentWriter {
    pub fn create(folder: &Folder, name: Name, number: u64, block_bytes: usize) -> Result<Self> {
        let (file, shared) = (folder.create(name)?, HashMap::default());
        Ok(Self { file, number, block_bytes, flushed_bytes: 0, buffer: name.header(), shared })
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    /// Writes `items`, which are in order. That makes one extent, unless their numbers span more than 32 bits. Of
    /// the messages with one origin, the file gets the bytes once.
    pub fn append<'a>(&mut self, items: impl Iterator<Item = (EntryRef<'a>, Option<Origin>)>) -> Result<Vec<Extent>> {
        let mut items = items.peekable();
        let mut extents = Vec::with_capacity(1);
        while let Some(&(EntryRef { number: base, .. }, _)) = items.peek() {
            let fits = |(item, _): &(EntryRef, _)| item.number - base <= u32::MAX.into();
            let (offset, mut directory, mut live) = (self.offset(), Directory::new(), RoaringBitmap::new());
            let (mut entries, mut sums, mut referenced_bytes) =
                (IndexKind::ALL.map(|_| Vec::new()), Sums::default(), 0);
            while let Some(&(EntryRef { number: first, .. }, _)) = items.peek().filter(|item| fits(item)) {
                let (start, bytes_max) = (self.offset(), 2 * WRITE_BUFFER_BYTES);
                let mut block = Spool::new(&self.file, &mut self.buffer, self.flushed_bytes, bytes_max, Hasher::new());
                // What a block refers to counts toward its size, so that none stands for more than a reader expects.
                let full_at = start + referenced_bytes + self.block_bytes as u64;
                while block.end() + referenced_bytes < full_at
                    && let Some((item, origin)) = items.next_if(fits)
                {
                    let shared = match origin {
                        None => {
                            block.encode(&item);
                            None
                        }
                        Some(origin) => put_shared(&mut block, item, origin, &mut self.shared, &mut referenced_bytes),
                    };
                    let (distance, footprint) = ((item.number - base) as u32, item.message.footprint() as u32);
                    live.insert(distance);
                    let parts = item.message.parts();
                    sums.body_bytes += parts.body.len() as u64;
                    sums.last_at = sums.last_at.max(parts.received_at);
                    for (index, entries) in IndexKind::ALL.into_iter().zip(&mut entries) {
                        let mut add = |value| entries.push(RunEntry { value, distance, footprint });
                        match shared.filter(|_| index == IndexKind::Key) {
                            Some(shared) => shared.key_values.iter().copied().for_each(&mut add),
                            None => index.for_each_value(item.due_at, item.message, add),
                        }
                    }
                }
                let Spooled { offset, checksum } = block.finish()?;
                self.flushed_bytes = offset;
                self.buffer.extend_from_slice(&checksum.to_le_bytes());
                directory.push(BlockInfo { first_number: first, length: self.offset() - start });
                if self.buffer.len() >= WRITE_BUFFER_BYTES {
                    self.flush()?;
                }
            }
            let (directory_offset, start) = (self.offset(), self.buffer.len());
            folder::encode(&directory, &mut self.buffer);
            folder::seal(&mut self.buffer, start);
            let runs_offset = self.offset();
            let runs = IndexKind::ALL.map(|index| {
                IndexRun::write(index, std::mem::take(&mut entries[index as usize]), self.offset(), &mut self.buffer)
                    .map(Box::new)
            });
            live.optimize();
            let written = live.len();
            extents.push(Extent {
                file: self.number,
                offset,
                directory_offset,
                runs_offset,
                end_offset: self.offset(),
                runs,
                base,
                written,
                live: live.into(),
                damaged: false,
                sums: Some(sums),
                referenced_bytes,
                outsized_bytes: 0,
            });
        }
        Ok(extents)
    }

    /// Returns the file, not yet synced, and its length.
    pub fn finish(mut self) -> Result<(DataFile, u64)> {
        self.flush()?;
        Ok((self.file, self.flushed_bytes))
    }

    fn offset(&self) -> u64 {
        self.flushed_bytes + self.buffer.len() as u64
    }

    fn flush(&mut self) -> Result<()> {
        self.file.write_at(&self.buffer, self.flushed_bytes)?;
        self.flushed_bytes = self.offset();
        self.buffer.clear();
        Ok(())
    }
}

/// Writes a reference if the file has the message. Returns what is remembered of it.
fn put_shared<'a>(
    block: &mut Spool,
    item: EntryRef,
    origin: Origin,
    known: &'a mut HashMap<Origin, Shared>,
    referenced_bytes: &mut u64,
) -> Option<&'a Shared> {
    let has_room = known.len() < SHARED_MAX;
    match known.entry(origin) {
        Entry::Occupied(entry) => {
            let (shared, no_bytes): (&Shared, &[u8]) = (entry.into_mut(), &[]);
            block.encode(&(item.number, item.due_at, no_bytes, shared.reference));
            *referenced_bytes += shared.reference.length;
            Some(shared)
        }
        Entry::Vacant(entry) => {
            block.encode(&item);
            has_room.then(|| &*entry.insert(Shared::ending_at(block.end(), item.message)))
        }
    }
}

impl Shared {
    fn ending_at(end: u64, message: &Message) -> Self {
        let (length, checksum) = (message.as_ref().len() as u64, crc32fast::hash(message.as_ref()));
        let mut key_values = Vec::new();
        IndexKind::Key.for_each_value(0, message, |value| key_values.push(value));
        Self { reference: Reference { offset: end - length, length, checksum }, key_values: key_values.into() }
    }
}
