//! Opening a data folder: one checkpoint, then the journal after it.

use crate::checkpoint::DurableState;
use crate::disk::Disk;
use crate::folder::{Folder, Name};
use crate::journal::Replayed;
use crate::{Error, Journal, Location, LogChange, Position, Replica, Result, Store, Tuning, unless_full};
use std::sync::Arc;

/// Recovers what `disk` holds, or sets it up if it is empty. `seed` should be unpredictable: it salts checksums.
///
/// Nothing is deleted unless all is sound, and an existing folder needs no free space, so a full disk can start.
pub fn open(disk: Arc<dyn Disk>, tuning: Tuning, seed: u64) -> Result<(Journal, Store)> {
    recover(Folder(disk), tuning, seed, None)
}

/// As [`open`], for a node of a cluster. `visit` is shown its log, of which nothing is applied yet.
pub fn open_replica(
    disk: Arc<dyn Disk>,
    tuning: Tuning,
    seed: u64,
    visit: &mut dyn FnMut(LogChange, Location),
) -> Result<(Journal, Store, Replica)> {
    let folder = Folder(disk);
    let (journal, store) = recover(folder.clone(), tuning, seed, Some(visit))?;
    Ok((journal, store, Replica::new(folder)))
}

type LogVisitor<'a> = &'a mut dyn FnMut(LogChange, Location);

fn recover(folder: Folder, tuning: Tuning, seed: u64, mut visit: Option<LogVisitor>) -> Result<(Journal, Store)> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut names = folder.list()?;
    if names.contains(&Name::Checkpoint) {
        // A process that crashed may have left renames that a power cut could still undo.
        folder.sync()?;
    } else {
        create(&folder, &names, tuning, &mut random)?;
        names = folder.list()?;
    }

    let state = DurableState::read(&folder)?;
    let start = match state.applied_state {
        None => state.position,
        Some(_) if visit.is_none() => return Err(Error::Clustered { path: folder.0.root().into() }),
        // A member's checkpoint keeps the position at which it joined.
        Some(_) => Replica::new(folder.clone()).log_start()?.later(state.position),
    };
    for (&number, &length) in state.durable.files.lengths() {
        folder.open_segment(number, length)?;
    }
    let is_leftover = |name: &Name| match name {
        Name::Segment(number) => !state.durable.files.lengths().contains_key(number),
        Name::Scratch(_) | Name::Incoming(_) | Name::NextCheckpoint | Name::NextJournal | Name::NextReplica => true,
        Name::Checkpoint | Name::Journal(_) | Name::Replica => false,
    };
    let (leftovers, kept): (Vec<Name>, Vec<Name>) = names.iter().copied().partition(is_leftover);
    // What a crashed process wrote last, and all of a folder that was just copied, may be only in the page cache.
    kept.into_iter().try_for_each(|name| folder.open_unchecked(name)?.sync())?;
    let generations = names.iter().filter_map(|name| if let Name::Journal(n) = name { Some(*n) } else { None });

    let mut store = Store::new(folder.clone(), tuning, state);
    let apply = |entry: Replayed| match entry {
        Replayed::Batch(batch, position) => store.replay(batch, position),
        Replayed::Change(change, location) => {
            visit.iter_mut().for_each(|visit| visit(change, location));
            Ok(())
        }
    };
    let journal = Journal::replay(folder.clone(), generations.collect(), start, tuning, random, apply)?;
    leftovers.into_iter().try_for_each(|name| folder.remove(name))?;
    if store.state.is_outdated {
        // Only the checkpoint changes, and in one rename. From then on an older Leveret refuses the folder, before it
        // could meet a record that it does not know. A full disk leaves this to the next checkpoint.
        unless_full(DurableState::read(&folder)?.write(&folder))?;
    }
    Ok((journal, store))
}

/// Sets up a new folder. Its checkpoint is written last, so a folder without one counts as new only if it holds no
/// more than an interrupted set-up leaves.
fn create(folder: &Folder, names: &[Name], tuning: Tuning, random: &mut fastrand::Rng) -> Result<()> {
    for &name in names {
        match name {
            Name::NextJournal | Name::NextCheckpoint => {}
            _ if name == Name::Journal(Position::START.generation) && Journal::is_untouched(folder)? => {}
            _ => return Err(Error::Missing { path: folder.path(Name::Checkpoint) }),
        }
    }
    DurableState::empty().complete_folder(folder, tuning, random)
}
