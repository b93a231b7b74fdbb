//! Moving the tails to segment files, and in the same pass rewriting what is mostly dead or too finely cut.

use super::files::SegmentFiles;
use super::loader::Loader;
use super::queue::{StoredQueues, extents};
use super::read::Readable;
use super::sharing::Sharing;
use super::usage::{SPARSE_RATIO, by_file, is_sparse};
use crate::folder::Folder;
use crate::lane::{StoredLane, Tail};
use crate::segment::{EntryRef, Extent, Origin, SegmentWriter};
use crate::{QueueId, Result, Tuning};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Small extents are merged this many at a time, so a message is rewritten only a few times before its extent is large.
const MERGE_WIDTH: usize = 8;
/// They are merged sooner once their descriptions, of about this size, take as much memory as the tails may.
const CROWDED_MERGE_WIDTH: usize = 3;
const EXTENT_BYTES: u64 = 256;
/// One pass rewrites about this many tails' worth, so that it cannot hold up the store for long.
const REWRITE_TAILS_MAX: u64 = 4;

/// Is called between the steps of a pass, so that readers need not wait for its end.
pub(crate) type Pause<'a> = &'a mut dyn FnMut(Readable);

/// Which old extents a pass rewrites.
#[derive(Clone, Copy)]
pub(crate) enum Compaction<'a> {
    None,
    /// Those in mostly dead files, and those that are too finely cut.
    Usual,
    /// All in these files.
    Files(&'a BTreeSet<u64>),
}

impl Compaction<'_> {
    /// About how much a pass may rewrite.
    fn bytes_max(self, tuning: Tuning) -> u64 {
        match self {
            Self::None => 0,
            Self::Usual => tuning.tail_bytes * REWRITE_TAILS_MAX,
            Self::Files(_) => u64::MAX,
        }
    }
}

/// Some neighbouring extents of a lane, and perhaps its tail, to be written as one extent.
struct Rewrite {
    queue: QueueId,
    lane: u16,
    extents: Range<usize>,
    with_tail: bool,
}

impl Rewrite {
    fn lane_in<'a>(&self, queues: &'a mut StoredQueues) -> &'a mut StoredLane {
        queues.get_mut(&self.queue).expect("the plan was made from these queues").lane_mut(self.lane)
    }
}

/// Empties each tail into new files, and makes garbage of the files with nothing live. An error changes no extent.
pub(super) fn spill(
    queues: &mut StoredQueues,
    files: &mut SegmentFiles,
    folder: &Folder,
    tuning: Tuning,
    compaction: Compaction,
    sharing: &Sharing,
    pause: Pause,
) -> Result<()> {
    pause(Readable { queues, files });
    let rewrites = plan(queues, files, tuning, compaction);
    let mut loader = Loader::new(folder, files, queues, tuning.tail_bytes);
    let mut output = NewSegments { folder, files, tuning, sharing, lengths: BTreeMap::new(), shared: None };
    let written = match output.write(rewrites, queues, &mut loader, compaction.bytes_max(tuning), pause) {
        Ok(written) => written,
        Err(error) => {
            return output.lengths.keys().try_for_each(|&file| folder.remove(files.name(file))).and(Err(error));
        }
    };
    files.add(output.lengths);
    pause(Readable { queues, files });
    // Backwards, so that replacing extents does not shift those that an earlier rewrite names.
    for (rewrite, extents) in written.into_iter().rev() {
        let lane = rewrite.lane_in(queues);
        lane.extents.drain(rewrite.extents.clone());
        lane.extents.reserve_exact(extents.len());
        extents.into_iter().rev().for_each(|extent| lane.extents.insert(rewrite.extents.start, extent));
    }
    for lane in queues.values_mut().flat_map(|queue| &mut queue.lanes) {
        lane.tail = Tail::default();
        lane.extents.shrink_to_fit();
    }
    pause(Readable { queues, files });
    let live = by_file(queues, Extent::needed_bytes);
    files.retain(|file| live.contains_key(&file));
    Ok(())
}

/// Chooses the rewrites of one pass: every tail, and the old extents that `compaction` names and can afford.
fn plan(queues: &StoredQueues, files: &SegmentFiles, tuning: Tuning, compaction: Compaction) -> Vec<Rewrite> {
    let lanes = || queues.iter().flat_map(|(&id, queue)| queue.lanes.iter().map(move |lane| (id, lane)));
    // Tiny files join the one being written anyway, or each quiet checkpoint would leave another.
    let has_tails = lanes().any(|(_, lane)| lane.tail.bytes > 0);
    let tiny_bytes = if has_tails { tuning.own_file_bytes / SPARSE_RATIO } else { 0 };
    let wasteful = by_file(queues, Extent::needed_bytes).into_iter().filter_map(|(file, live)| {
        let length = files.lengths()[&file];
        (is_sparse(live, length) || length.max(live) < tiny_bytes).then_some(file)
    });
    let wasteful: BTreeSet<u64> = match compaction {
        Compaction::None => BTreeSet::new(),
        Compaction::Usual => wasteful.collect(),
        Compaction::Files(chosen) => chosen.clone(),
    };
    let (may_merge, mut budget) = (matches!(compaction, Compaction::Usual), compaction.bytes_max(tuning));
    let is_crowded = extents(queues).count() as u64 * EXTENT_BYTES >= tuning.tail_bytes;
    let width = if is_crowded { CROWDED_MERGE_WIDTH } else { MERGE_WIDTH };

    // The last rewrite may overdraw, or an extent larger than the budget would never be rewritten.
    let mut afford = |bytes: u64| {
        let left = budget.saturating_sub(bytes);
        std::mem::replace(&mut budget, left) > 0
    };
    let mut rewrites = Vec::new();
    for (queue, lane) in lanes() {
        let rewrite = |extents, with_tail| Rewrite { queue, lane: lane.summary.lane, extents, with_tail };
        let has_tail = lane.tail.bytes > 0;
        // What a merge refers to is mostly read once for many lanes, so that is counted only as it happens.
        let cost = |first: usize| lane.extents.range(first..).map(Extent::own_live_bytes).sum();
        let merge = mergeable(lane, tuning, width).filter(|&first| may_merge && has_tail && afford(cost(first)));
        let kept = merge.unwrap_or(lane.extents.len());
        for (position, extent) in lane.extents.range(..kept).enumerate() {
            if wasteful.contains(&extent.file) && !extent.damaged && afford(extent.needed_bytes()) {
                rewrites.push(rewrite(position..position + 1, false));
            }
        }
        if has_tail {
            rewrites.push(rewrite(kept..lane.extents.len(), true));
        }
    }
    rewrites
}

/// The files that one pass is writing.
struct NewSegments<'a> {
    folder: &'a Folder,
    /// The files from before the pass.
    files: &'a SegmentFiles,
    tuning: Tuning,
    sharing: &'a Sharing,
    /// The length of each new file by its number, or 0 until it is finished.
    lengths: BTreeMap<u64, u64>,
    /// The one file for all the lanes that have little to write, or share a message.
    shared: Option<SegmentWriter>,
}

impl NewSegments<'_> {
    /// Returns the extents that each rewrite has made. Of `queues` it changes only which extents count as damaged.
    /// Once `bytes_max` have been read back, the remaining extents stay as they are.
    fn write(
        &mut self,
        rewrites: Vec<Rewrite>,
        queues: &mut StoredQueues,
        loader: &mut Loader,
        bytes_max: u64,
        pause: Pause,
    ) -> Result<Vec<(Rewrite, Vec<Extent>)>> {
        let mut written = Vec::new();
        for mut rewrite in rewrites {
            pause(Readable { queues, files: self.files });
            let lane = rewrite.lane_in(queues);
            if loader.read_bytes() >= bytes_max {
                rewrite.extents.start = rewrite.extents.end;
            }
            let old = loader.load(lane.extents.range(rewrite.extents.clone())).unwrap_or_else(|error| {
                tracing::error!("{error}; these messages stay where they are");
                lane.extents.range_mut(rewrite.extents.clone()).for_each(|extent| extent.damaged = true);
                rewrite.extents.start = rewrite.extents.end;
                Vec::new()
            });
            let tail = rewrite.with_tail.then_some(&lane.tail);
            let bytes: u64 = old.iter().map(|(it, _)| it.message.footprint()).chain(tail.map(|it| it.bytes)).sum();
            let sharing = self.sharing;
            let entries = || {
                let new = tail.into_iter().flat_map(|tail| tail.items_from(0));
                let old = old.iter().map(|(entry, origin)| (entry.borrowed(), *origin));
                old.chain(new.map(|entry| (entry, sharing.origin(entry.message))))
            };
            let is_apart = bytes >= self.tuning.own_file_bytes && entries().all(|(_, origin)| origin.is_none());
            written.push((rewrite, self.append(entries(), is_apart)?));
        }
        self.shared.take().map_or(Ok(()), |writer| self.finish(writer))?;
        Ok(written)
    }

    fn append<'e>(
        &mut self,
        entries: impl Iterator<Item = (EntryRef<'e>, Option<Origin>)>,
        is_apart: bool,
    ) -> Result<Vec<Extent>> {
        if !is_apart {
            let shared = self.shared.take().map_or_else(|| self.create(), Ok)?;
            return self.shared.insert(shared).append(entries);
        }
        let mut writer = self.create()?;
        let extents = writer.append(entries)?;
        self.finish(writer).map(|()| extents)
    }

    fn create(&mut self) -> Result<SegmentWriter> {
        let number = self.files.next_number() + self.lengths.len() as u64;
        self.lengths.insert(number, 0);
        SegmentWriter::create(self.folder, self.files.name(number), number, self.tuning.block_bytes)
    }

    fn finish(&mut self, writer: SegmentWriter) -> Result<()> {
        let number = writer.number();
        let (file, length) = writer.finish()?;
        self.lengths.insert(number, length);
        if self.files.is_scratch() { Ok(()) } else { file.sync() }
    }
}

/// The first of the lane's last extents that should join its tail. A slow, steady queue would
/// otherwise gain one small extent, and the memory to describe it, at every checkpoint.
fn mergeable(lane: &StoredLane, tuning: Tuning, width: usize) -> Option<usize> {
    let (mut taken, mut bytes, mut best) = (0, 0, None);
    let mut tier_bytes = lane.tail.bytes;
    for (position, extent) in lane.extents.iter().enumerate().rev() {
        let live_bytes = extent.live_block_bytes();
        if extent.damaged || live_bytes > 2 * tier_bytes || live_bytes >= tuning.own_file_bytes / 2 {
            break;
        }
        (taken, bytes) = (taken + 1, bytes + live_bytes);
        // As in adding one to a number: a full tier carries into the next.
        if taken % (width - 1) == 0 {
            (best, tier_bytes) = (Some(position), lane.tail.bytes + bytes);
        }
    }
    best
}
