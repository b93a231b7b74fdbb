//! What a check reports.

use crate::folder::{Folder, Name};
use crate::{Error, QueueId, Result};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// The kind of thing that is damaged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Checkpoint,
    /// A member's id, its vote, and where its log starts.
    HardState,
    /// Something in a journal file that cost no entry.
    JournalFile,
    /// Entries of the journal, with whatever they recorded.
    Entries,
    /// The header or the length of a segment, or all of it.
    Segment,
    Block,
    Directory,
    Index,
    Books,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Damage {
    pub part: Part,
    pub path: PathBuf,
    /// `None` if the damage concerns the whole file.
    pub offset: Option<u64>,
    pub cause: String,
    /// The queues that the damage is known to touch, and how many messages each has lost. Lost journal entries may
    /// have held more, and later entries may have removed some of those counted.
    pub losses: BTreeMap<QueueId, u64>,
}

impl Damage {
    pub(super) fn new(part: Part, error: Error) -> Self {
        let (path, offset, cause) = match error {
            Error::Damaged { path, offset, cause } => (path, Some(offset), cause),
            Error::Missing { path } => (path, None, "the file is missing".into()),
            Error::Newer { path, version } => (path, Some(0), format!("its header claims format version {version}")),
            Error::Io { path, action, cause } => (path, None, format!("cannot {action}: {cause}")),
            Error::Sync { .. } | Error::Locked { .. } | Error::Clustered { .. } | Error::PageTooLarge { .. } => {
                unreachable!("a check only reads files")
            }
        };
        Self { part, path, offset, cause, losses: BTreeMap::new() }
    }

    pub(super) fn of_books(folder: &Folder, cause: String, queue: Option<QueueId>) -> Self {
        let losses = queue.into_iter().map(|queue| (queue, 0)).collect();
        Self { part: Part::Books, path: folder.path(Name::Checkpoint), offset: None, cause, losses }
    }
}

/// Adds a failure to `damage`, and returns `None` for it. Only a denied permission stays an error.
pub(super) fn note<T>(damage: &mut Vec<Damage>, part: Part, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Ok(value) => return Ok(Some(value)),
        Err(error) => damage.push(Damage::new(part, error.unless_denied()?)),
    }
    Ok(None)
}
