//! The files that only a cluster's node has: its hard state, and a snapshot on its way to or from another node.

use crate::checkpoint::DurableState;
use crate::folder::{self, DataFile, Folder, HEADER_BYTES, Name};
use crate::segment::Extent;
use crate::{Error, Location, Position, Result};
use serde_bytes::{ByteBuf, Bytes};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Reaches the files of a member that neither its journal nor its store owns. Any thread may use a clone.
#[derive(Clone)]
pub struct Replica {
    folder: Folder,
}

impl Replica {
    pub(crate) fn new(folder: Folder) -> Self {
        Self { folder }
    }

    /// Replaces the hard state, which is in the cluster's own encoding. Recovery will replay the log from `log_start`.
    pub fn write_hard_state(&self, hard_state: &[u8], log_start: Position) -> Result<()> {
        let mut bytes = Name::Replica.header();
        folder::encode(&(log_start, Bytes::new(hard_state)), &mut bytes);
        folder::seal(&mut bytes, 0);
        self.folder.publish(Name::NextReplica, Name::Replica, &bytes)
    }

    /// The hard state and the start of the log. `None` if they were never written.
    pub fn hard_state(&self) -> Result<Option<(Vec<u8>, Position)>> {
        match self.read_hard_state() {
            Err(Error::Missing { .. }) => Ok(None),
            read => read.map(|(log_start, hard_state)| Some((hard_state.into_vec(), log_start))),
        }
    }

    pub fn remove_hard_state(&self) -> Result<()> {
        self.folder.remove(Name::Replica).and_then(|()| self.folder.sync())
    }

    pub(crate) fn log_start(&self) -> Result<Position> {
        self.read_hard_state().map(|(log_start, _)| log_start)
    }

    pub(crate) fn read_hard_state(&self) -> Result<(Position, ByteBuf)> {
        let file = self.folder.open(Name::Replica)?;
        let bytes = file.read_sealed(0, file.size()?)?;
        let body = bytes.get(HEADER_BYTES..).unwrap_or_default();
        postcard::from_bytes(body).map_err(|cause| file.damaged(HEADER_BYTES as u64, cause))
    }

    pub fn read_body(&self, location: Location) -> Result<Vec<u8>> {
        location.read(&self.folder)
    }

    /// Prepares for a snapshot whose segments have these lengths. Only one may be arriving at a time.
    pub fn receive(&self, checkpoint: Vec<u8>, lengths: &[u64]) -> Snapshot {
        let parts = (0..).map(Name::Incoming).zip(lengths.iter().copied()).collect();
        Snapshot { folder: self.folder.clone(), checkpoint, parts, _pin: Arc::default() }
    }
}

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
