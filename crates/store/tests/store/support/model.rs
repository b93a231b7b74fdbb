//! What records mean, in the plainest terms.

use super::Rig;
use leveret_store::*;
use std::collections::BTreeMap;

pub const LANES: u8 = 3;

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
            let QueueSummary { books, next_number, lanes } = rig.store.queue(id);
            let mut messages = BTreeMap::new();
            for lane in lanes {
                let found = rig.read(id, Selection::From { first: Seq::new(lane.lane, 0), bytes: u64::MAX }).unwrap();
                assert!(found.is_sorted_by(|left, right| left.seq < right.seq));
                assert_eq!(lane.count, found.len() as u64);
                assert_eq!(lane.body_bytes, found.iter().map(body_bytes).sum());
                assert!(lane.may_expire || found.iter().all(|stored| stored.expires_at == 0));
                messages.extend(found.into_iter().map(|stored| (stored.seq, stored)));
            }
            assert_eq!(books.held(), messages.len() as u64);
            if books.entered > 0 {
                model.queues.insert(id, Queue { books, next_number, messages });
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
                    if let Some(closed) = self.queues.remove(&queue).filter(|_| queue.is_durable()) {
                        self.closed_books.absorb(closed.books, reason);
                    }
                }
                Record::Enqueue { queue, seq, expires_at, ref message } => {
                    self.enqueue(queue, seq, expires_at, original.insert(message));
                }
                Record::EnqueueCopy { queue, seq, expires_at } => {
                    self.enqueue(queue, seq, expires_at, original.unwrap())
                }
                Record::Remove { queue, first, span, exit, .. } => {
                    let Queue { books, messages, .. } = self.queues.get_mut(&queue).unwrap();
                    let (before, removed) = (messages.len(), first..Seq::new(first.lane(), first.number() + span));
                    messages.retain(|seq, _| !removed.contains(seq));
                    books.record_exit(exit, (before - messages.len()) as u64);
                }
                Record::Requeued { queue, seq, count } => {
                    self.queues.get_mut(&queue).unwrap().messages.get_mut(&seq).unwrap().requeues = count;
                }
            }
        }
    }

    pub fn read(&self, read: &Read) -> Vec<Stored> {
        let Some(Queue { messages, .. }) = self.queues.get(&read.queue) else { return Vec::new() };
        match read.selection {
            Selection::From { first, bytes } => {
                let mut taken = 0;
                let lane = messages.range(first..Seq::new(first.lane() + 1, 0)).map(|(_, stored)| stored.clone());
                lane.take_while(|stored| {
                    let had_room = taken < bytes;
                    taken += stored.message.footprint();
                    had_room
                })
                .collect()
            }
            Selection::Each(ref seqs) => seqs.iter().filter_map(|seq| messages.get(seq).cloned()).collect(),
        }
    }

    fn enqueue(&mut self, queue: QueueId, seq: Seq, expires_at: u64, message: &Message) {
        let queue = self.queues.entry(queue).or_default();
        queue.books.entered += 1;
        queue.next_number = seq.number() + 1;
        queue.messages.insert(seq, Stored { seq, expires_at, requeues: 0, message: message.clone() });
    }
}

pub fn body_bytes(stored: &Stored) -> u64 {
    stored.message.parts().body.len() as u64
}
