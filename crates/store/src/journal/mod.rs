//! The write-ahead journal: one write and one sync for however many batches are waiting.

mod frame;
mod location;
mod position;
mod replay;
mod survey;

pub use frame::LogChange;
pub use location::Location;
pub use position::{Position, Release};
pub(crate) use replay::Replayed;
pub(crate) use survey::{Sighting, survey};

use crate::folder::{Folder, Name};
use crate::spool::{Spool, Spooled};
use crate::validate::Validity;
use crate::{Batch, Pace, Result, Tuning, unless_full};
use frame::{ALIGNMENT, FrameHead, HEAD_BYTES, JournalEntry, JournalFile};
use replay::{JournalEnd, LastFrame};
use std::collections::BTreeSet;

/// A sync that lengthens a file costs about twice one that overwrites, so small frames lay zeros ahead of themselves.
/// Every confirm and every due message waits while the zeros are written, so they come in small steps.
const GROWTH_BYTES_MAX: u64 = 256 << 10;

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
    /// What recovery found last, until it has been written and synced again.
    unsynced_frame: Option<LastFrame>,
    buffer: Vec<u8>,
}

impl Journal {
    /// Makes the first file of a new data folder.
    pub(crate) fn create(folder: &Folder, tuning: Tuning, random: &mut fastrand::Rng) -> Result<()> {
        JournalFile::create(folder, Position::START.generation, tuning.journal_file_bytes, random.u64(..))
    }

    /// Whether the first file of a data folder is as [`Self::create`] left it.
    pub(crate) fn is_untouched(folder: &Folder) -> Result<bool> {
        Ok(JournalFile::open(folder, Position::START.generation)?.size == ALIGNMENT)
    }

    /// Hands `apply` every entry from `start` on, and returns a journal that continues after the last.
    pub(crate) fn replay(
        folder: Folder,
        generations: BTreeSet<u64>,
        start: Position,
        tuning: Tuning,
        random: fastrand::Rng,
        apply: impl FnMut(Replayed) -> Validity,
    ) -> Result<Self> {
        let JournalEnd { file, position, is_torn, last_frame } = replay::replay(&folder, &generations, start, apply)?;
        let mut journal = Self {
            folder,
            tuning,
            random,
            generations,
            current: file,
            end: position,
            has_unfinished_frame: is_torn,
            unsynced_frame: last_frame,
            buffer: Vec::new(),
        };
        // A copy-on-write file system needs free space even to overwrite, and a broker must start on a full disk.
        unless_full(journal.resync_last_frame())?;
        Ok(journal)
    }

    /// Returns once the records of every batch would survive a power cut, with the position after them.
    ///
    /// After an error for which [`crate::Error::is_disk_full`] holds, call again with at least the same batches.
    /// After any other, the journal must not be used.
    pub fn commit(&mut self, batches: &[Batch]) -> Result<Position> {
        let durable = || batches.iter().filter(|batch| !batch.records.is_empty());
        let entries = durable().count() as u64;
        self.write_frame(entries, self.end.index + entries, |payload| {
            for Batch { id, records, .. } in durable() {
                payload.encode(&JournalEntry::Batch { id: *id, records: records.as_slice().into() });
            }
        })
    }

    /// As [`Self::commit`], for a cluster's log. Returns where each change was written.
    pub fn commit_changes(&mut self, changes: &[LogChange]) -> Result<Vec<Location>> {
        let (frame, mut locations) = (self.end, Vec::with_capacity(changes.len()));
        self.write_frame(changes.len() as u64, 0, |payload| {
            for &change in changes {
                payload.encode(&JournalEntry::Replicated(change));
                locations.push(Location::of(change, frame, (payload.end() - frame.offset) as usize));
            }
        })?;
        Ok(locations)
    }

    /// Where the next frame goes.
    pub fn end(&self) -> Position {
        self.end
    }

    /// No further frame may be written until this has succeeded.
    fn resync_last_frame(&mut self) -> Result<()> {
        self.unsynced_frame.as_ref().map_or(Ok(()), LastFrame::rewrite)?;
        self.unsynced_frame = None;
        Ok(())
    }

    fn write_frame(&mut self, entries: u64, commit_index: u64, encode: impl FnOnce(&mut Spool)) -> Result<Position> {
        if entries == 0 {
            return Ok(self.end);
        }
        self.resync_last_frame()?;
        // A large payload reaches the file in pieces. With zeros for a head, no recovery takes those for a frame.
        self.buffer.clear();
        self.buffer.resize(HEAD_BYTES, 0);
        let (start, bytes_max) = (self.end.offset, self.tuning.frame_buffer_bytes());
        let mut payload = Spool::new(&self.current.file, &mut self.buffer, start, bytes_max, self.current.hasher());
        encode(&mut payload);
        let payload_bytes = payload.end() - start - HEAD_BYTES as u64;
        let Spooled { offset, checksum: payload_checksum } = payload.finish()?;
        let head = FrameHead { payload_bytes, first_index: self.end.index, entries, commit_index, payload_checksum };
        let next = self.end.after(head, &self.current);
        // A full file always has a successor, so that recovery can tell a lost file from the journal's end.
        let successor = (next.generation != self.end.generation).then(|| self.prepare(next.generation)).transpose()?;

        self.has_unfinished_frame = true;
        self.buffer.resize((start + head.frame_bytes() - offset) as usize, 0);
        if offset == start {
            self.buffer[..HEAD_BYTES].copy_from_slice(&head.encode(&self.current));
        } else {
            self.current.file.write_at(&head.encode(&self.current), start)?;
        }
        self.current.file.write_at(&self.buffer, offset)?;
        self.grow_ahead(head.frame_bytes())?;
        self.current.file.sync()?;

        (self.end, self.has_unfinished_frame) = (next, false);
        if let Some(successor) = successor {
            self.current = successor;
        }
        Ok(next)
    }

    pub(crate) fn file_count(&self) -> u64 {
        self.generations.len() as u64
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
