//! The batch that is being filled, and how far earlier ones have come.

use crate::batch::passing::cancel_out;
use crate::definition::Definition;
use leveret_codec::Message;
use leveret_store::{Batch, BatchId, DefinitionId, DropReason, Exit, QueueId, Read, Record, Seq, Ticket};
use std::cell::Cell;
use std::collections::VecDeque;
use std::mem;

pub(crate) const RECORD_FOOTPRINT: u64 = size_of::<Record>() as u64;
/// A batch starts with room for as many records as the one before it had, up to this many.
const RESERVED_RECORDS_MAX: usize = 2048;
/// A batch that nobody waits for stays open until two reviews have found the same record in it, or one leaves this much.
/// Its sync would be in the way of the next one that somebody does wait for.
const REVIEW_INTERVAL_US: u64 = 25_000;
const PATIENT_BYTES_MAX: u64 = 1 << 20;
/// It is also reviewed when it has this much more than twice what the last review left.
const REVIEW_BYTES: u64 = 128 << 10;
/// Mere counts of messages that have come and gone can wait this long, and so can acknowledgements of transient ones.
const PATIENCE_US_MAX: u64 = 5_000_000;

/// For a batch that stays open. Its times are on the monotonic clock.
struct Patience {
    review_at: u64,
    until: u64,
    /// How many of the durable and of the scratch records the last review has seen.
    reviewed: [usize; 2],
    left_bytes: u64,
}

struct Unapplied {
    ticket: Ticket,
    footprint: u64,
    /// [`BatchBuilder::copied_bytes`] when the batch was sealed.
    copied_bytes: u64,
}

pub(crate) struct BatchBuilder {
    open: Batch,
    next_definition: u64,
    /// The last sealed batch that has durable records.
    last_durable: Ticket,
    /// The last batch that changed the topology or a user.
    topology: Ticket,
    committed: Ticket,
    applied: Ticket,
    /// The sealed batches that the store has yet to apply, and the sum of their footprints.
    unapplied: VecDeque<Unapplied>,
    unapplied_bytes: u64,
    /// That sum for those that it has applied.
    applied_bytes: u64,
    /// The size of all further copies of fan-outs so far, and of those that the store has.
    copied_bytes: u64,
    applied_copies_bytes: u64,
    /// The open batch is sealed even if it stays empty.
    is_needed: bool,
    /// The open batch's ticket has been given out to wait for.
    is_awaited: Cell<bool>,
    patience: Option<Patience>,
    /// The open batch removes a message that was meant to last.
    has_lasting_removal: bool,
}

impl BatchBuilder {
    pub fn new(epoch: u64, next_definition: DefinitionId) -> Self {
        let id = BatchId { epoch, sequence: 0 };
        Self {
            open: Batch { ticket: Ticket(1), id, records: vec![Record::Started], ..Batch::default() },
            next_definition: next_definition.0,
            last_durable: Ticket(0),
            topology: Ticket(1),
            committed: Ticket(0),
            applied: Ticket(0),
            unapplied: VecDeque::new(),
            unapplied_bytes: 0,
            applied_bytes: 0,
            copied_bytes: 0,
            applied_copies_bytes: 0,
            is_needed: false,
            is_awaited: true.into(),
            patience: None,
            has_lasting_removal: false,
        }
    }

    /// Every batch up to this one would survive a power cut.
    #[inline]
    pub fn committed(&self) -> Ticket {
        self.committed
    }

    /// The store has every batch up to this one.
    pub fn applied(&self) -> Ticket {
        self.applied
    }

    /// What to wait for so that every change of the topology so far is safe.
    pub fn topology_ticket(&self) -> Ticket {
        self.topology
    }

    /// What to wait for so that every durable record so far is safe.
    #[inline]
    pub fn durable_ticket(&self) -> Ticket {
        if self.open.records.is_empty() { self.last_durable } else { self.awaited_ticket() }
    }

    /// As [`Self::durable_ticket`], but leaves the open batch to wait for company.
    #[inline]
    pub fn unhurried_ticket(&self) -> Ticket {
        if self.open.records.is_empty() { self.last_durable } else { self.open.ticket }
    }

    /// What to wait for so that every record so far has come through, durable or not.
    pub fn latest_ticket(&self) -> Ticket {
        if self.is_empty() { Ticket(self.open.ticket.0 - 1) } else { self.awaited_ticket() }
    }

    #[inline]
    fn awaited_ticket(&self) -> Ticket {
        self.is_awaited.set(true);
        self.open.ticket
    }

    pub fn open_ticket(&self) -> Ticket {
        self.open.ticket
    }

    /// What to wait for so that the records that the current command has yet to add are safe too.
    pub fn await_open_batch(&mut self) -> Ticket {
        self.is_needed = true;
        self.awaited_ticket()
    }

    /// The memory held by records that the store has yet to apply.
    #[inline]
    pub fn pipeline_bytes(&self) -> u64 {
        self.unapplied_bytes + self.open.footprint
    }

    /// All that has entered the pipeline so far.
    pub fn entered_bytes(&self) -> u64 {
        self.applied_bytes + self.pipeline_bytes()
    }

    /// The disk space that the fan-outs in the pipeline are promised beyond their size: a copy for each queue.
    #[inline]
    pub fn copies_bytes(&self) -> u64 {
        self.copied_bytes - self.applied_copies_bytes
    }

    pub fn allocate_id(&mut self) -> DefinitionId {
        self.next_definition += 1;
        DefinitionId(self.next_definition - 1)
    }

    pub fn define(&mut self, id: DefinitionId, definition: &Definition) {
        self.define_internal(id, definition);
        self.note_topology_change();
    }

    pub fn undefine(&mut self, id: DefinitionId) {
        self.push_durable(Record::Undefine { id });
        self.note_topology_change();
    }

    /// Makes replies about the topology wait for the records so far.
    pub fn note_topology_change(&mut self) {
        self.topology = self.durable_ticket();
    }

    /// For a definition that no client knows of, and so none waits for.
    pub fn define_internal(&mut self, id: DefinitionId, definition: &Definition) {
        let body = definition.encode();
        self.open.footprint += body.len() as u64;
        self.push_durable(Record::Define { id, body });
    }

    pub fn push_durable(&mut self, record: Record) {
        self.open.footprint += RECORD_FOOTPRINT;
        self.open.records.push(record);
    }

    /// Adds a record about `queue`.
    #[inline]
    pub fn push(&mut self, queue: QueueId, record: Record) {
        self.open.footprint += RECORD_FOOTPRINT;
        self.records(queue).push(record);
    }

    /// `is_copy` promises that the last record for queues as durable as this one enqueued the same message.
    #[inline]
    pub fn enqueue(&mut self, queue: QueueId, seq: Seq, due_at: u64, message: &Message, is_copy: bool) {
        if is_copy {
            self.copied_bytes += message.footprint();
            return self.push(queue, Record::EnqueueCopy { queue, seq, due_at });
        }
        self.open.footprint += message.footprint();
        self.push(queue, Record::Enqueue { queue, seq, due_at, message: message.clone() });
    }

    /// A removal that continues the one before it joins that record.
    #[inline]
    pub fn remove(&mut self, queue: QueueId, first: Seq, span: u64, body_bytes: u64, exit: Exit) {
        match self.records(queue).last_mut() {
            Some(Record::Remove { queue: same_queue, first: start, span: run, body_bytes: bytes, exit: same_exit })
                if (*same_queue, *same_exit) == (queue, exit)
                    && first == Seq::new(start.lane(), start.number() + *run) =>
            {
                *run += span;
                *bytes += body_bytes;
            }
            _ => self.push(queue, Record::Remove { queue, first, span, body_bytes, exit }),
        }
    }

    /// A crash should not bring back what has just been removed.
    #[inline]
    pub fn note_lasting_removal(&mut self) {
        self.has_lasting_removal = true;
    }

    /// As [`Self::remove`], for one item of history.
    pub fn forget(&mut self, queue: QueueId, seq: Seq, body_bytes: u64) {
        match self.open.records.last_mut() {
            Some(Record::Forget { queue: same_queue, first, span, body_bytes: bytes })
                if *same_queue == queue && seq.to_bits() == first.to_bits() + *span =>
            {
                (*span, *bytes) = (*span + 1, *bytes + body_bytes);
            }
            _ => self.push(queue, Record::Forget { queue, first: seq, span: 1, body_bytes }),
        }
    }

    /// Counts messages that were dropped without being held.
    pub fn tally(&mut self, queue: QueueId, reason: DropReason, count: u64, at: u64) {
        match self.records(queue).last_mut() {
            Some(Record::Tally { queue: same_queue, reason: same_reason, count: sum, at: latest })
                if (*same_queue, *same_reason) == (queue, reason) =>
            {
                (*sum, *latest) = (*sum + count, at);
            }
            _ => self.push(queue, Record::Tally { queue, reason, count, at }),
        }
    }

    /// Counts memory that is held until the store has applied the open batch.
    pub fn charge(&mut self, bytes: u64) {
        self.open.footprint += bytes;
        self.is_needed = true;
    }

    pub(super) fn read(&mut self, read: Read) {
        self.open.reads.push(read);
    }

    /// When to call [`Self::seal_if_due`], if there is an open batch.
    pub fn due_at(&self) -> Option<u64> {
        let patience = self.patience.as_ref().filter(|_| !self.is_awaited() && !self.is_large());
        (!self.is_empty()).then(|| patience.map_or(0, |it| it.review_at))
    }

    /// As [`Self::seal`], unless the batch can wait for company.
    pub fn seal_if_due(&mut self, now_us: u64) -> Option<Batch> {
        if self.is_empty() || (!self.is_awaited() && self.can_wait(now_us)) { None } else { self.seal() }
    }

    /// Whether somebody waits for the open batch to be safe, or for a page.
    pub fn is_awaited(&self) -> bool {
        self.is_awaited.get() || !self.open.reads.is_empty()
    }

    fn is_large(&self) -> bool {
        self.open.footprint >= REVIEW_BYTES + 2 * self.patience.as_ref().map_or(0, |it| it.left_bytes)
    }

    /// Reviews the open batch if it is time to, or if it has grown large.
    fn can_wait(&mut self, now_us: u64) -> bool {
        let is_large = self.is_large();
        let Patience { review_at, until, reviewed, left_bytes } = self.patience.get_or_insert(Patience {
            review_at: now_us + REVIEW_INTERVAL_US,
            until: now_us + PATIENCE_US_MAX,
            reviewed: [0; 2],
            left_bytes: 0,
        });
        let (is_time, mut has_old) = (now_us >= *review_at, false);
        if !is_time && !is_large {
            return true;
        }
        let Batch { records, scratch, footprint, .. } = &mut self.open;
        for (records, reviewed) in [records, scratch].into_iter().zip(reviewed) {
            let (before, cancelled) = (records.len(), cancel_out(records, *reviewed));
            *footprint -= cancelled.message_bytes + (before - records.len()) as u64 * RECORD_FOOTPRINT;
            has_old |= cancelled.old > if self.has_lasting_removal { 0 } else { cancelled.old_acks };
            *reviewed = if is_time { records.len() } else { cancelled.old };
        }
        if is_time {
            *review_at = now_us + REVIEW_INTERVAL_US;
        }
        *left_bytes = *footprint;
        !(is_time && has_old) && now_us < *until && *footprint < PATIENT_BYTES_MAX
    }

    pub fn seal(&mut self) -> Option<Batch> {
        if self.is_empty() {
            return None;
        }
        self.last_durable = self.durable_ticket();
        (self.is_needed, self.is_awaited, self.patience) = (false, false.into(), None);
        self.has_lasting_removal = false;
        let Batch { ticket, id, footprint, ref records, .. } = self.open;
        self.unapplied.push_back(Unapplied { ticket, footprint, copied_bytes: self.copied_bytes });
        self.unapplied_bytes += footprint;
        let id = BatchId { sequence: id.sequence + u64::from(!records.is_empty()), ..id };
        let records = Vec::with_capacity(records.len().min(RESERVED_RECORDS_MAX));
        Some(mem::replace(&mut self.open, Batch { ticket: Ticket(ticket.0 + 1), id, records, ..Batch::default() }))
    }

    pub fn handle_committed(&mut self, ticket: Ticket) {
        assert!(ticket >= self.committed, "durability never moves backwards");
        self.committed = ticket;
    }

    pub fn handle_applied(&mut self, ticket: Ticket) {
        self.applied = ticket;
        while let Some(batch) = self.unapplied.front().filter(|oldest| oldest.ticket <= ticket) {
            self.unapplied_bytes -= batch.footprint;
            self.applied_bytes += batch.footprint;
            self.applied_copies_bytes = batch.copied_bytes;
            self.unapplied.pop_front();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.open.records.is_empty() && self.open.scratch.is_empty() && self.open.reads.is_empty() && !self.is_needed
    }

    #[inline]
    fn records(&mut self, queue: QueueId) -> &mut Vec<Record> {
        if queue.is_durable() { &mut self.open.records } else { &mut self.open.scratch }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DURABLE: QueueId = QueueId::new(DefinitionId(1), true);
    const TRANSIENT: QueueId = QueueId::new(DefinitionId(2), false);

    fn started() -> BatchBuilder {
        let mut records = BatchBuilder::new(1, DefinitionId(3));
        assert_eq!(records.seal().unwrap().records, [Record::Started]);
        records
    }

    #[test]
    fn removals_in_a_row_make_one_record() {
        let mut records = started();
        for number in [4, 5, 6, 9] {
            records.remove(DURABLE, Seq::new(0, number), 1, 10, Exit::Acknowledged);
        }
        let removal = |number, span| Record::Remove {
            queue: DURABLE,
            first: Seq::new(0, number),
            span,
            body_bytes: 10 * span,
            exit: Exit::Acknowledged,
        };
        assert_eq!(records.seal().unwrap().records, [removal(4, 3), removal(9, 1)]);
    }

    #[test]
    fn a_transient_queue_gives_nobody_a_sync_to_wait_for() {
        let mut records = started();
        records.tally(TRANSIENT, DropReason::Expired, 1, 0);
        assert_eq!((records.durable_ticket(), records.latest_ticket()), (Ticket(1), Ticket(2)));
    }

    #[test]
    fn a_batch_counts_toward_the_pipeline_until_the_store_has_it() {
        let mut records = started();
        records.charge(500);
        let ticket = records.seal().unwrap().ticket;
        records.handle_committed(ticket);
        assert_eq!(records.pipeline_bytes(), 500);
        records.handle_applied(ticket);
        assert_eq!(records.pipeline_bytes(), 0);
    }
}
