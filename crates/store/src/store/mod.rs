//! The state that committed batches add up to.

mod member;

use crate::checkpoint::State;
use crate::folder::Folder;
use crate::sense::{Sense, countable};
use crate::shelf::Shelf;
use crate::{Batch, BatchId, Books, DefinitionId, Error, LaneSummary, Page, Position, QueueId, Record, Result, Tuning};
use member::Checkpointed;

/// When idle, a checkpoint is worth taking for this fraction of what would force one.
const IDLE_DIVISOR: u64 = 128;
/// A spill writes a fan-out once for each queue. It may come to this many tails' worth, so that consumers have time to
/// take what is in flight, and no more, since the store does nothing else meanwhile.
const FAN_OUT_TAILS_MAX: u64 = 8;
/// A checkpoint lists every definition and file. A backlog is spilled early only once it has this much for each, which
/// keeps checkpoints a small part of the work, and a long backlog in few files.
const BACKLOG_BYTES_PER_DEFINITION: u64 = 2 << 10;
const BACKLOG_BYTES_PER_FILE: u64 = 48 << 10;

pub struct Store {
    folder: Folder,
    tuning: Tuning,
    pub(crate) state: State,
    scratch: Shelf,
    checkpointed: Checkpointed,
    /// Of a cluster's log, since the checkpoint.
    applied_bytes: u64,
    /// A checkpoint failed after its spill, which took away the signs that it was due.
    owes_checkpoint: bool,
    /// The pace of the last [`Release`].
    released_at: Pace,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// Batches are arriving: do only what the limits demand, and keep spare journal files.
    Busy,
    /// Nothing is waiting, or room is short: give back all the disk space and memory that can be had.
    Idle,
}

/// Leave for [`crate::Journal::release`] to reuse the files behind a checkpoint.
#[derive(Debug, Clone, Copy)]
pub struct Release {
    pub(crate) position: Position,
    pub pace: Pace,
}

/// What an engine needs to know of a queue in order to serve it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct QueueSummary {
    pub books: Books,
    pub next_number: u64,
    /// When the latest message came.
    pub last_at: u64,
    pub lanes: Vec<LaneSummary>,
}

impl Store {
    pub(crate) fn new(folder: Folder, tuning: Tuning, mut state: State) -> Self {
        state.shelf.measure_sparse_files();
        Self {
            folder,
            tuning,
            checkpointed: Checkpointed::of(&state, Default::default()),
            applied_bytes: 0,
            state,
            scratch: Shelf::scratch(),
            owes_checkpoint: false,
            released_at: Pace::Busy,
        }
    }

    /// The epoch for the next engine.
    pub fn next_epoch(&self) -> u64 {
        self.state.last_batch.epoch + 1
    }

    pub fn next_definition(&self) -> DefinitionId {
        DefinitionId(self.state.next_definition)
    }

    /// In the order in which they were first made.
    pub fn definitions(&self) -> impl Iterator<Item = (DefinitionId, &[u8])> {
        self.state.definitions.iter().map(|(&id, body)| (id, body.as_slice()))
    }

    /// The queue as the next engine must take it: after a crash, every message may have been seen.
    pub fn queue(&self, id: QueueId) -> QueueSummary {
        let shelf = if id.is_durable() { &self.state.shelf } else { &self.scratch };
        let Some(queue) = shelf.queues.get(&id) else { return QueueSummary::default() };
        let seen_below = if self.state.stopped { 0 } else { queue.next_number };
        let lanes = queue.lanes.iter().map(|lane| lane.summary);
        let lanes = lanes.map(|lane| LaneSummary { seen_below: lane.seen_below.max(seen_below), ..lane }).collect();
        QueueSummary { books: queue.books.clone(), next_number: queue.next_number, last_at: queue.last_at, lanes }
    }

    /// The sum of the books of every durable queue that was deleted.
    pub fn closed_books(&self) -> &Books {
        &self.state.shelf.closed_books
    }

    /// About how much of the segment files the next checkpoint will give back.
    pub fn dead_bytes(&self) -> u64 {
        self.state.shelf.dead_bytes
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
            for read in batch.reads {
                let shelf = if read.queue.is_durable() { &mut self.state.shelf } else { &mut self.scratch };
                pages.push(shelf.read(&self.folder, self.tuning, read));
            }
        }
        self.state.position = position;
        pages
    }

    /// As [`Self::apply`], for a batch that was read back. After an error the store must not be used.
    pub(crate) fn replay(&mut self, batch: Batch, position: Position) -> Sense {
        self.state.position = position;
        self.apply_durable(batch.id, batch.records)
    }

    /// Spills and checkpoints if it is time to. After [`Error::is_disk_full`] the store is sound, and can try again.
    ///
    /// One call does a bounded amount. At [`Pace::Idle`], call again for as long as it returns a [`Release`].
    pub fn maintain(&mut self, pace: Pace) -> Result<Option<Release>> {
        // On a full disk, neither failure may stand in the way of a step that makes room.
        let shortage = |outcome: Result<Option<Release>>| match outcome {
            Err(error) if !error.is_disk_full() => Err(error),
            outcome => Ok(outcome),
        };
        let scratch = shortage(self.spill_scratch(pace).map(|()| None))?;
        if !self.owes_checkpoint {
            self.remove_garbage()?;
        }
        let is_due = self.owes_checkpoint || self.is_due(&self.state.shelf, self.journal_bytes(), pace);
        match shortage(is_due.then(|| self.checkpoint(pace)).transpose())? {
            Ok(Some(release)) => Ok(Some(release)),
            _ if pace == Pace::Idle && self.released_at == Pace::Busy => Ok(Some(self.release(pace))),
            outcome => outcome.and(scratch),
        }
    }

    pub fn checkpoint(&mut self, pace: Pace) -> Result<Release> {
        self.state.shelf.spill(&self.folder, self.tuning)?;
        self.owes_checkpoint = true;
        // Without this, a power cut could keep the new checkpoint yet lose the names of the segments in it.
        self.folder.sync()?;
        self.state.write(&self.folder)?;
        (self.checkpointed, self.applied_bytes) = (Checkpointed::of(&self.state, self.checkpointed.pins.clone()), 0);
        self.remove_garbage()?;
        self.owes_checkpoint = false;
        Ok(self.release(pace))
    }

    /// About how much more a checkpoint would write than it frees. A fan-out is journaled once, but spilled for each
    /// of its queues.
    pub fn checkpoint_growth_bytes(&self) -> u64 {
        self.state.shelf.tail_bytes.saturating_sub(self.journal_bytes() + self.state.shelf.dead_bytes)
    }

    /// The part of [`Self::maintain`] that needs no checkpoint.
    pub fn spill_scratch(&mut self, pace: Pace) -> Result<()> {
        if self.is_due(&self.scratch, 0, pace) {
            self.scratch.spill(&self.folder, self.tuning)?;
        }
        self.scratch.remove_garbage(&self.folder)
    }

    /// Since the checkpoint.
    fn journal_bytes(&self) -> u64 {
        self.state.position.bytes_since(self.checkpointed.position) + self.applied_bytes
    }

    fn remove_garbage(&mut self) -> Result<()> {
        if self.checkpointed.is_pinned() { Ok(()) } else { self.state.shelf.remove_garbage(&self.folder) }
    }

    fn is_due(&self, shelf: &Shelf, journal_bytes: u64, pace: Pace) -> bool {
        let Tuning { tail_bytes, backlog_tail_bytes, checkpoint_bytes, .. } = self.tuning;
        let stale_bytes = journal_bytes + shelf.dead_bytes;
        let worthwhile_bytes = self.state.definitions.len() as u64 * BACKLOG_BYTES_PER_DEFINITION
            + shelf.files.len() as u64 * BACKLOG_BYTES_PER_FILE;
        shelf.tail_memory_bytes() >= tail_bytes
            || shelf.tail_bytes >= tail_bytes * FAN_OUT_TAILS_MAX
            || !shelf.is_in_demand && shelf.tail_bytes >= backlog_tail_bytes.max(worthwhile_bytes)
            || match pace {
                Pace::Busy => stale_bytes >= checkpoint_bytes,
                Pace::Idle => stale_bytes + shelf.sparse_bytes >= (checkpoint_bytes / IDLE_DIVISOR).max(1),
            }
    }

    fn release(&mut self, pace: Pace) -> Release {
        self.released_at = pace;
        Release { position: self.checkpointed.position, pace }
    }

    fn shelf(&mut self, queue: QueueId) -> &mut Shelf {
        if queue.is_durable() { &mut self.state.shelf } else { &mut self.scratch }
    }

    fn apply_durable(&mut self, id: BatchId, records: Vec<Record>) -> Sense {
        // A deposed leader's batch can reach a replicated journal after its successor's.
        if records.is_empty() || !id.follows(self.state.last_batch) {
            return Ok(());
        }
        countable([id.epoch])?;
        self.state.last_batch = id;
        self.apply_records(records)
    }

    pub(crate) fn apply_records(&mut self, records: Vec<Record>) -> Sense {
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
                    self.shelf(queue).delete(queue, reason)?;
                }
                Record::Enqueue { queue, seq, due_at, message } => {
                    let mut place = (queue, seq, due_at);
                    while let Some(&Record::EnqueueCopy { queue, seq, due_at }) = records.as_slice().first() {
                        self.shelf(place.0).enqueue(place.0, place.1, place.2, message.clone())?;
                        if queue.is_durable() == place.0.is_durable() {
                            self.shelf(queue).sharing.add_copy(&message);
                        }
                        place = (queue, seq, due_at);
                        records.next();
                    }
                    self.shelf(place.0).enqueue(place.0, place.1, place.2, message)?;
                }
                Record::EnqueueCopy { .. } => return Err("a copy follows no original"),
                Record::Remove { queue, first, span, body_bytes, exit } => {
                    self.shelf(queue).remove(queue, first, span, body_bytes, exit)?;
                }
                Record::Requeued { queue, seq, count } => {
                    if let Some(lane) = self.shelf(queue).existing_lane(queue, seq.lane()) {
                        lane.set_requeues(seq.number(), count);
                    }
                }
                Record::Seen { queue, below } => {
                    if let Some(lane) = self.shelf(queue).existing_lane(queue, below.lane()) {
                        // What an earlier engine's consumers saw stays seen.
                        lane.summary.seen_below = lane.summary.seen_below.max(below.number());
                    }
                }
                Record::Tally { queue, reason, count, at } => {
                    let queue = self.shelf(queue).queue_mut(queue);
                    countable([queue.books.entered.saturating_add(count)])?;
                    queue.books.tally(reason, count);
                    queue.last_at = queue.last_at.max(at);
                }
            }
        }
        Ok(())
    }

    fn start_epoch(&mut self) {
        if !std::mem::take(&mut self.state.stopped) {
            for queue in self.state.shelf.queues.values_mut() {
                queue.lanes.iter_mut().for_each(|lane| lane.summary.seen_below = queue.next_number);
            }
        }
    }
}
