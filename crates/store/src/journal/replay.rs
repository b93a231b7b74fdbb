//! Reading the journal back, and telling a torn tail from damage.

use super::frame::{ALIGNMENT, Entry, HEAD_BYTES, Head, JournalFile};
use super::{Change, Journal, Location, Position};
use crate::folder::{File, Folder};
use crate::sense::Sense;
use crate::{Batch, Result, Tuning, unless_full};
use std::collections::BTreeSet;
use std::ops::Range;

const READ_AHEAD_BYTES: u64 = 256 << 10;

pub(crate) enum Replayed<'a> {
    /// With the position after its frame.
    Batch(Batch, Position),
    Change(Change<'a>, Location),
}

impl Journal {
    /// Hands `apply` every entry from `start` on, and returns a journal that continues after the last.
    pub(crate) fn replay(
        folder: Folder,
        generations: BTreeSet<u64>,
        start: Position,
        tuning: Tuning,
        random: fastrand::Rng,
        mut apply: impl FnMut(Replayed) -> Sense,
    ) -> Result<Self> {
        let mut end = start;
        let mut reader = Reader::open(&folder, end.generation)?;
        // The last page of a frame may lack its padding, but no more than that.
        if reader.journal.size + ALIGNMENT <= start.offset {
            return Err(reader.journal.file.damaged(reader.journal.size, "the file ends before the checkpoint"));
        }
        let mut last_frame = None;
        while let Some((head, range)) = reader.frame(end.offset)? {
            last_frame = Some(end);
            let next = end.after(head, &reader.journal);
            let Some(entries) = reader.entries(head, range, end) else {
                return Err(reader.journal.file.damaged(end.offset, "the frame does not continue the journal"));
            };
            entries
                .into_iter()
                .try_for_each(&mut apply)
                .map_err(|cause| reader.journal.file.damaged(end.offset, cause))?;
            if next.generation != end.generation {
                reader = Reader::open(&folder, next.generation)?;
            }
            end = next;
        }
        let has_unfinished_frame = reader.check_end(&folder, &generations, end)?;
        let doubtful = last_frame.map(|at| Doubtful::read(&folder, at)).transpose()?;
        let mut journal = Self {
            folder,
            tuning,
            random,
            generations,
            current: reader.journal,
            end,
            has_unfinished_frame,
            doubtful,
            buffer: Vec::new(),
        };
        // Only a file system that never overwrites needs room for this, and a full disk must start.
        unless_full(journal.settle_doubt())?;
        Ok(journal)
    }

    /// No further frame may be written until this has succeeded.
    pub(super) fn settle_doubt(&mut self) -> Result<()> {
        let Some(Doubtful { file, offset, bytes }) = &self.doubtful else { return Ok(()) };
        file.write_at(bytes, *offset)?;
        file.sync()?;
        self.doubtful = None;
        Ok(())
    }

    /// Whether the first file of a data folder is as [`Journal::create`] left it.
    pub(crate) fn is_untouched(folder: &Folder) -> Result<bool> {
        Ok(JournalFile::open(folder, Position::START.generation)?.size == ALIGNMENT)
    }
}

pub(super) struct Reader {
    pub journal: JournalFile,
    window: Vec<u8>,
    window_offset: u64,
}

impl Reader {
    fn open(folder: &Folder, generation: u64) -> Result<Self> {
        JournalFile::open(folder, generation).map(Self::of)
    }

    pub fn of(journal: JournalFile) -> Self {
        Self { journal, window: Vec::new(), window_offset: 0 }
    }

    /// Where these bytes are in the window, or `None` if the file ends before they do.
    fn load(&mut self, offset: u64, length: u64) -> Result<Option<Range<usize>>> {
        let left = self.journal.size.saturating_sub(offset);
        if length > left {
            return Ok(None);
        }
        if offset < self.window_offset || offset + length > self.window_offset + self.window.len() as u64 {
            self.window.resize(length.max(READ_AHEAD_BYTES).min(left) as usize, 0);
            self.journal.file.read_at(&mut self.window, offset).inspect_err(|_| self.window.clear())?;
            self.window_offset = offset;
        }
        let start = (offset - self.window_offset) as usize;
        Ok(Some(start..start + length as usize))
    }

    pub fn head(&mut self, offset: u64) -> Result<Option<Head>> {
        Ok(self.load(offset, HEAD_BYTES as u64)?.and_then(|range| Head::decode(&self.window[range], &self.journal)))
    }

    /// With where its payload is in the window.
    pub fn frame(&mut self, offset: u64) -> Result<Option<(Head, Range<usize>)>> {
        let Some(head) = self.head(offset)? else { return Ok(None) };
        let payload = self.load(offset + HEAD_BYTES as u64, head.payload_bytes)?;
        let sound =
            |payload: &Range<usize>| self.journal.checksum(&self.window[payload.clone()]) == head.payload_checksum;
        Ok(payload.filter(sound).map(|payload| (head, payload)))
    }

    /// Those of the frame that was just read. `None` unless it is one that can stand at `at`.
    pub fn entries(&self, head: Head, payload: Range<usize>, at: Position) -> Option<Vec<Replayed<'_>>> {
        let (next, mut payload, mut entries) = (at.after(head, &self.journal), &self.window[payload], Vec::new());
        while let Ok((entry, rest)) = postcard::take_from_bytes(payload) {
            entries.push(match entry {
                Entry::Batch { id, records } => {
                    Replayed::Batch(Batch { id, records: records.into_owned(), ..Batch::default() }, next)
                }
                Entry::Replicated(change) => {
                    let entry_end = HEAD_BYTES + head.payload_bytes as usize - rest.len();
                    Replayed::Change(change, Location::of(change, at, entry_end))
                }
            });
            payload = rest;
        }
        (payload.is_empty() && entries.len() as u64 == head.entries && head.first_index == at.index).then_some(entries)
    }

    /// Only one frame is ever unsynced. So if a later frame was even begun, the one at `end` was once whole.
    /// Returns whether a torn frame is there.
    fn check_end(&mut self, folder: &Folder, generations: &BTreeSet<u64>, end: Position) -> Result<bool> {
        let is_later = |head: Option<Head>| head.is_some_and(|head| head.first_index > end.index);
        let torn = self.head(end.offset)?.is_some();
        let mut followed = false;
        for offset in (end.offset + ALIGNMENT..self.journal.size).step_by(ALIGNMENT as usize) {
            followed |= is_later(self.head(offset)?);
        }
        for &generation in generations.range(end.generation + 1..) {
            followed |= is_later(Self::open(folder, generation)?.head(ALIGNMENT)?);
        }
        if followed {
            return Err(self
                .journal
                .file
                .damaged(end.offset, "a frame fails its checksum, and later frames follow it"));
        }
        if torn {
            let path = self.journal.file.path.display();
            tracing::warn!("{path}: cut off a torn write at offset {}, left by a crash before its sync", end.offset);
        }
        Ok(torn)
    }
}

/// The last frame that a start finds, to be written again. The last process may have ended because its sync failed.
/// Linux then keeps the pages, marked as clean, so the frame reads well and a further sync does nothing for it.
pub(super) struct Doubtful {
    file: File,
    offset: u64,
    bytes: Vec<u8>,
}

impl Doubtful {
    fn read(folder: &Folder, at: Position) -> Result<Self> {
        let mut reader = Reader::open(folder, at.generation)?;
        // Those pages may have been evicted since they were replayed.
        let Some((head, payload)) = reader.frame(at.offset)? else {
            return Err(reader.journal.file.damaged(at.offset, "the last frame changed while it was read"));
        };
        let bytes = [&head.encode(&reader.journal), &reader.window[payload]].concat();
        Ok(Self { file: reader.journal.file, offset: at.offset, bytes })
    }
}
