//! The journal as a cluster's log. It is still only ever appended to, so cutting off a suffix is an entry too.

use super::frame::Entry;
use super::{Journal, Position};
use crate::folder::{self, Folder, Name};
use crate::{Error, Pace, Release, Result};
use serde::{Deserialize, Serialize};

/// Stored by position, so a new kind goes at the end.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Change<'a> {
    /// `head` is meant to be kept in memory, and `body` to be read back when it is needed.
    Append {
        index: u64,
        #[serde(with = "serde_bytes")]
        head: &'a [u8],
        #[serde(with = "serde_bytes")]
        body: &'a [u8],
    },
    /// Voids the entries from this index on.
    Cut { from: u64 },
}

/// Where the body of a change is. It has a checksum of its own, so that it can be read without the rest of its frame.
#[derive(Debug, Clone, Copy)]
pub struct Location {
    pub frame: Position,
    offset: u64,
    length: u64,
    checksum: u32,
}

impl Location {
    /// A body is the last thing in its entry, which ends at `end` within the frame.
    pub(super) fn of(change: Change, frame: Position, end: usize) -> Self {
        let body = if let Change::Append { body, .. } = change { body } else { &[] };
        let (offset, length) = (frame.offset + (end - body.len()) as u64, body.len() as u64);
        Self { frame, offset, length, checksum: crc32fast::hash(body) }
    }

    pub fn bytes(self) -> u64 {
        self.length
    }

    pub(crate) fn damaged(self, folder: &Folder, cause: impl ToString) -> Error {
        let path = folder.path(Name::Journal(self.frame.generation));
        Error::Damaged { path, offset: self.frame.offset, cause: cause.to_string() }
    }

    pub(crate) fn read(self, folder: &Folder) -> Result<Vec<u8>> {
        let file = folder.open(Name::Journal(self.frame.generation))?;
        let body = file.read(self.offset, self.length)?;
        if crc32fast::hash(&body) != self.checksum {
            return Err(file.damaged(self.offset, format_args!("the next {} bytes fail their checksum", self.length)));
        }
        Ok(body)
    }
}

impl Position {
    /// How much of the journal lies between an earlier position and this one.
    pub fn bytes_since(self, earlier: Self) -> u64 {
        self.written_bytes - earlier.written_bytes
    }

    pub fn is_in_later_file_than(self, other: Self) -> bool {
        self.generation > other.generation
    }
}

impl Journal {
    /// As [`Self::commit`], with one location for each change.
    pub fn commit_changes(&mut self, changes: &[Change]) -> Result<Vec<Location>> {
        self.begin_frame();
        let mut locations = Vec::with_capacity(changes.len());
        for &change in changes {
            folder::encode(&Entry::Replicated(change), &mut self.buffer);
            locations.push(Location::of(change, self.end, self.buffer.len()));
        }
        self.write_frame(changes.len() as u64, 0).map(|_| locations)
    }

    /// Reuses the files before `start`, once [`crate::Replica::write_card`] has made that safe.
    pub fn release_before(&mut self, start: Position, pace: Pace) -> Result<()> {
        self.release(Release { position: start, pace })
    }
}
