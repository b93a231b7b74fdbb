//! Reading a whole folder, and listing what is sound and what is damaged.

use super::cluster_format::ClusterFormat;
use super::damage::{Damage, Part, note};
use super::replay::{Findings, Replay};
use super::segments;
use super::strays::Strays;
use crate::checkpoint::DurableState;
use crate::disk::Disk;
use crate::folder::{Folder, HEADER_BYTES, Name};
use crate::{Error, Position, QueueId, Replica, Result, Store, Tuning};
use std::collections::BTreeMap;
use std::sync::Arc;

/// What a folder holds, as far as that can be known.
pub struct Inspection {
    pub(super) folder: Folder,
    store: Store,
    pub(super) stray_messages: Strays,
    pub is_member: bool,
    pub damage: Vec<Damage>,
    /// The journal's last frame, if a start would cut it off. A crash leaves that, so it does not count as damage.
    pub torn: Option<Damage>,
    /// How many sound messages each queue holds.
    pub sound: BTreeMap<QueueId, u64>,
    /// How many sound messages belong to no queue that can be known.
    pub strays: u64,
}

impl Inspection {
    /// The checkpoint with all that is sound of the journal. Its counts include the messages that are lost.
    pub fn store(&self) -> &Store {
        &self.store
    }
}

/// Reads all that a broker could ever read of `disk`. `None` if the disk has none of Leveret's files.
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
            let log_start = note(&mut damage, Part::HardState, read_log_start(&folder, cluster))?;
            (log_start.map(|start| start.later(state.position)), *first_unapplied)
        }
        None => (None, Some(0)),
    };
    let has_checkpoint = state.is_some();
    let is_member = if has_checkpoint { first_unapplied.is_some() } else { names.contains(&Name::Replica) };
    let state = state.map_or(DurableState { stopped: false, ..DurableState::empty() }, |(state, _)| state);
    let segments = names.iter().filter_map(|name| if let Name::Segment(n) = name { Some(*n) } else { None });
    let generations = names.iter().filter_map(|name| if let Name::Journal(n) = name { Some(*n) } else { None });

    let findings = Findings {
        store: Store::new(folder.clone(), Tuning::default(), state),
        damage,
        torn: None,
        strays: Strays::in_files(segments.filter(|_| !has_checkpoint).collect()),
    };
    let replay = Replay::new(&folder, cluster, findings, has_checkpoint, first_unapplied);
    let Findings { store, mut damage, torn, strays: stray_messages } = replay.run(&generations.collect(), start)?;
    let sound = segments::check(&folder, &store.state.durable, &mut damage)?;
    let mut strays = 0;
    damage.extend(stray_messages.read(&folder, &mut |_| {
        strays += 1;
        Ok(())
    })?);
    Ok(Some(Inspection { folder, store, stray_messages, is_member, damage, torn, sound, strays }))
}

/// Returns the checkpoint, and for a member the index of the first entry that it lacks. The inner error is damage.
/// The outer one means that the checkpoint is sound, but from a newer Leveret.
fn read_checkpoint(folder: &Folder, cluster: &dyn ClusterFormat) -> Result<Result<(DurableState, Option<u64>)>> {
    let read = || folder.open_unchecked(Name::Checkpoint).and_then(|file| file.read_sealed(0, file.size()?));
    match DurableState::read(folder) {
        Err(error @ Error::Newer { .. }) if read().is_ok() => Err(error),
        state => Ok(state.and_then(|state| {
            let first = state.applied_state.as_deref().map(|applied| cluster.first_unapplied(applied)).transpose();
            Ok((state, first.map_err(|cause| undecodable(folder, Name::Checkpoint, cause))?))
        })),
    }
}

fn read_log_start(folder: &Folder, cluster: &dyn ClusterFormat) -> Result<Position> {
    let (log_start, hard_state) = Replica::new(folder.clone()).read_hard_state()?;
    cluster.check_hard_state(&hard_state).map(|()| log_start).map_err(|cause| undecodable(folder, Name::Replica, cause))
}

fn undecodable(folder: &Folder, name: Name, cause: postcard::Error) -> Error {
    Error::Damaged { path: folder.path(name), offset: HEADER_BYTES as u64, cause: cause.to_string() }
}
