//! The disk alarm, and the space that lets consumers go on when something else fills the disk.

use super::memory;
use crate::node::{MOVES_RESERVE_BYTES, Node};
use leveret_broker::{DISK_RESERVE_BYTES, DISK_TIGHT_BYTES};
use leveret_store::disk::private_file;
use leveret_store::pipeline::DiskSpace;
use leveret_store::{Pace, Release, Result, Store, Tuning};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fs, mem};

/// Publishers go on once there is this much more than the limit, so that the alarm does not flap.
const MARGIN_BYTES: u64 = 4 << 20;
/// What a checkpoint leaves free for the journal while it is written.
const MEANWHILE_BYTES: u64 = 8 << 20;
/// The size of a file that only holds space, and is deleted when less than that is free.
const BALLAST_BYTES: u64 = 32 << 20;
/// Lost and found gives up its space this far above the limit, since its files go only with the next checkpoint.
const LOST_MARGIN_BYTES: u64 = 48 << 20;
const BALLAST: &str = "ballast";
/// A checkpoint that does not fit takes all the free space before it fails, so it is not tried with every batch.
const CHECKPOINT_RETRY: Duration = Duration::from_secs(1);
/// Each pass is a checkpoint, and the store applies nothing meanwhile.
const RECLAIM_PASSES_MAX: usize = 4;
/// Dead bytes alone must not keep an alarm up, so this much of partly dead files is rewritten each second.
const ALARM_RECLAIM_BYTES: u64 = 32 << 20;
/// Free space is measured after this much has been written, or this long has passed.
const MEASURE_BYTES: u64 = 2 << 20;
const TEND_INTERVAL: Duration = Duration::from_millis(250);

const _: () = assert!(MOVES_RESERVE_BYTES < DISK_TIGHT_BYTES, "moves must be rationed before they stop");
const _: () = assert!(BALLAST_BYTES < MOVES_RESERVE_BYTES, "moves must stop before the ballast is given up");
const _: () =
    assert!(2 * BALLAST_BYTES < DISK_RESERVE_BYTES + MARGIN_BYTES, "dropping the ballast must not end the alarm");

pub struct DiskWatch {
    node: Arc<Node>,
    /// `None` until the ballast file has first been made or deleted.
    has_ballast: Option<bool>,
    last_free_bytes: u64,
    /// When the store last found the disk full, unless it has succeeded since.
    failed_at: Option<Instant>,
    /// When the store last found no file to reclaim.
    sought_at: Option<Instant>,
    unmeasured_bytes: u64,
    tended_at: Instant,
}

impl DiskWatch {
    pub fn new(node: Arc<Node>, free_bytes: u64) -> Self {
        let (has_ballast, failed_at, tended_at) = (None, None, Instant::now());
        let mut watch =
            Self { node, has_ballast, last_free_bytes: 0, failed_at, sought_at: None, unmeasured_bytes: 0, tended_at };
        watch.note(free_bytes, 0, journal_file_bytes());
        watch
    }

    /// A checkpoint that has to wait for space raises the alarm too.
    fn maintain_if_it_fits(&mut self, store: &mut Store, pace: Pace) -> Result<Option<Release>> {
        if self.failed_at.is_some_and(|at| at.elapsed() < CHECKPOINT_RETRY) {
            return Ok(None);
        }
        let gauge = &self.node.free_disk;
        let (free_bytes, is_alarmed) = (gauge.bytes.load(Relaxed), gauge.is_alarmed.load(Relaxed));
        let is_tight = (self.spare_bytes(free_bytes) < 0 && store.dead_bytes() + self.surplus_journal_bytes() > 0)
            || free_bytes < DISK_RESERVE_BYTES + MEANWHILE_BYTES + store.owed_bytes() + store.journal_growth_bytes();
        let pace = if is_tight || is_alarmed { Pace::Idle } else { pace };
        let outcome = match store.maintain(pace) {
            Ok(None) if free_bytes < tight_bytes(store) && self.is_time_to_reclaim() => {
                let reclaimed = reclaim(store);
                self.sought_at.take_if(|_| matches!(reclaimed, Ok(Some(_))));
                reclaimed
            }
            Ok(None) if is_alarmed && self.is_time_to_reclaim() => {
                store.reclaim(room_to_copy(free_bytes, store).min(ALARM_RECLAIM_BYTES))
            }
            outcome => outcome,
        };
        let cause = match outcome {
            Err(error) if error.is_disk_full() => error,
            outcome => {
                self.failed_at = None;
                return outcome;
            }
        };
        if self.failed_at.replace(Instant::now()).is_none() {
            tracing::warn!("{cause}; the checkpoint waits until consumers or an operator make room");
        }
        self.measure(store).map(|_| None)
    }

    /// A search for a file looks at every extent, so one that found nothing is not repeated at once.
    fn is_time_to_reclaim(&mut self) -> bool {
        let is_time = self.sought_at.is_none_or(|at| at.elapsed() >= CHECKPOINT_RETRY);
        self.sought_at = if is_time { Some(Instant::now()) } else { self.sought_at };
        is_time
    }

    fn measure(&mut self, store: &Store) -> Result<u64> {
        self.unmeasured_bytes = 0;
        let free_bytes = store.free_bytes()?;
        self.node.journal_growth.store(store.journal_growth_bytes(), Relaxed);
        self.note(free_bytes, store.promised_bytes(), coming_bytes(store));
        self.share(free_bytes, store);
        Ok(free_bytes)
    }

    /// Records a measurement, and sets or clears the alarm. The copies of fan-outs may take `promised_bytes` more.
    ///
    /// Whatever the limit, the reserve must remain after `coming_bytes`, or the last message could leave no room to move.
    fn note(&mut self, free_bytes: u64, promised_bytes: u64, coming_bytes: u64) {
        let is_stuck = self.failed_at.is_some() || self.node.has_full_journal();
        let gauge = &self.node.free_disk;
        // The engine reads this as soon as anything is announced, so it comes first.
        gauge.bytes.store(free_bytes, Relaxed);
        self.node.set_spent_disk(is_stuck || free_bytes < MOVES_RESERVE_BYTES);
        let (limit, was_short) = (gauge.limit_bytes.load(Relaxed), gauge.is_alarmed.load(Relaxed));
        let promised_bytes = promised_bytes.max((DISK_RESERVE_BYTES + coming_bytes).saturating_sub(limit));
        let enough = limit.saturating_add(if was_short { MARGIN_BYTES } else { 0 });
        let is_short = free_bytes.saturating_sub(promised_bytes) < enough || is_stuck;
        if is_short != was_short {
            let verdict = if is_short { "set: publishers are blocked" } else { "cleared" };
            let (free, limit) = (free_bytes >> 20, limit >> 20);
            let promised = match promised_bytes >> 20 {
                0 => String::new(),
                promised => format!(", {promised} MiB is promised to the journal and to messages that are held"),
            };
            tracing::warn!("disk alarm {verdict}; {free} MiB is free{promised}, and the limit is {limit} MiB");
            gauge.is_alarmed.store(is_short, Relaxed);
            self.node.announce();
        }
    }

    /// Tells lost and found how much space it has. What it has already given up counts as free, and what is
    /// promised counts as taken.
    fn share(&mut self, free_bytes: u64, store: &Store) {
        let spare = self.spare_bytes(match store.promised_bytes() {
            0 => free_bytes + store.dead_bytes(),
            promised => free_bytes.saturating_sub(promised),
        });
        // Nothing is given up for space that the next checkpoint takes from the journal.
        let returning_bytes = self.surplus_journal_bytes().saturating_sub(store.owed_bytes());
        let spare = spare.max(spare.saturating_add_unsigned(returning_bytes).min(0));
        self.node.set_disk_shares(free_bytes, spare, store.owed_bytes());
    }

    fn surplus_journal_bytes(&self) -> u64 {
        self.node.surplus_journal_files.load(Relaxed) * journal_file_bytes()
    }

    /// How much of `free_bytes` lost and found may take. If this is negative, it must give that much up.
    fn spare_bytes(&self, free_bytes: u64) -> i64 {
        // An operator who raises the limit to block publishers for a while does not mean to discard what is kept.
        let limit = self.node.free_disk.limit_bytes.load(Relaxed).min(self.node.configured_disk_limit);
        free_bytes.cast_signed().saturating_sub_unsigned(limit.saturating_add(LOST_MARGIN_BYTES))
    }

    /// Makes or deletes the ballast file. A start does not wait for this, which takes some file systems milliseconds.
    fn tend_ballast(&mut self, free_bytes: u64) {
        let gauge = &self.node.free_disk;
        let (limit, is_short) = (gauge.limit_bytes.load(Relaxed), gauge.is_alarmed.load(Relaxed));
        let least_bytes = limit.max(DISK_RESERVE_BYTES + journal_file_bytes());
        // Whatever is still filling the disk would take the ballast's space too.
        let is_falling = free_bytes < mem::replace(&mut self.last_free_bytes, free_bytes);
        if free_bytes < BALLAST_BYTES {
            if !is_falling {
                self.set_ballast(false);
            }
        } else if !is_short && free_bytes - BALLAST_BYTES >= least_bytes.saturating_add(MARGIN_BYTES) {
            self.set_ballast(true);
        }
    }

    /// The broker works without ballast, so a failure is only logged.
    fn set_ballast(&mut self, is_wanted: bool) {
        if self.has_ballast.replace(is_wanted) == Some(is_wanted) {
            return;
        }
        let path = self.node.data_dir.join(BALLAST);
        if is_wanted {
            let file = private_file().write(true).create(true).truncate(false).open(&path);
            if let Err(error) = file.and_then(|file| fs4::FileExt::allocate(&file, BALLAST_BYTES)) {
                tracing::warn!("cannot set disk space aside in {}: {error}", path.display());
            }
        } else if fs::remove_file(&path).is_ok() {
            tracing::warn!("the disk is nearly full: deleted {}, so that consumers can go on", path.display());
        }
    }
}

fn journal_file_bytes() -> u64 {
    Tuning::default().journal_file_bytes
}

/// What the folder may yet grow by with no further message: the copies that it owes, and the rest of the journal's file.
fn coming_bytes(store: &Store) -> u64 {
    store.promised_bytes().max(store.owed_bytes()) + store.journal_growth_bytes()
}

/// With less than this free, moves are rationed.
fn tight_bytes(store: &Store) -> u64 {
    DISK_TIGHT_BYTES + store.journal_growth_bytes()
}

fn room_to_copy(free_bytes: u64, store: &Store) -> u64 {
    free_bytes.saturating_sub(store.owed_bytes() + MEANWHILE_BYTES)
}

/// Rewrites files that are partly dead, until moves have room for a while.
fn reclaim(store: &mut Store) -> Result<Option<Release>> {
    let mut release = None;
    for _ in 0..RECLAIM_PASSES_MAX {
        let free_bytes = store.free_bytes()?;
        let room = room_to_copy(free_bytes, store);
        match (free_bytes < tight_bytes(store) + MEANWHILE_BYTES).then(|| store.reclaim(room)).transpose()?.flatten() {
            Some(latest) => release = Some(latest),
            None => break,
        }
    }
    Ok(release)
}

impl DiskSpace for DiskWatch {
    fn note_applied(&mut self, store: &Store, bytes: u64) {
        self.unmeasured_bytes += bytes;
        if self.unmeasured_bytes >= MEASURE_BYTES {
            // If this fails, so will the next measurement in `maintain`, which can report it.
            drop(self.measure(store));
            memory::give_back_if_tight(&self.node);
        }
    }

    fn maintain(&mut self, store: &mut Store, pace: Pace) -> Result<Option<Release>> {
        let release = self.maintain_if_it_fits(store, pace)?;
        if release.is_some() || self.tended_at.elapsed() >= TEND_INTERVAL {
            self.tended_at = Instant::now();
            let free_bytes = self.measure(store)?;
            self.tend_ballast(free_bytes);
            self.node.set_index_memory(store.index_bytes());
            memory::give_back_if_tight(&self.node);
        }
        Ok(release)
    }
}
