//! Reading one entry of a cluster's log back from the journal.

use super::frame::LogChange;
use super::position::Position;
use crate::folder::{Folder, Name};
use crate::{Error, Result};

/// Where the body of a change is, with a checksum that lets it be read without the rest of its frame.
#[derive(Debug, Clone, Copy)]
pub struct Location {
    pub frame: Position,
    offset: u64,
    length: u64,
    checksum: u32,
}

impl Location {
    /// A body is the last thing in its entry, which ends at `end` within the frame.
    pub(super) fn of(change: LogChange, frame: Position, end: usize) -> Self {
        let body = if let LogChange::Append { body, .. } = change { body } else { &[] };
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
