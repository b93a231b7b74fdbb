//! What records mean, in the plainest terms.

use super::ids::{key, kinds_of};
use super::items::item;
use super::{Rig, due, keyed};
use leveret_store::*;
use std::collections::BTreeMap;
use std::ops::Range;

pub const LANES: [u16; 3] = [0, 1, 1023];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Model {
    pub definitions: BTreeMap<DefinitionId, Vec<u8>>,
    pub next_definition: u64,
    pub queues: BTreeMap<QueueId, Queue>,
    pub closed_books: Books,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Queue {
    pub books: Books,
    pub next_number: u64,
    pub last_at: u64,
    pub messages: BTreeMap<Seq, Stored>,
}

impl Model {
    /// All that `rig` holds durably.
    pub fn of(rig: &mut Rig) -> Self {
        let mut model = Self {
            definitions: rig.store.definitions().map(|(id, body)| (id, body.to_vec())).collect(),
            next_definition: rig.store.next_definition().0,
            queues: BTreeMap::new(),
            closed_books: rig.store.closed_books().clone(),
        };
        for id in (0..model.next_definition).map(|id| QueueId::new(DefinitionId(id), true)) {
            let QueueSummary { books, next_number, last_at, lanes, bytes, may_have_keys, .. } = rig.store.queue(id);
            let mut messages = BTreeMap::new();
            for lane in lanes {
                let found = rig.read(id, Selection::From { first: Seq::new(lane.lane, 0), bytes: u64::MAX }).unwrap();
                assert!(found.is_sorted_by(|left, right| left.seq < right.seq));
                assert_eq!(lane.count, found.len() as u64);
                assert_eq!(lane.body_bytes, found.iter().map(body_bytes).sum());
                assert!(lane.may_fall_due || found.iter().all(|stored| stored.due_at == 0));
                messages.extend(found.into_iter().map(|stored| (stored.seq, stored)));
            }
            assert_eq!(books.held(), messages.len() as u64);
            check_indexes(rig, id, &messages);
            assert_eq!(bytes == 0, messages.is_empty());
            assert!(may_have_keys || messages.values().all(|stored| kinds_of(b"0", &stored.message).is_empty()));
            if books.entered > 0 || next_number > 0 {
                model.queues.insert(id, Queue { books, next_number, last_at, messages });
            }
        }
        model
    }

    /// What a restart keeps.
    pub fn durable(&self) -> Self {
        let mut durable = self.clone();
        durable.queues.retain(|id, _| id.is_durable());
        durable
    }

    pub fn apply(&mut self, records: &[Record]) {
        let mut original = None;
        for record in records {
            match *record {
                Record::Started | Record::Stopped | Record::Seen { .. } => {}
                Record::Define { id, ref body } => {
                    self.next_definition = self.next_definition.max(id.0 + 1);
                    self.definitions.insert(id, body.clone());
                }
                Record::Undefine { id } => drop(self.definitions.remove(&id)),
                Record::DeleteQueue { queue, reason } => {
                    self.definitions.remove(&queue.definition());
                    if let Some(closed) = self.queues.remove(&queue).filter(|_| queue.is_durable())
                        && let Some(reason) = reason
                    {
                        self.closed_books.absorb(closed.books, reason);
                    }
                }
                Record::Enqueue { queue, seq, due_at, ref message } => {
                    self.enqueue(queue, seq, due_at, original.insert(message));
                }
                Record::EnqueueCopy { queue, seq, due_at } => self.enqueue(queue, seq, due_at, original.unwrap()),
                Record::Remove { queue, first, span, exit, .. } => self.remove(queue, first, span, exit),
                Record::Forget { queue, first, span, .. } => self.remove(queue, first, span, Exit::Acknowledged),
                Record::Keep(ref keeping) => self.keep(keeping),
                Record::Share { queue, first, span, to, .. } => self.share(queue, seqs(first, span), to),
                Record::ShareAll { queue, to } => self.share(queue, Seq::MIN..Seq::MAX, to),
                Record::Requeued { queue, seq, count } => {
                    self.queues.get_mut(&queue).unwrap().messages.get_mut(&seq).unwrap().requeues = count;
                }
                Record::Passed { queue, passage } => {
                    let Queue { books, next_number, last_at, .. } = self.queues.entry(queue).or_default();
                    books.entered += passage.count;
                    books.acknowledged += passage.count;
                    (*next_number, *last_at) = (passage.next_number.max(*next_number), passage.last_at.max(*last_at));
                }
                Record::Tally { queue, reason, count, at } => {
                    let Queue { books, last_at, .. } = self.queues.entry(queue).or_default();
                    books.entered += count;
                    *books.dropped.entry(reason).or_default() += count;
                    *last_at = at.max(*last_at);
                }
            }
        }
    }

    fn remove(&mut self, queue: QueueId, first: Seq, span: u64, exit: Exit) {
        let Queue { books, messages, .. } = self.queues.get_mut(&queue).unwrap();
        let removed: Vec<Seq> = messages.range(seqs(first, span)).map(|(&seq, _)| seq).collect();
        let count = removed.iter().filter_map(|seq| messages.remove(seq)).count() as u64;
        match exit {
            Exit::Acknowledged => books.acknowledged += count,
            Exit::Moved => books.moved += count,
            Exit::Dropped(reason) => *books.dropped.entry(reason).or_default() += count,
            Exit::ChangedLane => books.entered -= count,
        }
    }

    fn keep(&mut self, Keeping { leavers, left_at, note, keepers }: &Keeping) {
        let leaving: Vec<(u64, u32, Message)> = match leavers {
            Leavers::Unheld { number, message } => vec![(*number, 0, message.clone())],
            Leavers::Held { queue, runs } => {
                let of_run = |&LeavingRun { first, count, deliveries }| {
                    let held = self.queues[queue].messages.range(seqs(first, count));
                    held.map(move |(seq, stored)| (seq.number(), deliveries, stored.message.clone()))
                };
                runs.iter().flat_map(of_run).collect()
            }
        };
        for &(volume, detail) in keepers {
            let first = self.queues.entry(volume).or_default().next_number;
            for (index, (number, deliveries, message)) in (0..).zip(&leaving) {
                if let Some(item) = item(message, detail, left_at + index, *deliveries, note) {
                    self.enqueue(volume, Seq::new(0, first + index), number + 1, &item);
                }
            }
            self.queues.get_mut(&volume).unwrap().next_number = first + leaving.len() as u64;
        }
    }

    fn share(&mut self, queue: QueueId, seqs: Range<Seq>, to: QueueId) {
        let Queue { next_number, messages, .. } = self.queues[&queue].clone();
        let target = self.queues.entry(to).or_default();
        target.next_number = next_number;
        target.books.entered += messages.range(seqs.clone()).count() as u64;
        target.messages.extend(messages.into_iter().filter(|(seq, _)| seqs.contains(seq)));
    }

    fn enqueue(&mut self, queue: QueueId, seq: Seq, due_at: u64, message: &Message) {
        let queue = self.queues.entry(queue).or_default();
        queue.books.entered += 1;
        queue.next_number = seq.number() + 1;
        queue.last_at = queue.last_at.max(message.parts().received_at);
        queue.messages.insert(
            seq,
            Stored {
                seq,
                due_at,
                requeues: 0,
                body_bytes: message.parts().body.len() as u32,
                message: message.clone(),
            },
        );
    }
}

/// The indexes must list the very messages that the lanes hold.
fn check_indexes(rig: &mut Rig, queue: QueueId, messages: &BTreeMap<Seq, Stored>) {
    let mut expected: Vec<_> = messages.values().filter(|stored| stored.due_at != 0).collect();
    expected.sort_by_key(|stored| (stored.due_at, stored.seq.number()));
    assert!(rig.read(queue, due(0, u64::MAX)).unwrap().iter().eq(expected));

    let key = key(KeyKind::CorrelationId, 0);
    let mut expected: Vec<_> = messages.values().collect();
    expected.retain(|stored| kinds_of(&key.bytes, &stored.message).contains(&key.kind));
    expected.sort_by_key(|stored| stored.seq.number());
    assert!(rig.read(queue, keyed(key, true)).unwrap().iter().eq(expected));
}

pub fn seqs(first: Seq, span: u64) -> Range<Seq> {
    first..Seq::new(first.lane(), first.number() + span)
}

pub fn body_bytes(stored: &Stored) -> u64 {
    stored.message.parts().body.len() as u64
}
