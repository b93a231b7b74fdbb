//! Opening a data folder: one checkpoint, then the journal after it.

use crate::checkpoint::State;
use crate::disk::Disk;
use crate::folder::{Folder, Name};
use crate::journal::Replayed;
use crate::{Change, Error, Journal, Location, Position, Replica, Result, Store, Tuning};
use std::sync::Arc;

/// Recovers what `disk` holds, or sets it up if it is empty. `seed` should be unpredictable: it salts checksums.
///
/// Nothing is deleted unless all is sound, and an existing folder needs no room, so a full disk can start.
pub fn open(disk: Arc<dyn Disk>, tuning: Tuning, seed: u64) -> Result<(Journal, Store)> {
    recover(Folder(disk), tuning, seed, None)
}

/// As [`open`], for a node of a cluster. `visit` is shown its log, of which nothing is applied yet.
pub fn open_replica(
    disk: Arc<dyn Disk>,
    tuning: Tuning,
    seed: u64,
    visit: &mut dyn FnMut(Change, Location),
) -> Result<(Journal, Store, Replica)> {
    let folder = Folder(disk);
    let (journal, store) = recover(folder.clone(), tuning, seed, Some(visit))?;
    Ok((journal, store, Replica::new(folder)))
}

type Visit<'a> = &'a mut dyn FnMut(Change, Location);

fn recover(folder: Folder, tuning: Tuning, seed: u64, mut visit: Option<Visit>) -> Result<(Journal, Store)> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut names = folder.list()?;
    if names.contains(&Name::Checkpoint) {
        // A process that crashed may have left renames that a power cut could still undo.
        folder.sync()?;
    } else {
        create(&folder, &names, tuning, &mut random)?;
        names = folder.list()?;
    }

    let state = State::read(&folder)?;
    let start = match state.mark {
        None => state.position,
        Some(_) if visit.is_none() => return Err(Error::Clustered { path: folder.0.root().into() }),
        // A member's checkpoint keeps the position at which it joined.
        Some(_) => Replica::new(folder.clone()).log_start()?.later(state.position),
    };
    for (&number, &length) in &state.shelf.files {
        folder.open_segment(number, length)?;
    }
    let is_leftover = |name: &Name| match name {
        Name::Segment(number) => !state.shelf.files.contains_key(number),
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
    Ok((journal, store))
}

/// The checkpoint comes last. So a folder without one is new only if it holds no more than the steps before it leave.
fn create(folder: &Folder, names: &[Name], tuning: Tuning, random: &mut fastrand::Rng) -> Result<()> {
    for &name in names {
        match name {
            Name::NextJournal | Name::NextCheckpoint => {}
            _ if name == Name::Journal(Position::START.generation) && Journal::is_untouched(folder)? => {}
            _ => return Err(Error::Missing { path: folder.path(Name::Checkpoint) }),
        }
    }
    State::empty().found(folder, tuning, random)
}
