//! Reading the journal back, and telling a torn tail from damage.

use super::frame::{ALIGNMENT, FrameHead, HEAD_BYTES, JournalEntry, JournalFile, LogChange};
use super::location::Location;
use super::position::Position;
use crate::folder::{DataFile, Folder};
use crate::validate::Validity;
use crate::{Batch, Result};
use std::collections::BTreeSet;
use std::ops::Range;

const READ_AHEAD_BYTES: u64 = 256 << 10;

/// An entry that was read back.
pub(crate) enum Replayed<'a> {
    /// A single node's batch, and the position after its frame.
    Batch(Batch, Position),
    Change(LogChange<'a>, Location),
}

/// The journal's end, as a replay found it.
pub(super) struct JournalEnd {
    pub file: JournalFile,
    pub position: Position,
    /// A torn frame lies at `position`.
    pub is_torn: bool,
    pub last_frame: Option<LastFrame>,
}

/// Hands `apply` every entry from `start` on.
pub(super) fn replay(
    folder: &Folder,
    generations: &BTreeSet<u64>,
    start: Position,
    mut apply: impl FnMut(Replayed) -> Validity,
) -> Result<JournalEnd> {
    let mut end = start;
    let mut reader = FrameReader::open(folder, end.generation)?;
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
        entries.into_iter().try_for_each(&mut apply).map_err(|cause| reader.journal.file.damaged(end.offset, cause))?;
        if next.generation != end.generation {
            reader = FrameReader::open(folder, next.generation)?;
        }
        end = next;
    }
    let is_torn = reader.check_end(folder, generations, end)?;
    drop(reader.window);
    let last_frame = last_frame.map(|at| LastFrame::read(folder, at)).transpose()?;
    Ok(JournalEnd { file: reader.journal, position: end, is_torn, last_frame })
}

/// Reads the frames of one file through a window.
pub(super) struct FrameReader {
    pub journal: JournalFile,
    window: Vec<u8>,
    window_offset: u64,
}

impl FrameReader {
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

    pub fn head(&mut self, offset: u64) -> Result<Option<FrameHead>> {
        Ok(self
            .load(offset, HEAD_BYTES as u64)?
            .and_then(|range| FrameHead::decode(&self.window[range], &self.journal)))
    }

    /// The head of the sound frame at `offset`, if there is one, and where its payload is in the window.
    pub fn frame(&mut self, offset: u64) -> Result<Option<(FrameHead, Range<usize>)>> {
        let Some(head) = self.head(offset)? else { return Ok(None) };
        let payload = self.load(offset + HEAD_BYTES as u64, head.payload_bytes)?;
        let sound =
            |payload: &Range<usize>| self.journal.checksum(&self.window[payload.clone()]) == head.payload_checksum;
        Ok(payload.filter(sound).map(|payload| (head, payload)))
    }

    /// Decodes the frame that was just read. `None` if it is malformed, or its indexes do not go on from `at`.
    pub fn entries(&self, head: FrameHead, payload: Range<usize>, at: Position) -> Option<Vec<Replayed<'_>>> {
        let (next, mut payload, mut entries) = (at.after(head, &self.journal), &self.window[payload], Vec::new());
        while let Ok((entry, rest)) = postcard::take_from_bytes(payload) {
            entries.push(match entry {
                JournalEntry::Batch { id, records } => {
                    Replayed::Batch(Batch { id, records: records.into_owned(), ..Batch::default() }, next)
                }
                JournalEntry::Replicated(change) => {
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
        let is_later = |head: Option<FrameHead>| head.is_some_and(|head| head.first_index > end.index);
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
pub(super) struct LastFrame {
    file: DataFile,
    offset: u64,
    head: [u8; HEAD_BYTES],
    payload: Vec<u8>,
}

impl LastFrame {
    pub fn rewrite(&self) -> Result<()> {
        self.file.write_at(&self.head, self.offset)?;
        self.file.write_at(&self.payload, self.offset + HEAD_BYTES as u64)?;
        self.file.sync()
    }

    fn read(folder: &Folder, at: Position) -> Result<Self> {
        let mut reader = FrameReader::open(folder, at.generation)?;
        // Those pages may have been evicted since they were replayed.
        let Some((head, payload)) = reader.frame(at.offset)? else {
            return Err(reader.journal.file.damaged(at.offset, "the last frame changed while it was read"));
        };
        let (head, mut bytes) = (head.encode(&reader.journal), reader.window);
        bytes.truncate(payload.end);
        bytes.drain(..payload.start);
        Ok(Self { file: reader.journal.file, offset: at.offset, head, payload: bytes })
    }
}
