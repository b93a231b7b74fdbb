//! What a store does only as the state machine of a cluster.

use super::{Pace, Store};
use crate::checkpoint::State;
use crate::folder::Name;
use crate::{Batch, Error, Page, Position, Result, Snapshot};
use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

/// An entry may have had a frame to itself.
const ENTRY_BYTES_MIN: u64 = 4096;

/// What the checkpoint on disk says.
pub(super) struct Checkpointed {
    pub position: Position,
    mark: Option<Vec<u8>>,
    files: BTreeMap<u64, u64>,
    /// Each snapshot that is being sent holds a clone. No segment is deleted meanwhile.
    pub pins: Arc<()>,
}

impl Checkpointed {
    pub fn of(state: &State, pins: Arc<()>) -> Self {
        Self { position: state.position, mark: state.mark.clone(), files: state.shelf.files.clone(), pins }
    }

    pub fn is_pinned(&self) -> bool {
        Arc::strong_count(&self.pins) > 1
    }
}

impl Store {
    /// Whether no engine has ever run on it.
    pub fn is_unused(&self) -> bool {
        self.state.last_batch.epoch == 0
    }

    /// Applies a batch that took `bytes` of the cluster's log.
    pub fn apply_replicated(&mut self, batch: Batch, bytes: u64) -> Vec<Page> {
        self.applied_bytes += if batch.records.is_empty() { 0 } else { bytes.max(ENTRY_BYTES_MIN) };
        self.apply([batch], self.state.position)
    }

    /// Says how far the log is applied, for the next checkpoint. From that one on, the folder is a cluster's.
    pub fn set_mark(&mut self, mark: Vec<u8>) {
        assert!(!mark.is_empty(), "an empty mark would read back as none");
        self.state.mark = Some(mark);
    }

    pub fn checkpointed_mark(&self) -> Option<&[u8]> {
        self.checkpointed.mark.as_deref()
    }

    /// Makes the folder a single node's, whose journal goes on at `end`.
    pub fn leave_cluster(&mut self, end: Position) -> Result<()> {
        (self.state.mark, self.state.position) = (None, end);
        self.checkpoint(Pace::Idle).map(drop)
    }

    /// Forgets the queues that do not outlive their engine. The next one may give their ids to others.
    pub fn clear_scratch(&mut self) -> Result<()> {
        self.scratch.clear();
        self.scratch.remove_garbage(&self.folder)
    }

    /// The last checkpoint, and the files that it names.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let file = self.folder.open(Name::Checkpoint)?;
        let parts = self.checkpointed.files.iter().map(|(&number, &length)| (Name::Segment(number), length)).collect();
        let checkpoint = file.read_sealed(0, file.size()?)?;
        Ok(Snapshot { folder: self.folder.clone(), checkpoint, parts, _pin: self.checkpointed.pins.clone() })
    }

    /// Replaces all that is durable by a snapshot that has arrived whole. The checkpoint is the commit point.
    pub fn install(&mut self, mut snapshot: Snapshot) -> Result<()> {
        let damaged = |cause: String| Error::Damaged { path: self.folder.path(Name::Incoming(0)), offset: 0, cause };
        let mut state = State::decode(&snapshot.checkpoint).map_err(damaged)?;
        if !state.shelf.files.values().copied().eq(snapshot.lengths()) {
            return Err(damaged("the snapshot's files are not those of its checkpoint".into()));
        }
        state.shelf.take_place_of(&mut self.state.shelf);
        for (&number, (name, _)) in state.shelf.files.keys().zip(mem::take(&mut snapshot.parts)) {
            self.folder.rename(name, Name::Segment(number))?;
        }
        self.state = State { position: self.state.position, ..state };
        self.checkpoint(Pace::Busy).map(drop)
    }
}
