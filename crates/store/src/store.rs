//! The state that committed batches add up to.

use crate::checkpoint::State;
use crate::folder::Folder;
use crate::shelf::Shelf;
use crate::{Batch, Books, DefinitionId, Error, LaneSummary, Page, Position, QueueId, Record, Result, Tuning};

/// When idle, a checkpoint is worth taking for this fraction of what would force one.
const IDLE_DIVISOR: u64 = 128;

pub struct Store {
    folder: Folder,
    tuning: Tuning,
    state: State,
    scratch: Shelf,
    checkpointed: Position,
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
    pub(crate) pace: Pace,
}

/// What an engine needs to know of a queue in order to serve it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct QueueSummary {
    pub books: Books,
    pub next_number: u64,
    pub lanes: Vec<LaneSummary>,
}

impl Store {
    pub(crate) fn new(folder: Folder, tuning: Tuning, state: State) -> Self {
        Self { folder, tuning, checkpointed: state.position, state, scratch: Shelf::scratch(), released_at: Pace::Busy }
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
        QueueSummary { books: queue.books.clone(), next_number: queue.next_number, lanes }
    }

    /// The sum of the books of every durable queue that was deleted.
    pub fn closed_books(&self) -> &Books {
        &self.state.shelf.closed_books
    }

    pub fn free_bytes(&self) -> Result<u64> {
        let disk = &self.folder.0;
        disk.free_bytes().map_err(|cause| Error::Io { path: disk.root().into(), action: "measure free space", cause })
    }

    /// Applies the batches that one [`crate::Journal::commit`] made safe, given the position that it returned.
    pub fn apply(&mut self, batches: impl IntoIterator<Item = Batch>, position: Position) -> Vec<Page> {
        let mut pages = Vec::new();
        for batch in batches {
            // A deposed leader's batch can reach a replicated journal after its successor's.
            if !batch.records.is_empty() && batch.id.follows(self.state.last_batch) {
                self.state.last_batch = batch.id;
                self.apply_records(batch.records);
            }
            self.apply_records(batch.scratch);
            for read in batch.reads {
                let shelf = if read.queue.is_durable() { &self.state.shelf } else { &self.scratch };
                pages.push(Page { messages: shelf.read(&self.folder, read.queue, &read.selection), read });
            }
        }
        self.state.position = position;
        pages
    }

    /// Spills and checkpoints if it is time to. After [`Error::is_disk_full`] the store is sound, and can try again.
    pub fn maintain(&mut self, pace: Pace) -> Result<Option<Release>> {
        let Tuning { tail_bytes, checkpoint_bytes, .. } = self.tuning;
        let stale_bytes_max = if pace == Pace::Idle { checkpoint_bytes / IDLE_DIVISOR } else { checkpoint_bytes };
        if self.scratch.tail_bytes >= tail_bytes || self.scratch.dead_bytes >= stale_bytes_max {
            self.scratch.spill(&self.folder, self.tuning)?;
            self.scratch.remove_garbage(&self.folder)?;
        }
        let journal_bytes = self.state.position.written_bytes - self.checkpointed.written_bytes;
        let shelf = &self.state.shelf;
        if shelf.tail_bytes >= tail_bytes || journal_bytes + shelf.dead_bytes >= stale_bytes_max {
            return self.checkpoint(pace).map(Some);
        }
        let has_spares = pace == Pace::Idle && self.released_at == Pace::Busy;
        Ok(has_spares.then(|| self.release(pace)))
    }

    pub fn checkpoint(&mut self, pace: Pace) -> Result<Release> {
        self.state.shelf.spill(&self.folder, self.tuning)?;
        // Without this, a power cut could keep the new checkpoint yet lose the names of the segments in it.
        self.folder.sync()?;
        self.state.write(&self.folder)?;
        self.checkpointed = self.state.position;
        self.state.shelf.remove_garbage(&self.folder)?;
        Ok(self.release(pace))
    }

    fn release(&mut self, pace: Pace) -> Release {
        self.released_at = pace;
        Release { position: self.checkpointed, pace }
    }

    fn shelf(&mut self, queue: QueueId) -> &mut Shelf {
        if queue.is_durable() { &mut self.state.shelf } else { &mut self.scratch }
    }

    fn apply_records(&mut self, records: Vec<Record>) {
        let mut records = records.into_iter();
        while let Some(record) = records.next() {
            match record {
                Record::Started => self.start_epoch(),
                Record::Stopped => self.state.stopped = true,
                Record::Define { id, body } => {
                    self.state.next_definition = self.state.next_definition.max(id.0 + 1);
                    self.state.definitions.insert(id, body.into());
                }
                Record::Undefine { id } => drop(self.state.definitions.remove(&id)),
                Record::DeleteQueue { queue, reason } => {
                    self.state.definitions.remove(&queue.definition());
                    self.shelf(queue).delete(queue, reason);
                }
                Record::Enqueue { queue, seq, expires_at, message } => {
                    let mut place = (queue, seq, expires_at);
                    while let Some(&Record::EnqueueCopy { queue, seq, expires_at }) = records.as_slice().first() {
                        self.shelf(place.0).enqueue(place.0, place.1, place.2, message.clone());
                        place = (queue, seq, expires_at);
                        records.next();
                    }
                    self.shelf(place.0).enqueue(place.0, place.1, place.2, message);
                }
                Record::EnqueueCopy { .. } => unreachable!("a copy follows its original"),
                Record::Remove { queue, first, span, body_bytes, exit } => {
                    self.shelf(queue).remove(queue, first, span, body_bytes, exit);
                }
                Record::Requeued { queue, seq, count } => {
                    self.shelf(queue).queue_mut(queue).lane_mut(seq.lane()).set_requeues(seq.number(), count);
                }
                Record::Seen { queue, below } => {
                    self.shelf(queue).queue_mut(queue).lane_mut(below.lane()).summary.seen_below = below.number();
                }
            }
        }
    }

    fn start_epoch(&mut self) {
        if !std::mem::take(&mut self.state.stopped) {
            for queue in self.state.shelf.queues.values_mut() {
                queue.lanes.iter_mut().for_each(|lane| lane.summary.seen_below = queue.next_number);
            }
        }
    }
}
