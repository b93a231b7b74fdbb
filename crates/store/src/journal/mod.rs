//! The write-ahead journal: one write and one sync for however many batches are waiting.

mod frame;
mod replay;
mod replicated;
mod survey;

pub(crate) use replay::Replayed;
pub use replicated::{Change, Location};
pub(crate) use survey::Sighting;

use crate::folder::{self, Folder, Name};
use crate::sense::{Sense, countable, require};
use crate::{Batch, Pace, Release, Result, Tuning};
use frame::{ALIGNMENT, Entry, HEAD_BYTES, Head, JournalFile};
use replay::Doubtful;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// A sync that lengthens a file costs about twice one that overwrites, so small frames lay zeros ahead of themselves.
/// Every confirm and every due message waits while that is done, so it is done in small steps.
const GROWTH_BYTES_MAX: u64 = 256 << 10;
/// A frame buffer larger than this is not kept for the next frame.
const BUFFER_BYTES_KEPT: usize = 8 << 20;

/// Where the next frame goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub(crate) generation: u64,
    offset: u64,
    index: u64,
    /// All the frames ever written, in bytes.
    pub(crate) written_bytes: u64,
}

impl Position {
    pub(crate) const START: Self = Self { generation: 1, offset: ALIGNMENT, index: 0, written_bytes: 0 };

    pub(crate) fn later(self, other: Self) -> Self {
        std::cmp::max_by_key(self, other, |position| (position.generation, position.offset))
    }

    pub(crate) fn check(self) -> Sense {
        countable([self.generation, self.offset, self.index, self.written_bytes])?;
        require(
            self.offset > 0 && self.offset.is_multiple_of(ALIGNMENT),
            "no frame can start where the journal goes on",
        )
    }

    fn after(self, head: Head, file: &JournalFile) -> Self {
        let (index, written_bytes) = (self.index.saturating_add(head.entries), self.written_bytes + head.frame_bytes());
        match self.offset + head.frame_bytes() {
            end if end >= file.full_at => {
                Self { generation: self.generation + 1, offset: ALIGNMENT, index, written_bytes }
            }
            offset => Self { offset, index, written_bytes, ..self },
        }
    }
}

pub struct Journal {
    folder: Folder,
    tuning: Tuning,
    random: fastrand::Rng,
    /// Every journal file: released ones, live ones, and spares after the current one.
    generations: BTreeSet<u64>,
    current: JournalFile,
    end: Position,
    /// A frame was begun at `end`. Recovery may yet find it whole, and then need the next file.
    has_unfinished_frame: bool,
    doubtful: Option<Doubtful>,
    buffer: Vec<u8>,
}

impl Journal {
    /// Makes the first file of a new data folder.
    pub(crate) fn create(folder: &Folder, tuning: Tuning, random: &mut fastrand::Rng) -> Result<()> {
        JournalFile::create(folder, Position::START.generation, tuning.journal_file_bytes, random.u64(..))
    }

    /// Returns once the records of every batch would survive a power cut, with the position after them.
    ///
    /// After an error for which [`crate::Error::is_disk_full`] holds, call again with at least the same batches.
    /// After any other, the journal must not be used.
    pub fn commit(&mut self, batches: &[Batch]) -> Result<Position> {
        self.begin_frame();
        let mut entries = 0;
        for batch in batches.iter().filter(|batch| !batch.records.is_empty()) {
            folder::encode(&Entry::Batch { id: batch.id, records: batch.records.as_slice().into() }, &mut self.buffer);
            entries += 1;
        }
        self.write_frame(entries, self.end.index + entries)
    }

    pub fn end(&self) -> Position {
        self.end
    }

    fn begin_frame(&mut self) {
        self.buffer.clear();
        self.buffer.resize(HEAD_BYTES, 0);
    }

    fn write_frame(&mut self, entries: u64, commit_index: u64) -> Result<Position> {
        if entries == 0 {
            return Ok(self.end);
        }
        self.settle_doubt()?;
        let head = self.seal_frame(entries, commit_index);
        let next = self.end.after(head, &self.current);
        // A full file always has a successor, so that recovery can tell a lost file from the journal's end.
        let successor = (next.generation != self.end.generation).then(|| self.prepare(next.generation)).transpose()?;

        self.has_unfinished_frame = true;
        self.current.file.write_at(&self.buffer, self.end.offset)?;
        self.grow_ahead(head.frame_bytes())?;
        self.current.file.sync()?;

        (self.end, self.has_unfinished_frame) = (next, false);
        if let Some(successor) = successor {
            self.current = successor;
        }
        if self.buffer.capacity() > BUFFER_BYTES_KEPT {
            self.buffer = Vec::new();
        }
        Ok(next)
    }

    /// Turns the files behind a checkpoint into spares, and deletes those that the load does not call for.
    pub fn release(&mut self, release: Release) -> Result<()> {
        let wanted = match release.pace {
            Pace::Busy => self.tuning.checkpoint_bytes / self.tuning.journal_file_bytes + 1,
            Pace::Idle => {
                self.buffer = Vec::new();
                u64::from(self.has_unfinished_frame)
            }
        };
        let before = self.generations.clone();
        let outcome = self.recycle(release.position.generation, wanted);
        // A frame synced into a spare would be lost if a power cut gave the file its old name back. That holds
        // too for the renames before one that failed.
        if self.generations != before {
            self.folder.sync()?;
        }
        outcome
    }

    fn recycle(&mut self, first_live: u64, wanted: u64) -> Result<()> {
        let (current, before) = (self.end.generation, self.generations.clone());
        let spare_names = current + 1..=current + wanted;
        let mut vacant = spare_names.clone().filter(|generation| !before.contains(generation));
        let live = first_live..=current;
        for &generation in before.iter().filter(|old| !live.contains(old) && !spare_names.contains(old)) {
            match vacant.next() {
                Some(spare) => {
                    self.folder.rename(Name::Journal(generation), Name::Journal(spare))?;
                    self.generations.insert(spare);
                }
                None => self.folder.remove(Name::Journal(generation))?,
            }
            self.generations.remove(&generation);
        }
        Ok(())
    }

    fn seal_frame(&mut self, entries: u64, commit_index: u64) -> Head {
        let payload = &self.buffer[HEAD_BYTES..];
        let head = Head {
            payload_bytes: payload.len() as u64,
            first_index: self.end.index,
            entries,
            commit_index,
            payload_checksum: self.current.checksum(payload),
        };
        self.buffer[..HEAD_BYTES].copy_from_slice(&head.encode(&self.current));
        self.buffer.resize(head.frame_bytes() as usize, 0);
        head
    }

    fn prepare(&mut self, generation: u64) -> Result<JournalFile> {
        if !self.generations.contains(&generation) {
            JournalFile::create(&self.folder, generation, self.tuning.journal_file_bytes, self.random.u64(..))?;
            self.generations.insert(generation);
        }
        JournalFile::open(&self.folder, generation)
    }

    fn grow_ahead(&mut self, frame_bytes: u64) -> Result<()> {
        let end = self.end.offset + frame_bytes;
        if end <= self.current.size {
            return Ok(());
        }
        self.current.size = end;
        let growth = end.min(GROWTH_BYTES_MAX).min(self.current.full_at.saturating_sub(end));
        if growth < 8 * frame_bytes {
            return Ok(());
        }
        match self.current.file.write_at(&vec![0; growth as usize], end) {
            Ok(()) => self.current.size += growth,
            Err(error) if error.is_disk_full() => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
