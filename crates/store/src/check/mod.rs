//! Verifying a stopped data folder without changing it, and saving what is sound. See `docs/backup.md`.

mod blocks;
mod replay;
mod salvage;
mod segments;

pub use salvage::Salvage;

use crate::checkpoint::State;
use crate::disk::Disk;
use crate::folder::{Folder, HEADER_BYTES, Name};
use crate::{BatchId, Error, Message, Position, QueueId, Replica, Result, Store, Tuning};
use replay::Replay;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

/// What only a cluster can read of a member's folder.
pub trait ClusterFormat {
    /// The index of the first entry of the log that a checkpoint with this mark lacks.
    fn first_unapplied(&self, mark: &[u8]) -> postcard::Result<u64>;
    /// `None` for an entry that is not a batch.
    fn batch_id(&self, head: &[u8]) -> postcard::Result<Option<BatchId>>;
    fn check_card(&self, card: &[u8]) -> postcard::Result<()>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Checkpoint,
    /// A member's id, its vote, and where its log starts.
    Card,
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
    /// `None` if it is about the whole file.
    pub offset: Option<u64>,
    pub cause: String,
    /// The queues that it is known to touch, and how many messages each has lost. Lost entries may have had more,
    /// and later ones may have removed some of those counted.
    pub losses: BTreeMap<QueueId, u64>,
}

impl Damage {
    fn new(part: Part, error: Error) -> Self {
        let (path, offset, cause) = match error {
            Error::Damaged { path, offset, cause } => (path, Some(offset), cause),
            Error::Missing { path } => (path, None, "the file is missing".into()),
            Error::Newer { path, version } => (path, Some(0), format!("its header claims format version {version}")),
            Error::Io { path, action, cause } => (path, None, format!("cannot {action}: {cause}")),
            Error::Sync { .. } | Error::Locked { .. } | Error::Clustered { .. } => unreachable!("it only reads"),
        };
        Self { part, path, offset, cause, losses: BTreeMap::new() }
    }

    fn of_books(folder: &Folder, cause: String, queue: Option<QueueId>) -> Self {
        let losses = queue.into_iter().map(|queue| (queue, 0)).collect();
        Self { part: Part::Books, path: folder.path(Name::Checkpoint), offset: None, cause, losses }
    }
}

/// What a folder holds, as far as that can be known.
pub struct Inspection {
    folder: Folder,
    store: Store,
    pub is_member: bool,
    pub damage: Vec<Damage>,
    /// The journal's last frame, if a start would cut it off. A crash leaves that, so it does not count as damage.
    pub torn: Option<Damage>,
    /// How many sound messages each queue holds.
    pub sound: BTreeMap<QueueId, u64>,
    /// How many sound messages belong to no queue that can be known.
    pub strays: u64,
    /// Those of them that came from the journal, the segments with the others, and what in those the journal has too.
    displaced: Vec<Message>,
    stray_files: Vec<u64>,
    journaled: HashSet<u64>,
}

/// Reads all that a broker could ever read of `disk`. `None` if it has none of Leveret's files.
///
/// Besides the checkpoint, memory holds the messages that are only in the journal, and at most one segment.
pub fn inspect(disk: Arc<dyn Disk>, cluster: &dyn ClusterFormat) -> Result<Option<Inspection>> {
    let folder = Folder(disk);
    let names = folder.list()?;
    if names.is_empty() {
        return Ok(None);
    }
    let mut damage = Vec::new();
    let state = note(&mut damage, Part::Checkpoint, read_checkpoint(&folder, cluster)?)?;
    let (start, first_unapplied) = match &state {
        Some((state, None)) => (Some(state.position), None),
        Some((state, first_unapplied)) => {
            let log_start = note(&mut damage, Part::Card, read_log_start(&folder, cluster))?;
            (log_start.map(|start| start.later(state.position)), *first_unapplied)
        }
        None => (None, Some(0)),
    };
    let has_checkpoint = state.is_some();
    let is_member = if has_checkpoint { first_unapplied.is_some() } else { names.contains(&Name::Replica) };
    let state = state.map_or(State { stopped: false, ..State::empty() }, |(state, _)| state);
    let segments = names.iter().filter_map(|name| if let Name::Segment(n) = name { Some(*n) } else { None });
    let mut inspection = Inspection {
        store: Store::new(folder.clone(), Tuning::default(), state),
        folder,
        is_member,
        damage,
        torn: None,
        sound: BTreeMap::new(),
        strays: 0,
        displaced: Vec::new(),
        stray_files: Vec::from_iter(BTreeSet::from_iter(segments.filter(|_| !has_checkpoint))),
        journaled: HashSet::new(),
    };
    let generations = names.iter().filter_map(|name| if let Name::Journal(n) = name { Some(*n) } else { None });
    Replay::new(&mut inspection, cluster, has_checkpoint, first_unapplied).run(&generations.collect(), start)?;
    inspection.check_segments()?;
    Ok(Some(inspection))
}

impl Inspection {
    /// The checkpoint with all that is sound of the journal. Its counts include the messages that are lost.
    pub fn store(&self) -> &Store {
        &self.store
    }
}

fn note<T>(damage: &mut Vec<Damage>, part: Part, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Ok(value) => return Ok(Some(value)),
        Err(error) => damage.push(Damage::new(part, error.unless_denied()?)),
    }
    Ok(None)
}

/// With the first entry that a member's lacks. The outer error says that a newer Leveret really wrote it.
fn read_checkpoint(folder: &Folder, cluster: &dyn ClusterFormat) -> Result<Result<(State, Option<u64>)>> {
    let read = || folder.open_unchecked(Name::Checkpoint).and_then(|file| file.read_sealed(0, file.size()?));
    match State::read(folder) {
        Err(error @ Error::Newer { .. }) if read().is_ok() => Err(error),
        state => Ok(state.and_then(|state| {
            let first = state.mark.as_deref().map(|mark| cluster.first_unapplied(mark)).transpose();
            Ok((state, first.map_err(|cause| undecodable(folder, Name::Checkpoint, cause))?))
        })),
    }
}

fn read_log_start(folder: &Folder, cluster: &dyn ClusterFormat) -> Result<Position> {
    let (log_start, card) = Replica::new(folder.clone()).read_card()?;
    cluster.check_card(&card).map(|()| log_start).map_err(|cause| undecodable(folder, Name::Replica, cause))
}

fn undecodable(folder: &Folder, name: Name, cause: postcard::Error) -> Error {
    Error::Damaged { path: folder.path(name), offset: HEADER_BYTES as u64, cause: cause.to_string() }
}

/// Tells whether a message in a segment is one that the journal has too.
fn fingerprint(number: u64, message: &Message) -> u64 {
    twox_hash::XxHash3_64::oneshot_with_seed(number, message.as_ref())
}
