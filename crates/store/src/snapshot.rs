//! A checkpoint and its segments, on their way to a backup, or to or from another node.

use crate::checkpoint::DurableState;
use crate::folder::{DataFile, Folder, Name};
use crate::segment::Extent;
use crate::{Error, Result};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A checkpoint and its segments, here called parts. The parts stay on disk for as long as this value lives. Those
/// that came from another node are deleted with it, unless they were installed.
pub struct Snapshot {
    pub(crate) folder: Folder,
    pub checkpoint: Vec<u8>,
    pub(crate) parts: Vec<(Name, u64)>,
    pub(crate) _pin: Arc<()>,
}

/// A stretch of one part of a snapshot.
#[derive(Clone, Copy)]
pub struct Piece {
    pub part: usize,
    pub offset: u64,
    pub length: u64,
}

/// Where the messages are in one part of a snapshot.
pub struct PartContents {
    number: u64,
    extents: Vec<Extent>,
}

/// A part that is arriving. It stays open until it is synced, or a failed write-back could go unreported.
pub struct PartWriter {
    file: DataFile,
    written: u64,
}

impl PartWriter {
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_at(bytes, self.written)?;
        self.written += bytes.len() as u64;
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.file.sync()
    }
}

impl Snapshot {
    pub fn lengths(&self) -> impl Iterator<Item = u64> {
        self.parts.iter().map(|&(_, length)| length)
    }

    /// Cuts every part into pieces of at most `piece_bytes`, in order.
    pub fn pieces(&self, piece_bytes: u64) -> Vec<Piece> {
        let cut = |(part, length): (usize, u64)| {
            let piece = move |offset| Piece { part, offset, length: piece_bytes.min(length - offset) };
            (0..length).step_by(piece_bytes as usize).map(piece)
        };
        self.lengths().enumerate().flat_map(cut).collect()
    }

    pub fn read(&self, Piece { part, offset, length }: Piece) -> Result<Vec<u8>> {
        self.folder.open(self.parts[part].0)?.read(offset, length)
    }

    /// What [`Self::check`] needs to know of each part.
    pub fn contents(&self) -> Result<Vec<PartContents>> {
        let damaged = |cause: String| Error::Damaged { path: self.folder.path(Name::Checkpoint), offset: 0, cause };
        let set = DurableState::decode(&self.checkpoint).map_err(damaged)?.durable;
        let mut files: BTreeMap<_, _> = set.files.lengths().keys().map(|&number| (number, Vec::new())).collect();
        for extent in set.queues.into_values().flat_map(|queue| queue.lanes).flat_map(|lane| lane.extents) {
            files.entry(extent.file).or_default().push(extent);
        }
        Ok(files.into_iter().map(|(number, extents)| PartContents { number, extents }).collect())
    }

    /// Reads every message and index of a part that has arrived. An error names the file as its sender does.
    pub fn check(&self, part: usize, contents: &PartContents) -> Result<()> {
        let mut file = self.folder.open(self.parts[part].0)?;
        file.path = Name::Segment(contents.number).to_string().into();
        for extent in &contents.extents {
            extent.scan(&file, 0, &mut |item| Some(item.number + 1))?;
            extent.index_pieces().try_for_each(|(offset, length)| file.read_sealed(offset, length).map(drop))?;
        }
        Ok(())
    }

    pub fn create(&self, part: usize) -> Result<PartWriter> {
        Ok(PartWriter { file: self.folder.create(self.parts[part].0)?, written: 0 })
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        for &(name, _) in self.parts.iter().filter(|(name, _)| matches!(name, Name::Incoming(_))) {
            if let Err(error) = self.folder.remove(name) {
                tracing::warn!("{error}; the next start deletes it");
            }
        }
    }
}
