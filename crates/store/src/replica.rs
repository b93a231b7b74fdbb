//! The files that only a cluster's node has: its hard state, its log, and a snapshot that is arriving.

use crate::folder::{self, Folder, HEADER_BYTES, Name};
use crate::{Error, Location, Position, Result, Snapshot};
use serde_bytes::{ByteBuf, Bytes};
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
