//! Moving the tails to segment files, and in the same pass rewriting what is mostly dead or too finely cut.

use super::Shelf;
use crate::folder::Folder;
use crate::lane::{Lane, Tail};
use crate::segment::{Extent, Item, SegmentWriter};
use crate::{QueueId, Result, Tuning};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// A file is rewritten once less than one part in this many is live, which adds at most a third to the writes.
const SPARSE_RATIO: u64 = 4;
/// Small extents are merged this many at a time, so a message is rewritten only a few times before its extent is large.
const MERGE_WIDTH: usize = 8;
/// One pass rewrites about this many tails' worth, so that it cannot hold up the store for long.
const REWRITE_TAILS_MAX: u64 = 4;

/// Some neighbouring extents of a lane, and perhaps its tail, to be written as one extent.
struct Job {
    queue: QueueId,
    lane: u16,
    extents: Range<usize>,
    with_tail: bool,
}

/// The files that one pass is writing.
struct Output<'a> {
    folder: &'a Folder,
    tuning: Tuning,
    /// The length of each, once it is finished.
    files: BTreeMap<u64, u64>,
    shared: Option<(u64, SegmentWriter)>,
}

impl Shelf {
    /// Leaves every tail empty and every new file synced. After an error the shelf is as it was.
    pub fn spill(&mut self, folder: &Folder, tuning: Tuning) -> Result<()> {
        match self.spill_once(folder, tuning, tuning.tail_bytes * REWRITE_TAILS_MAX) {
            // Rewriting takes room before it gives any, and must not keep wholly dead files from being deleted.
            Err(error) if error.is_disk_full() => {
                self.spill_once(folder, tuning, 0)?;
                // Trying again at once would only fail again.
                self.sparse_bytes = 0;
                Ok(())
            }
            outcome => outcome,
        }
    }

    pub fn measure_sparse_files(&mut self) {
        let mut live = self.live_bytes_by_file();
        for extent in self.extents().filter(|extent| extent.damaged) {
            live.remove(&extent.file);
        }
        let sparse = live.into_iter().filter(|&(file, live)| self.is_sparse(file, live));
        self.sparse_bytes = sparse.map(|(file, live)| self.files[&file] - live).sum();
    }

    fn spill_once(&mut self, folder: &Folder, tuning: Tuning, rewrite_bytes: u64) -> Result<()> {
        let mut output = Output { folder, tuning, files: BTreeMap::new(), shared: None };
        let written = match self.write(self.plan(tuning, rewrite_bytes), &mut output) {
            Ok(written) => written,
            Err(error) => {
                return output.files.keys().try_for_each(|&file| folder.remove(self.name(file))).and(Err(error));
            }
        };
        // Backwards, so that replacing extents does not shift those that an earlier job names.
        for (job, extents) in written.into_iter().rev() {
            let lane = self.queue_mut(job.queue).lane_mut(job.lane);
            lane.extents.drain(job.extents.clone());
            extents.into_iter().rev().for_each(|extent| lane.extents.insert(job.extents.start, extent));
        }
        self.queues.values_mut().flat_map(|queue| &mut queue.lanes).for_each(|lane| lane.tail = Tail::default());
        (self.tail_bytes, self.dead_bytes, self.is_in_demand) = (0, 0, false);
        self.sharing = Default::default();
        self.next_file += output.files.len() as u64;
        self.files.append(&mut output.files);
        self.filter_bytes = self.extents().map(Extent::cached_bytes).sum();

        let live = self.live_bytes_by_file();
        self.garbage.extend(self.files.keys().filter(|file| !live.contains_key(file)));
        self.files.retain(|file, _| live.contains_key(file));
        self.measure_sparse_files();
        Ok(())
    }

    fn extents(&self) -> impl Iterator<Item = &Extent> {
        self.queues.values().flat_map(|queue| &queue.lanes).flat_map(|lane| &lane.extents)
    }

    fn is_sparse(&self, file: u64, live_bytes: u64) -> bool {
        live_bytes * SPARSE_RATIO < self.files[&file]
    }

    fn live_bytes_by_file(&self) -> BTreeMap<u64, u64> {
        let mut live = BTreeMap::new();
        for extent in self.extents() {
            *live.entry(extent.file).or_default() += extent.live_bytes();
        }
        live
    }

    fn plan(&self, tuning: Tuning, mut budget: u64) -> Vec<Job> {
        // Tiny files join the one being written anyway, or each quiet checkpoint would leave another.
        let tiny_bytes = if self.tail_bytes > 0 { tuning.own_file_bytes / SPARSE_RATIO } else { 0 };
        let is_wasteful = |file: &u64, live: u64| self.is_sparse(*file, live) || self.files[file] < tiny_bytes;
        let wasteful: BTreeSet<u64> = self
            .live_bytes_by_file()
            .into_iter()
            .filter(|(file, live)| is_wasteful(file, *live))
            .map(|(file, _)| file)
            .collect();

        // The last job may overdraw, or an extent larger than the budget would never be rewritten.
        let mut afford = |bytes: u64| {
            let left = budget.saturating_sub(bytes);
            std::mem::replace(&mut budget, left) > 0
        };
        let mut jobs = Vec::new();
        for (&queue, lane) in self.queues.iter().flat_map(|(id, queue)| queue.lanes.iter().map(move |lane| (id, lane)))
        {
            let job = |extents, with_tail| Job { queue, lane: lane.summary.lane, extents, with_tail };
            let merge = mergeable(lane, tuning).filter(|&(_, bytes)| afford(bytes));
            let kept = merge.map_or(lane.extents.len(), |(first, _)| first);
            for (position, extent) in lane.extents.range(..kept).enumerate() {
                if wasteful.contains(&extent.file) && !extent.damaged && afford(extent.live_bytes()) {
                    jobs.push(job(position..position + 1, false));
                }
            }
            if lane.tail.bytes > 0 {
                jobs.push(job(kept..lane.extents.len(), true));
            }
        }
        jobs
    }

    fn write(&mut self, jobs: Vec<Job>, output: &mut Output) -> Result<Vec<(Job, Vec<Extent>)>> {
        let mut written = Vec::new();
        for mut job in jobs {
            let old = self.load(output.folder, &job).unwrap_or_else(|error| {
                tracing::error!("{error}; these messages stay where they are");
                let lane = self.queue_mut(job.queue).lane_mut(job.lane);
                lane.extents.range_mut(job.extents.clone()).for_each(|extent| extent.damaged = true);
                job.extents.start = job.extents.end;
                Vec::new()
            });
            let tail = job.with_tail.then(|| &self.lane_of(&job).tail);
            let bytes = old.iter().map(|item| item.message.footprint()).chain(tail.map(|tail| tail.bytes)).sum::<u64>();
            let old = old.iter().map(|item| (item.number, item.due_at, &item.message));
            let items = old.chain(tail.into_iter().flat_map(|tail| tail.items_from(0)));

            let extents = if bytes >= output.tuning.own_file_bytes {
                let (file, mut writer) = self.create_file(output)?;
                let extents = writer.append(items)?;
                self.finish_file(file, writer, output)?;
                extents
            } else {
                let shared = output.shared.take().map_or_else(|| self.create_file(output), Ok)?;
                output.shared.insert(shared).1.append(items)?
            };
            written.push((job, extents));
        }
        if let Some((file, writer)) = output.shared.take() {
            self.finish_file(file, writer, output)?;
        }
        Ok(written)
    }

    fn lane_of(&self, job: &Job) -> &Lane {
        self.queues[&job.queue].lane(job.lane).expect("planned from this shelf")
    }

    fn load(&self, folder: &Folder, job: &Job) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for extent in self.lane_of(job).extents.range(job.extents.clone()) {
            extent.scan(&folder.open(self.name(extent.file))?, 0, &mut |item| {
                let next = item.number + 1;
                items.push(item);
                Some(next)
            })?;
        }
        Ok(items)
    }

    fn create_file(&self, output: &mut Output) -> Result<(u64, SegmentWriter)> {
        let file = self.next_file + output.files.len() as u64;
        output.files.insert(file, 0);
        Ok((file, SegmentWriter::create(output.folder, self.name(file), file, output.tuning.block_bytes)?))
    }

    fn finish_file(&self, number: u64, writer: SegmentWriter, output: &mut Output) -> Result<()> {
        let (file, length) = writer.finish()?;
        output.files.insert(number, length);
        if self.scratch { Ok(()) } else { file.sync() }
    }
}

/// The first of the lane's last extents that should join its tail, and their size. A slow, steady queue would
/// otherwise gain one small extent, and the memory to describe it, at every checkpoint.
fn mergeable(lane: &Lane, tuning: Tuning) -> Option<(usize, u64)> {
    let (mut taken, mut bytes, mut best) = (0, 0, None);
    let mut tier_bytes = lane.tail.bytes;
    for (position, extent) in lane.extents.iter().enumerate().rev() {
        let live_bytes = extent.live_block_bytes();
        if extent.damaged || live_bytes > 2 * tier_bytes || live_bytes >= tuning.own_file_bytes / 2 {
            break;
        }
        (taken, bytes) = (taken + 1, bytes + live_bytes);
        // As in adding one to a number: a full tier carries into the next.
        if taken % (MERGE_WIDTH - 1) == 0 {
            (best, tier_bytes) = (Some((position, bytes)), lane.tail.bytes + bytes);
        }
    }
    best
}
