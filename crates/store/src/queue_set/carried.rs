//! Tails that a checkpoint holds itself, because the disk has no room for a copy of each message for each queue.

use super::QueueSet;
use super::sharing::address;
use crate::validate::{Validity, require};
use crate::{Message, QueueId};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// The messages are stored apart from this, each once.
#[derive(Serialize, Deserialize)]
pub(crate) struct CarriedTail {
    queue: QueueId,
    lane: u16,
    /// For each: its number, its due time, and the index of its message.
    entries: Vec<(u64, u64, usize)>,
}

impl QueueSet {
    pub fn carried(&self) -> (Vec<CarriedTail>, Vec<&Message>) {
        let (mut tails, mut messages, mut indexes) = (Vec::new(), Vec::new(), HashMap::default());
        for (&queue, stored) in &self.queues {
            for lane in stored.lanes.iter().filter(|lane| lane.tail.bytes > 0) {
                let entries = lane.tail.items_from(0).map(|entry| {
                    let index = *indexes.entry(address(entry.message)).or_insert(messages.len());
                    messages.extend((index == messages.len()).then_some(entry.message));
                    (entry.number, entry.due_at, index)
                });
                tails.push(CarriedTail { queue, lane: lane.summary.lane, entries: entries.collect() });
            }
        }
        (tails, messages)
    }

    /// Puts the tails back in a set that was read from a checkpoint, and has yet to be checked.
    pub fn restore_carried(&mut self, tails: Vec<CarriedTail>, messages: &[Message]) -> Validity {
        let mut is_placed = vec![false; messages.len()];
        for CarriedTail { queue, lane, entries } in tails {
            for (number, due_at, index) in entries {
                let message = messages.get(index).ok_or("a carried message is missing")?;
                if std::mem::replace(&mut is_placed[index], true) {
                    self.sharing.add_copy(message);
                }
                self.tail_bytes += message.footprint();
                let tail = &mut self.existing_lane(queue, lane).ok_or("a carried tail has no lane")?.tail;
                require(tail.items_from(number).next().is_none(), "a carried tail's numbers do not rise")?;
                tail.push(number, due_at, message.clone());
            }
        }
        self.note_carried();
        Ok(())
    }
}
