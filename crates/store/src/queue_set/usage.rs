//! How much of each segment file is still live, and so which files are worth rewriting.

use super::files::SegmentFiles;
use super::queue::{StoredQueues, extents};
use crate::segment::Extent;
use std::collections::{BTreeMap, BTreeSet};

/// A file is rewritten once less than one part in this many is live, which adds at most a third to the writes.
pub(super) const SPARSE_RATIO: u64 = 4;
/// On a disk that is all but full, a file is worth rewriting once one part in this many is dead, or this much.
const RECLAIM_RATIO: u64 = 16;
const RECLAIM_BYTES: u64 = 32 << 10;

/// About how much rewriting the mostly dead files would free.
pub(super) fn sparse_bytes(queues: &StoredQueues, files: &SegmentFiles) -> u64 {
    let sparse = sound_files(queues, files).filter(|&(_, live, length)| is_sparse(live, length));
    sparse.map(|(_, live, length)| length - live).sum()
}

/// About how much more the files would take if no extent shared a message with another.
pub(super) fn saved_bytes(queues: &StoredQueues, files: &SegmentFiles) -> u64 {
    by_file(queues, Extent::live_bytes)
        .into_iter()
        .map(|(file, live)| live.saturating_sub(files.lengths()[&file]))
        .sum()
}

/// The files that give back most for what they have to copy, which is at most `live_bytes_max` in all.
pub(super) fn most_dead_files(queues: &StoredQueues, files: &SegmentFiles, mut live_bytes_max: u64) -> BTreeSet<u64> {
    let is_worth = |&(_, live, length): &(u64, u64, u64)| live + (length / RECLAIM_RATIO).min(RECLAIM_BYTES) < length;
    let mut sizes = Vec::from_iter(sound_files(queues, files).filter(is_worth));
    sizes.sort_by_key(|&(_, live, length)| (live << 16) / length);
    sizes.retain(|&(_, live, _)| live_bytes_max.checked_sub(live).map(|left| live_bytes_max = left).is_some());
    sizes.into_iter().map(|(file, ..)| file).collect()
}

/// The number, the live bytes and the length of each file that can be read.
fn sound_files(queues: &StoredQueues, files: &SegmentFiles) -> impl Iterator<Item = (u64, u64, u64)> {
    let mut live = by_file(queues, Extent::needed_bytes);
    for extent in extents(queues).filter(|extent| extent.damaged) {
        live.remove(&extent.file);
    }
    live.into_iter().map(|(file, live)| (file, live, files.lengths()[&file]))
}

pub(super) fn is_sparse(live_bytes: u64, file_bytes: u64) -> bool {
    live_bytes * SPARSE_RATIO < file_bytes
}

/// The sum of `bytes_of` over the extents in each file.
pub(super) fn by_file(queues: &StoredQueues, bytes_of: fn(&Extent) -> u64) -> BTreeMap<u64, u64> {
    let mut live = BTreeMap::new();
    for extent in extents(queues) {
        *live.entry(extent.file).or_default() += bytes_of(extent);
    }
    live
}
