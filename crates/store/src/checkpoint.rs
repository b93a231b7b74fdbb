//! The checkpoint: the one file that says what the data folder holds, as of a position in the journal.

use crate::folder::{self, Folder, HEADER_BYTES, Name};
use crate::sense::countable;
use crate::shelf::Shelf;
use crate::{BatchId, DefinitionId, Journal, Position, Result, Tuning};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::collections::BTreeMap;

/// All that is durable, apart from the messages themselves.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct State {
    /// The journal up to here is applied.
    pub position: Position,
    pub last_batch: BatchId,
    /// Whether the last engine wrote [`crate::Record::Stopped`].
    pub stopped: bool,
    /// One past the highest id ever defined, so that none is used twice.
    pub next_definition: u64,
    pub definitions: BTreeMap<DefinitionId, ByteBuf>,
    pub shelf: Shelf,
    /// In a cluster, how far its log is applied. It means nothing to the store, and follows the other fields on disk.
    #[serde(skip)]
    pub mark: Option<Vec<u8>>,
}

impl State {
    pub fn empty() -> Self {
        Self {
            position: Position::START,
            last_batch: BatchId::default(),
            stopped: true,
            next_definition: 0,
            definitions: BTreeMap::new(),
            shelf: Shelf::default(),
            mark: None,
        }
    }

    pub fn read(folder: &Folder) -> Result<Self> {
        let file = folder.open(Name::Checkpoint)?;
        Self::decode(&file.read_sealed(0, file.size()?)?).map_err(|cause| file.damaged(HEADER_BYTES as u64, cause))
    }

    /// `bytes` is the file, less its checksum.
    pub fn decode(bytes: &[u8]) -> std::result::Result<Self, String> {
        let decoded = postcard::take_from_bytes::<Self>(bytes.get(HEADER_BYTES..).unwrap_or_default());
        let (state, mark) = decoded.map_err(|cause| cause.to_string())?;
        countable([state.last_batch.epoch, state.last_batch.sequence, state.next_definition])?;
        state.position.check()?;
        state.shelf.check()?;
        Ok(Self { mark: (!mark.is_empty()).then(|| mark.to_vec()), ..state })
    }

    /// Makes a single node's folder of one that has only this state's segments, synced. Creating the journal syncs
    /// their names, and the checkpoint comes last.
    pub fn found(self, folder: &Folder, tuning: Tuning, random: &mut fastrand::Rng) -> Result<()> {
        Journal::create(folder, tuning, random)?;
        Self { position: Position::START, mark: None, ..self }.write(folder)
    }

    pub fn write(&self, folder: &Folder) -> Result<()> {
        assert_eq!(self.shelf.tail_bytes, 0, "a checkpoint holds no message, so each must be in a segment");
        let mut bytes = Name::Checkpoint.header_in(if self.mark.is_some() { 2 } else { 1 });
        folder::encode(self, &mut bytes);
        bytes.extend(self.mark.iter().flatten());
        folder::seal(&mut bytes, 0);
        folder.publish(Name::NextCheckpoint, Name::Checkpoint, &bytes)
    }
}
