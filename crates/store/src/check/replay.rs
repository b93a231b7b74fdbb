//! Applying what is sound of the journal. After a gap, a record may name what the store never heard of.

use super::{ClusterFormat, Damage, Inspection, Part, fingerprint};
use crate::journal::{Replayed, Sighting};
use crate::{BatchId, Change, Error, Journal, Location, Position, QueueId, Record, Result};
use std::collections::BTreeSet;
use std::mem;

/// An entry of a cluster's log. It waits, since a later one may void it.
struct Logged {
    index: u64,
    batch: Option<BatchId>,
    location: Location,
    /// The latest gap before it, as a place in the list of damage.
    gap: Option<usize>,
}

pub(super) struct Replay<'a> {
    inspection: &'a mut Inspection,
    cluster: &'a dyn ClusterFormat,
    has_checkpoint: bool,
    /// The next entry of a cluster's log to apply. `None` on a single node.
    next_index: Option<u64>,
    log: Vec<Logged>,
    latest_gap: Option<usize>,
    /// The gap that the records being applied come after, and the queues whose losses in it are counted.
    crossed_gap: Option<usize>,
    counted: BTreeSet<QueueId>,
    /// No batch has been applied since that gap.
    may_skip: bool,
}

impl<'a> Replay<'a> {
    pub fn new(
        inspection: &'a mut Inspection,
        cluster: &'a dyn ClusterFormat,
        has_checkpoint: bool,
        next_index: Option<u64>,
    ) -> Self {
        let (log, latest_gap, crossed_gap, counted, may_skip) = Default::default();
        Self { inspection, cluster, has_checkpoint, next_index, log, latest_gap, crossed_gap, counted, may_skip }
    }

    pub fn run(mut self, generations: &BTreeSet<u64>, start: Option<Position>) -> Result<()> {
        let folder = self.inspection.folder.clone();
        Journal::survey(&folder, generations, start, |sighting| self.see(sighting))?;
        self.apply_log();
        // What is gone may have said that an engine started, and a lost acknowledgement must show as a redelivery.
        if self.latest_gap.is_some() || !self.has_checkpoint {
            self.inspection.store.state.stopped = false;
        }
        Ok(())
    }

    fn see(&mut self, sighting: Sighting) {
        match sighting {
            Sighting::Flaw(error) => self.inspection.damage.push(Damage::new(Part::JournalFile, error)),
            Sighting::Torn(error) => self.inspection.torn = Some(Damage::new(Part::Entries, error)),
            Sighting::Gap(error, entries) => drop(self.note_gap(error, entries)),
            Sighting::Entry(Replayed::Batch(batch, _)) => {
                // A node that left its cluster goes on in the same journal.
                self.apply_log();
                self.cross(self.latest_gap);
                self.apply(batch.id, batch.records);
            }
            Sighting::Entry(Replayed::Change(Change::Cut { from }, _)) => self.cut(from),
            Sighting::Entry(Replayed::Change(Change::Append { index, head, .. }, location)) => {
                // The cut that came before it may be lost.
                self.cut(index);
                match self.cluster.batch_id(head) {
                    Ok(batch) => self.log.push(Logged { index, batch, location, gap: self.latest_gap }),
                    Err(cause) => drop(self.note_gap(location.damaged(&self.inspection.folder, cause), Some(1))),
                }
            }
        }
    }

    fn note_gap(&mut self, error: Error, entries: Option<u64>) -> Option<usize> {
        let mut damage = Damage::new(Part::Entries, error);
        if let Some(count) = entries {
            damage.cause += &format!("; {count} {} gone", if count == 1 { "entry is" } else { "entries are" });
        }
        self.latest_gap = Some(self.inspection.damage.len());
        self.inspection.damage.push(damage);
        self.latest_gap
    }

    fn cut(&mut self, from: u64) {
        while self.log.pop_if(|logged| logged.index >= from).is_some() {}
    }

    /// What was not committed was not confirmed either, so keeping it can only make duplicates.
    fn apply_log(&mut self) {
        let folder = self.inspection.folder.clone();
        for Logged { index, batch, location, gap } in mem::take(&mut self.log) {
            let Some(next) = self.next_index.filter(|&next| index >= next) else { continue };
            self.next_index = Some(index + 1);
            if index > next && self.has_checkpoint {
                let error = location.damaged(&folder, format_args!("the log lacks entry {next}"));
                let gap = gap.or_else(|| self.note_gap(error, Some(index - next)));
                self.cross(gap);
            } else if gap > self.crossed_gap {
                self.cross(gap);
            }
            let Some(id) = batch else { continue };
            let decode = |body: Vec<u8>| postcard::from_bytes(&body).map_err(|cause| location.damaged(&folder, cause));
            match location.read(&folder).and_then(decode) {
                Ok(records) => self.apply(id, records),
                Err(error) => {
                    let gap = self.note_gap(error, Some(1));
                    self.cross(gap);
                }
            }
        }
    }

    fn cross(&mut self, gap: Option<usize>) {
        if mem::replace(&mut self.crossed_gap, gap) != gap {
            self.counted.clear();
            self.may_skip = true;
        }
    }

    fn apply(&mut self, id: BatchId, records: Vec<Record>) {
        let last = &mut self.inspection.store.state.last_batch;
        let is_later = (id.epoch, id.sequence) > (last.epoch, last.sequence);
        if !(id.follows(*last) || is_later && (self.may_skip || !self.has_checkpoint)) {
            return;
        }
        (*last, self.may_skip) = (id, false);
        let mut original = None;
        for mut record in records {
            match (&record, &original) {
                (Record::Enqueue { message, .. }, _) => original = Some(message.clone()),
                (&Record::EnqueueCopy { queue, seq, due_at }, Some(message)) => {
                    record = Record::Enqueue { queue, seq, due_at, message: message.clone() };
                }
                _ => {}
            }
            if self.fit(&mut record)
                && let Err(cause) = self.inspection.store.apply_records(vec![record])
            {
                let cause = format!("a record of the journal is left out, since {cause}");
                self.inspection.damage.push(Damage::of_books(&self.inspection.folder, cause, None));
            }
        }
    }

    /// Makes a record agree with the store, and returns whether it is to be applied.
    fn fit(&mut self, record: &mut Record) -> bool {
        let Inspection { store, folder, damage, displaced, journaled, .. } = &mut *self.inspection;
        let is_whole = self.has_checkpoint && self.latest_gap.is_none();
        let mut contradict = |queue, cause: &str| {
            if is_whole && self.counted.insert(queue) {
                damage.push(Damage::of_books(folder, cause.into(), Some(queue)));
            }
        };
        match record {
            Record::Enqueue { queue, seq, message, .. } => {
                let next = store.state.shelf.queues.get(queue).map(|queue| queue.next_number);
                if !self.has_checkpoint {
                    journaled.insert(fingerprint(seq.number(), message));
                }
                let Some(skipped) = seq.number().checked_sub(next.unwrap_or(0)) else {
                    contradict(*queue, "the journal gives a message a number that was already used");
                    displaced.push(message.clone());
                    return false;
                };
                let gap = self.crossed_gap.filter(|_| self.has_checkpoint || next.is_some());
                if let Some(gap) = gap.filter(|_| self.counted.insert(*queue) && skipped > 0) {
                    damage[gap].losses.insert(*queue, skipped);
                }
            }
            Record::Remove { queue, first, body_bytes, .. } => {
                let lane = store.state.shelf.existing_lane(*queue, first.lane());
                let held_bytes = lane.map_or(0, |lane| lane.summary.body_bytes);
                if *body_bytes > held_bytes {
                    contradict(*queue, "the journal removes more bytes than the queue holds");
                    *body_bytes = held_bytes;
                }
            }
            _ => {}
        }
        true
    }
}
