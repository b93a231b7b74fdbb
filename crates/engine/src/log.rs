//! The batch that is being filled, and how far earlier ones have come.

use crate::definition::Definition;
use leveret_store::{Batch, BatchId, DefinitionId, DropReason, Exit, Message, QueueId, Read, Record, Seq, Ticket};
use std::collections::VecDeque;

const RECORD_FOOTPRINT: u64 = size_of::<Record>() as u64;

pub(crate) struct Log {
    open: Batch,
    next_definition: u64,
    /// The last sealed batch that has durable records.
    last_durable: Ticket,
    pub committed: Ticket,
    pub applied: Ticket,
    /// The footprint of each sealed batch that the store has yet to apply, and their sum.
    unapplied: VecDeque<(Ticket, u64)>,
    unapplied_bytes: u64,
    /// Something waits for the open batch, so it is sealed even if it stays empty.
    is_awaited: bool,
}

impl Log {
    pub fn new(epoch: u64, next_definition: DefinitionId) -> Self {
        let id = BatchId { epoch, sequence: 0 };
        Self {
            open: Batch { ticket: Ticket(1), id, records: vec![Record::Started], ..Batch::default() },
            next_definition: next_definition.0,
            last_durable: Ticket(0),
            committed: Ticket(0),
            applied: Ticket(0),
            unapplied: VecDeque::new(),
            unapplied_bytes: 0,
            is_awaited: false,
        }
    }

    /// What to wait for so that every durable record so far is safe.
    #[inline]
    pub fn durable_ticket(&self) -> Ticket {
        if self.open.records.is_empty() { self.last_durable } else { self.open.ticket }
    }

    /// What to wait for so that every record so far has come through, durable or not.
    pub fn latest_ticket(&self) -> Ticket {
        Ticket(self.open.ticket.0 - u64::from(self.is_empty()))
    }

    /// What to wait for so that the records that the current command has yet to add are safe too.
    pub fn await_open_batch(&mut self) -> Ticket {
        self.is_awaited = true;
        self.open.ticket
    }

    /// The memory held by records that the store has yet to apply.
    #[inline]
    pub fn pipeline_bytes(&self) -> u64 {
        self.unapplied_bytes + self.open.footprint
    }

    pub fn allocate_id(&mut self) -> DefinitionId {
        self.next_definition += 1;
        DefinitionId(self.next_definition - 1)
    }

    pub fn define(&mut self, id: DefinitionId, definition: &Definition) {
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

    /// Counts a message that was dropped without being held.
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
        self.is_awaited = true;
    }

    pub fn read(&mut self, read: Read) {
        self.open.reads.push(read);
    }

    pub fn seal(&mut self) -> Option<Batch> {
        if self.is_empty() {
            return None;
        }
        (self.last_durable, self.is_awaited) = (self.durable_ticket(), false);
        let Batch { ticket, id, footprint, ref records, .. } = self.open;
        self.unapplied.push_back((ticket, footprint));
        self.unapplied_bytes += footprint;
        let id = BatchId { sequence: id.sequence + u64::from(!records.is_empty()), ..id };
        Some(std::mem::replace(&mut self.open, Batch { ticket: Ticket(ticket.0 + 1), id, ..Batch::default() }))
    }

    pub fn handle_applied(&mut self, ticket: Ticket) {
        self.applied = ticket;
        while let Some(&(_, bytes)) = self.unapplied.front().filter(|(oldest, _)| *oldest <= ticket) {
            self.unapplied_bytes -= bytes;
            self.unapplied.pop_front();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.open.records.is_empty() && self.open.scratch.is_empty() && self.open.reads.is_empty() && !self.is_awaited
    }

    #[inline]
    fn records(&mut self, queue: QueueId) -> &mut Vec<Record> {
        if queue.is_durable() { &mut self.open.records } else { &mut self.open.scratch }
    }
}
