//! The state that committed batches add up to.

use crate::checkpoint::{DurableState, LastCheckpoint};
use crate::disk::NoDisk;
use crate::early::EarlyReads;
use crate::folder::{Folder, Name};
use crate::lane::StoredLane;
use crate::queue_set::{Compaction, QueueSet, Readable};
use crate::segment::LaneEntry;
use crate::validate::{Validity, countable};
use crate::{
    Batch, BatchId, Books, DefinitionId, Error, LaneSummary, Pace, Page, Position, QueueId, Record, Release, Result,
    Snapshot, Tuning,
};
use std::mem;
use std::sync::Arc;
use std::vec;

/// An entry of a cluster's log counts as at least this much journal, since it may have had a frame to itself.
const ENTRY_BYTES_MIN: u64 = 4096;
/// When idle, a checkpoint is worth taking for this fraction of what would force one.
const IDLE_DIVISOR: u64 = 128;
/// A checkpoint lists every definition and file. A backlog is spilled early only once it has this much for each of
/// them, which keeps checkpoints a small part of the work, and a long backlog in few files.
const BACKLOG_BYTES_PER_DEFINITION: u64 = 2 << 10;
const BACKLOG_BYTES_PER_FILE: u64 = 48 << 10;

pub struct Store {
    folder: Folder,
    tuning: Tuning,
    pub(crate) state: DurableState,
    scratch: QueueSet,
    checkpointed: LastCheckpoint,
    /// Each [`Snapshot`] of this store holds a clone, and no segment is deleted meanwhile.
    pins: Arc<()>,
    /// How much of a cluster's log has been applied since the checkpoint.
    applied_bytes: u64,
    /// A checkpoint failed after its spill, which took away the signs that it was due.
    owes_checkpoint: bool,
    /// The pace of the last [`Release`].
    released_at: Pace,
    early: EarlyReads,
}

/// What an engine needs to know of a queue in order to serve it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct QueueSummary {
    pub books: Books,
    pub next_number: u64,
    /// When the latest message came.
    pub last_at: u64,
    pub lanes: Vec<LaneSummary>,
    /// About how much of the disk the queue takes.
    pub bytes: u64,
    /// False if no message has an id.
    pub may_have_keys: bool,
    /// False if no message is one that another queue has the bytes of.
    pub may_share: bool,
}

impl Store {
    pub(crate) fn new(folder: Folder, tuning: Tuning, mut state: DurableState) -> Self {
        state.durable.measure_files();
        Self {
            folder,
            tuning,
            checkpointed: LastCheckpoint::of(&state),
            pins: Arc::default(),
            applied_bytes: 0,
            state,
            scratch: QueueSet::scratch(),
            owes_checkpoint: false,
            released_at: Pace::Busy,
            early: EarlyReads::default(),
        }
    }

    /// A store that holds nothing and has no disk, for building an engine that will commit nothing.
    pub fn empty() -> Self {
        Self::new(Folder(Arc::new(NoDisk)), Tuning::default(), DurableState::empty())
    }

    /// The epoch for the next engine.
    pub fn next_epoch(&self) -> u64 {
        self.state.last_batch.epoch + 1
    }

    pub fn next_definition(&self) -> DefinitionId {
        DefinitionId(self.state.next_definition)
    }

    /// Every definition, in the order in which they were first made.
    pub fn definitions(&self) -> impl Iterator<Item = (DefinitionId, &[u8])> {
        self.state.definitions.iter().map(|(&id, body)| (id, body.as_slice()))
    }

    /// The queue as the next engine must take it: after a crash, every message may have been seen.
    pub fn queue(&self, id: QueueId) -> QueueSummary {
        let set = if id.is_durable() { &self.state.durable } else { &self.scratch };
        let Some(queue) = set.queues.get(&id) else { return QueueSummary::default() };
        let seen_below = if self.state.stopped { 0 } else { queue.next_number };
        let lanes = queue.lanes.iter().map(|lane| lane.summary);
        let lanes = lanes.map(|lane| LaneSummary { seen_below: lane.seen_below.max(seen_below), ..lane }).collect();
        let (bytes, may_have_keys) = (queue.bytes(), queue.lanes.iter().any(StoredLane::may_have_keys));
        let (books, next_number, last_at) = (queue.books.clone(), queue.next_number, queue.last_at);
        QueueSummary { books, next_number, last_at, lanes, bytes, may_have_keys, may_share: set.may_share(queue) }
    }

    /// The sum of the books of every durable queue that was deleted.
    pub fn closed_books(&self) -> &Books {
        &self.state.durable.closed_books
    }

    /// About how much of the segment files the next checkpoint will give back.
    pub fn dead_bytes(&self) -> u64 {
        self.state.durable.dead_bytes()
    }

    pub fn free_bytes(&self) -> Result<u64> {
        let disk = &self.folder.0;
        disk.free_bytes().map_err(|cause| Error::Io { path: disk.root().into(), action: "measure free space", cause })
    }

    /// Applies the batches that one [`crate::Journal::commit`] made safe, given the position that it returned.
    pub fn apply(&mut self, batches: impl IntoIterator<Item = Batch>, position: Position) -> Vec<Page> {
        let mut pages = Vec::new();
        for batch in batches {
            let applied = self.apply_durable(batch.id, batch.records).and_then(|()| self.apply_records(batch.scratch));
            applied.expect("an engine's records make sense");
            for read in batch.reads.into_iter().filter(|read| self.early.withdraw(read)) {
                let set = if read.queue.is_durable() { &mut self.state.durable } else { &mut self.scratch };
                pages.push(set.read(&self.folder, self.tuning, read));
            }
        }
        self.state.position = position;
        pages
    }

    /// For a new engine.
    pub fn set_early_reads(&mut self, early: EarlyReads) {
        self.early = early;
    }

    /// As [`Self::apply`], for a batch that was read back. After an error the store must not be used.
    pub(crate) fn replay(&mut self, batch: Batch, position: Position) -> Validity {
        self.state.position = position;
        self.apply_durable(batch.id, batch.records)
    }

    /// Spills and checkpoints if it is time to. After [`Error::is_disk_full`] the store is sound, and can try again.
    ///
    /// One call does a bounded amount. At [`Pace::Idle`], call again for as long as it returns a [`Release`].
    pub fn maintain(&mut self, pace: Pace) -> Result<Option<Release>> {
        // A step that finds the disk full must not keep a later step from freeing space.
        let shortage = |outcome: Result<Option<Release>>| match outcome {
            Err(error) if !error.is_disk_full() => Err(error),
            outcome => Ok(outcome),
        };
        let scratch = shortage(self.spill_scratch(pace).map(|()| None))?;
        if !self.owes_checkpoint {
            self.remove_garbage()?;
        }
        let is_due = self.owes_checkpoint || self.is_due(&self.state.durable, self.journal_bytes(), pace);
        match shortage(is_due.then(|| self.checkpoint(pace)).transpose())? {
            Ok(Some(release)) => Ok(Some(release)),
            _ if pace == Pace::Idle && self.released_at == Pace::Busy => Ok(Some(self.release(pace))),
            outcome => outcome.and(scratch),
        }
    }

    /// For a disk that is all but full: rewrites files that are partly dead, which hold about `bytes_max` that is live.
    ///
    /// Many queues share a file, and moves take from the head of each. Without this, moves could use up the disk
    /// before any file is dead enough to go.
    pub fn reclaim(&mut self, bytes_max: u64) -> Result<Option<Release>> {
        let files = self.state.durable.most_dead_files(bytes_max);
        // A file that is pinned would stay beside its copy.
        let is_worth = !files.is_empty() && Arc::strong_count(&self.pins) == 1;
        is_worth.then(|| self.checkpoint_with(Compaction::Files(&files), Pace::Idle)).transpose()
    }

    pub fn checkpoint(&mut self, pace: Pace) -> Result<Release> {
        self.checkpoint_with(Compaction::Usual, pace)
    }

    fn checkpoint_with(&mut self, compaction: Compaction, pace: Pace) -> Result<Release> {
        let Self { folder, tuning, state, scratch, early, .. } = self;
        early.allow(tuning.tail_bytes);
        let mut pause = |durable: Readable| answer_early(early, folder, durable, scratch.readable());
        state.durable.spill(folder, *tuning, compaction, &mut pause)?;
        self.owes_checkpoint = true;
        // Without this, a power cut could keep the new checkpoint yet lose the names of the segments in it.
        self.folder.sync()?;
        self.state.write(&self.folder)?;
        (self.checkpointed, self.applied_bytes) = (LastCheckpoint::of(&self.state), 0);
        self.remove_garbage()?;
        self.owes_checkpoint = false;
        Ok(self.release(pace))
    }

    /// About how much more than now the folder would take after a checkpoint, with a copy of each message for each of
    /// its queues. It comes to that when they move their messages on, each by itself.
    pub fn promised_bytes(&self) -> u64 {
        let (durable, scratch) = (&self.state.durable, &self.scratch);
        let taken_bytes = durable.tail_memory_bytes() + durable.saved_bytes() + scratch.saved_bytes();
        let freed_bytes = self.journal_bytes() + durable.dead_bytes() + scratch.dead_bytes().min(scratch.saved_bytes());
        taken_bytes.saturating_sub(freed_bytes)
    }

    /// What has yet to be copied into segments.
    pub fn owed_bytes(&self) -> u64 {
        self.state.durable.tail_memory_bytes() + self.scratch.tail_memory_bytes()
    }

    /// About the memory that says where the messages in segments are, as of the last checkpoint.
    pub fn index_bytes(&self) -> u64 {
        self.state.durable.index_bytes + self.scratch.index_bytes
    }

    /// How much the journal may yet grow before a checkpoint can free its file. In a cluster, always a whole file.
    pub fn journal_growth_bytes(&self) -> u64 {
        let written_bytes = if self.state.applied_state.is_some() { 0 } else { self.state.position.offset };
        self.tuning.journal_file_bytes.saturating_sub(written_bytes)
    }

    /// Whether the tails take all the memory that they may, so that [`Self::maintain`] should not be put off.
    pub fn has_full_tails(&self) -> bool {
        self.tail_memory_bytes() >= self.tuning.tail_bytes
    }

    pub(crate) fn has_overfull_tails(&self) -> bool {
        self.tail_memory_bytes() >= 2 * self.tuning.tail_bytes
    }

    fn tail_memory_bytes(&self) -> u64 {
        self.state.durable.tail_memory_bytes().max(self.scratch.tail_memory_bytes())
    }

    fn spill_scratch(&mut self, pace: Pace) -> Result<()> {
        if self.is_due(&self.scratch, 0, pace) {
            let Self { folder, tuning, state, scratch, early, .. } = self;
            early.allow(tuning.tail_bytes);
            let mut pause = |scratch: Readable| answer_early(early, folder, state.durable.readable(), scratch);
            scratch.spill(folder, *tuning, Compaction::Usual, &mut pause)?;
        }
        self.scratch.files.remove_garbage(&self.folder)
    }

    /// How much journal has been applied since the checkpoint.
    fn journal_bytes(&self) -> u64 {
        self.state.position.bytes_since(self.checkpointed.position) + self.applied_bytes
    }

    /// Whether no engine has ever run on this store.
    pub fn is_unused(&self) -> bool {
        self.state.last_batch.epoch == 0
    }

    /// Applies a batch that took `bytes` of the cluster's log.
    pub fn apply_replicated(&mut self, batch: Batch, bytes: u64) -> Vec<Page> {
        self.applied_bytes += if batch.records.is_empty() { 0 } else { bytes.max(ENTRY_BYTES_MIN) };
        self.apply([batch], self.state.position)
    }

    /// Sets how far a cluster's log is applied. The next checkpoint records it, which makes the folder a member's.
    pub fn set_applied_state(&mut self, applied_state: Vec<u8>) {
        assert!(!applied_state.is_empty(), "an empty state would read back as none");
        self.state.applied_state = Some(applied_state);
    }

    pub fn checkpointed_applied_state(&self) -> Option<&[u8]> {
        self.checkpointed.applied_state.as_deref()
    }

    /// Makes the folder a single node's, whose journal goes on at `end`.
    pub fn leave_cluster(&mut self, end: Position) -> Result<()> {
        (self.state.applied_state, self.state.position) = (None, end);
        self.checkpoint(Pace::Idle).map(drop)
    }

    /// Forgets the queues that do not outlive their engine. The next engine may reuse their ids.
    pub fn clear_scratch(&mut self) -> Result<()> {
        self.scratch.clear();
        self.scratch.files.remove_garbage(&self.folder)
    }

    /// The last checkpoint, and the files that it names.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let file = self.folder.open(Name::Checkpoint)?;
        let parts = self.checkpointed.files.iter().map(|(&number, &length)| (Name::Segment(number), length)).collect();
        let checkpoint = file.read_sealed(0, file.size()?)?;
        Ok(Snapshot { folder: self.folder.clone(), checkpoint, parts, _pin: self.pins.clone() })
    }

    /// Replaces all that is durable by a snapshot that has arrived whole. The checkpoint is the commit point.
    pub fn install(&mut self, mut snapshot: Snapshot) -> Result<()> {
        let damaged = |cause: String| Error::Damaged { path: self.folder.path(Name::Incoming(0)), offset: 0, cause };
        let mut state = DurableState::decode(&snapshot.checkpoint).map_err(damaged)?;
        if !state.durable.files.lengths().values().copied().eq(snapshot.lengths()) {
            return Err(damaged("the snapshot's files are not those of its checkpoint".into()));
        }
        state.durable.take_place_of(&mut self.state.durable);
        for (&number, (name, _)) in state.durable.files.lengths().keys().zip(mem::take(&mut snapshot.parts)) {
            self.folder.rename(name, Name::Segment(number))?;
        }
        self.state = DurableState { position: self.state.position, ..state };
        self.checkpoint(Pace::Busy).map(drop)
    }

    fn remove_garbage(&mut self) -> Result<()> {
        if Arc::strong_count(&self.pins) > 1 { Ok(()) } else { self.state.durable.files.remove_garbage(&self.folder) }
    }

    fn is_due(&self, set: &QueueSet, journal_bytes: u64, pace: Pace) -> bool {
        let Tuning { tail_bytes, backlog_tail_bytes, checkpoint_bytes, .. } = self.tuning;
        let stale_bytes = journal_bytes + set.dead_bytes();
        let worthwhile_bytes = self.state.definitions.len() as u64 * BACKLOG_BYTES_PER_DEFINITION
            + set.files.lengths().len() as u64 * BACKLOG_BYTES_PER_FILE;
        set.tail_memory_bytes() >= tail_bytes
            || !set.is_in_demand && set.tail_memory_bytes() >= backlog_tail_bytes.max(worthwhile_bytes)
            || match pace {
                Pace::Busy => stale_bytes >= checkpoint_bytes,
                Pace::Idle => stale_bytes + set.sparse_bytes >= (checkpoint_bytes / IDLE_DIVISOR).max(1),
            }
    }

    fn release(&mut self, pace: Pace) -> Release {
        self.released_at = pace;
        Release { position: self.checkpointed.position, pace }
    }

    fn set_of(&mut self, queue: QueueId) -> &mut QueueSet {
        if queue.is_durable() { &mut self.state.durable } else { &mut self.scratch }
    }

    fn apply_durable(&mut self, id: BatchId, records: Vec<Record>) -> Validity {
        // A deposed leader's batch can reach a replicated journal after its successor's.
        if records.is_empty() || !id.follows(self.state.last_batch) {
            return Ok(());
        }
        countable([id.epoch])?;
        self.state.last_batch = id;
        self.apply_records(records)
    }

    pub(crate) fn apply_records(&mut self, records: Vec<Record>) -> Validity {
        let mut records = records.into_iter();
        while let Some(record) = records.next() {
            match record {
                Record::Started => self.start_epoch(),
                Record::Stopped => self.state.stopped = true,
                Record::Define { id, body } => {
                    countable([id.0])?;
                    self.state.next_definition = self.state.next_definition.max(id.0 + 1);
                    self.state.definitions.insert(id, body.into());
                }
                Record::Undefine { id } => drop(self.state.definitions.remove(&id)),
                Record::DeleteQueue { queue, reason } => {
                    self.state.definitions.remove(&queue.definition());
                    self.set_of(queue).delete(queue, reason)?;
                }
                Record::Enqueue { mut queue, mut seq, mut due_at, message } => {
                    // The last queue of a fan-out takes the message itself, and the others a clone.
                    while let Some(&Record::EnqueueCopy { queue: next, seq: next_seq, due_at: next_due_at }) =
                        records.as_slice().first()
                    {
                        let copy = LaneEntry { number: seq.number(), due_at, message: message.clone() };
                        self.set_of(queue).enqueue(queue, seq.lane(), copy, || None)?;
                        if next.is_durable() == queue.is_durable() {
                            self.set_of(next).sharing.add_copy(&message);
                        }
                        (queue, seq, due_at) = (next, next_seq, next_due_at);
                        records.next();
                    }
                    let (lane, first) = (seq.lane(), LaneEntry { number: seq.number(), due_at, message });
                    self.set_of(queue).enqueue(queue, lane, first, || next_in_lane(&mut records, queue, lane))?;
                }
                Record::EnqueueCopy { .. } => return Err("a copy follows no original"),
                Record::Remove { queue, first, span, body_bytes, exit } => {
                    self.set_of(queue).remove(queue, first, span, body_bytes, exit)?;
                }
                Record::Requeued { queue, seq, count } => {
                    if let Some(lane) = self.set_of(queue).existing_lane(queue, seq.lane()) {
                        lane.set_requeues(seq.number(), count);
                    }
                }
                Record::Seen { queue, below } => {
                    if let Some(lane) = self.set_of(queue).existing_lane(queue, below.lane()) {
                        // What an earlier engine's consumers saw stays seen.
                        lane.summary.seen_below = lane.summary.seen_below.max(below.number());
                    }
                }
                Record::Tally { queue, reason, count, at } => {
                    let queue = self.set_of(queue).queue_mut(queue);
                    countable([queue.books.entered.saturating_add(count)])?;
                    queue.books.tally(reason, count);
                    queue.last_at = queue.last_at.max(at);
                }
                Record::Passed { queue, passage } => self.set_of(queue).pass(queue, passage)?,
                Record::Keep(keeping) => self.state.durable.keep(&self.folder, *keeping)?,
                Record::Share { queue, first, span, body_bytes, to } => {
                    self.state.durable.share(queue, first, span, body_bytes, to)?;
                }
                Record::ShareAll { queue, to } => self.state.durable.share_all(queue, to)?,
                Record::Forget { queue, first, span, body_bytes } => {
                    self.state.durable.forget(queue, first, span, body_bytes)?;
                }
            }
        }
        Ok(())
    }

    fn start_epoch(&mut self) {
        if !mem::take(&mut self.state.stopped) {
            for queue in self.state.durable.queues.values_mut() {
                queue.lanes.iter_mut().for_each(|lane| lane.summary.seen_below = queue.next_number);
            }
        }
    }
}

fn answer_early(early: &mut EarlyReads, folder: &Folder, mut durable: Readable, mut scratch: Readable) {
    early.answer(|read| match read.queue.is_durable() {
        true => durable.answer(folder, read, &mut 0),
        false => scratch.answer(folder, read, &mut 0),
    });
}

/// Takes the next record if it adds a message to this lane alone.
#[inline]
fn next_in_lane(records: &mut vec::IntoIter<Record>, queue: QueueId, lane: u16) -> Option<LaneEntry> {
    match records.as_slice() {
        [_, Record::EnqueueCopy { .. }, ..] => None,
        [Record::Enqueue { queue: its_queue, seq, .. }, ..] if (*its_queue, seq.lane()) == (queue, lane) => {
            let Some(Record::Enqueue { seq, due_at, message, .. }) = records.next() else { unreachable!("just seen") };
            Some(LaneEntry { number: seq.number(), due_at, message })
        }
        _ => None,
    }
}
