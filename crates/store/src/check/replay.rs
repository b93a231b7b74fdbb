//! Applying what is sound of the journal. After a gap, a record may name what the store never heard of.

use super::cluster_format::ClusterFormat;
use super::damage::{Damage, Part};
use super::strays::Strays;
use crate::folder::Folder;
use crate::journal::{self, Replayed, Sighting};
use crate::{BatchId, Error, Location, LogChange, Position, QueueId, Record, Result, Store};
use std::collections::BTreeSet;
use std::mem;

/// An entry of a cluster's log. It is applied only at the end, since a later entry may void it.
struct Logged {
    index: u64,
    batch: Option<BatchId>,
    location: Location,
    /// The latest gap before the entry, as an index in the list of damage.
    gap: Option<usize>,
}

/// What a replay adds to.
pub(super) struct Findings {
    pub store: Store,
    pub damage: Vec<Damage>,
    /// The journal's last frame, if it is incomplete.
    pub torn: Option<Damage>,
    pub strays: Strays,
}

pub(super) struct Replay<'a> {
    folder: &'a Folder,
    cluster: &'a dyn ClusterFormat,
    findings: Findings,
    has_checkpoint: bool,
    /// The next entry of a cluster's log to apply. `None` on a single node.
    next_index: Option<u64>,
    log: Vec<Logged>,
    latest_gap: Option<usize>,
    /// The gap that the records being applied come after.
    crossed_gap: Option<usize>,
    /// The queues whose losses in `crossed_gap` have been counted.
    counted: BTreeSet<QueueId>,
    /// No batch has been applied since `crossed_gap`, so the next one's id may skip ahead.
    may_skip: bool,
}

impl<'a> Replay<'a> {
    pub fn new(
        folder: &'a Folder,
        cluster: &'a dyn ClusterFormat,
        findings: Findings,
        has_checkpoint: bool,
        next_index: Option<u64>,
    ) -> Self {
        let (log, latest_gap, crossed_gap, counted, may_skip) = Default::default();
        Self { folder, cluster, findings, has_checkpoint, next_index, log, latest_gap, crossed_gap, counted, may_skip }
    }

    pub fn run(mut self, generations: &BTreeSet<u64>, start: Option<Position>) -> Result<Findings> {
        journal::survey(self.folder, generations, start, |sighting| self.see(sighting))?;
        self.apply_log();
        // The lost entries may have held deliveries and acknowledgements, so every message must count as redelivered.
        if self.latest_gap.is_some() || !self.has_checkpoint {
            self.findings.store.state.stopped = false;
        }
        Ok(self.findings)
    }

    fn see(&mut self, sighting: Sighting) {
        match sighting {
            Sighting::Flaw(error) => self.findings.damage.push(Damage::new(Part::JournalFile, error)),
            Sighting::Torn(error) => self.findings.torn = Some(Damage::new(Part::Entries, error)),
            Sighting::Gap(error, entries) => drop(self.note_gap(error, entries)),
            Sighting::Entry(Replayed::Batch(batch, _)) => {
                // A node that left its cluster goes on in the same journal.
                self.apply_log();
                self.cross(self.latest_gap);
                self.apply(batch.id, batch.records);
            }
            Sighting::Entry(Replayed::Change(LogChange::Cut { from }, _)) => self.cut(from),
            Sighting::Entry(Replayed::Change(LogChange::Append { index, head, .. }, location)) => {
                // A cut that came before this entry may be lost.
                self.cut(index);
                match self.cluster.batch_id(head) {
                    Ok(batch) => self.log.push(Logged { index, batch, location, gap: self.latest_gap }),
                    Err(cause) => drop(self.note_gap(location.damaged(self.folder, cause), Some(1))),
                }
            }
        }
    }

    fn note_gap(&mut self, error: Error, entries: Option<u64>) -> Option<usize> {
        let mut damage = Damage::new(Part::Entries, error);
        if let Some(count) = entries {
            damage.cause += &format!("; {count} {} gone", if count == 1 { "entry is" } else { "entries are" });
        }
        self.latest_gap = Some(self.findings.damage.len());
        self.findings.damage.push(damage);
        self.latest_gap
    }

    fn cut(&mut self, from: u64) {
        while self.log.pop_if(|logged| logged.index >= from).is_some() {}
    }

    /// What was not committed was not confirmed either, so keeping it can only make duplicates.
    fn apply_log(&mut self) {
        let folder = self.folder;
        for Logged { index, batch, location, gap } in mem::take(&mut self.log) {
            let Some(next) = self.next_index.filter(|&next| index >= next) else { continue };
            self.next_index = Some(index + 1);
            if index > next && self.has_checkpoint {
                let error = location.damaged(folder, format_args!("the log lacks entry {next}"));
                let gap = gap.or_else(|| self.note_gap(error, Some(index - next)));
                self.cross(gap);
            } else if gap > self.crossed_gap {
                self.cross(gap);
            }
            let Some(id) = batch else { continue };
            let decode = |body: Vec<u8>| postcard::from_bytes(&body).map_err(|cause| location.damaged(folder, cause));
            match location.read(folder).and_then(decode) {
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
        let last = &mut self.findings.store.state.last_batch;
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
                && let Err(cause) = self.findings.store.apply_records(vec![record])
            {
                let cause = format!("a record of the journal is left out, since {cause}");
                self.findings.damage.push(Damage::of_books(self.folder, cause, None));
            }
        }
    }

    /// Makes a record agree with the store, and returns whether it is to be applied.
    fn fit(&mut self, record: &mut Record) -> bool {
        let Findings { store, damage, strays, .. } = &mut self.findings;
        let is_whole = self.has_checkpoint && self.latest_gap.is_none();
        let mut contradict = |queue, cause: &str| {
            if is_whole && self.counted.insert(queue) {
                damage.push(Damage::of_books(self.folder, cause.into(), Some(queue)));
            }
        };
        let next_of = |queue| store.state.durable.queues.get(queue).map(|queue| queue.next_number);
        let (queue, next, skipped) = match record {
            Record::Enqueue { queue, seq, message, .. } => {
                let next = next_of(queue);
                if !self.has_checkpoint {
                    strays.note_journaled(seq.number(), message);
                }
                let Some(skipped) = seq.number().checked_sub(next.unwrap_or(0)) else {
                    contradict(*queue, "the journal gives a message a number that was already used");
                    strays.add_displaced(message.clone());
                    return false;
                };
                (*queue, next, skipped)
            }
            Record::Passed { queue, passage } => {
                let next = next_of(queue);
                (*queue, next, passage.next_number.saturating_sub(passage.count).saturating_sub(next.unwrap_or(0)))
            }
            Record::Remove { queue, first, body_bytes, .. } => {
                let lane = store.state.durable.existing_lane(*queue, first.lane());
                let held_bytes = lane.map_or(0, |lane| lane.summary.body_bytes);
                if *body_bytes > held_bytes {
                    contradict(*queue, "the journal removes more bytes than the queue holds");
                    *body_bytes = held_bytes;
                }
                return true;
            }
            _ => return true,
        };
        let gap = self.crossed_gap.filter(|_| self.has_checkpoint || next.is_some());
        if let Some(gap) = gap.filter(|_| self.counted.insert(queue) && skipped > 0) {
            damage[gap].losses.insert(queue, skipped);
        }
        true
    }
}
