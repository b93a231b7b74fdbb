//! Messages that wait for a time, not for a consumer. Only the store has them.

use super::WAITING_LANE;
use super::due::Watch;
use super::lane::Run;
use crate::{Engine, QueueKey};
use leveret_store::{Exit, Message, QueueSummary, Seq};
use std::mem;

pub(crate) struct Waiting {
    pub count: u64,
    pub body_bytes: u64,
    pub(super) watch: Watch,
    /// A page may still show messages with lower numbers.
    pub purged_below: u64,
}

impl Waiting {
    pub fn new(stored: &QueueSummary) -> Self {
        let lane = stored.lanes.iter().copied().find(|lane| lane.lane == WAITING_LANE).unwrap_or_default();
        Self { count: lane.count, body_bytes: lane.body_bytes, watch: Watch::new(lane.count > 0), purged_below: 0 }
    }

    /// Empties it, in a queue whose next message will have number `end`.
    pub fn take_all(&mut self, end: u64) -> Option<Run> {
        let (count, body_bytes) = (mem::take(&mut self.count), mem::take(&mut self.body_bytes));
        self.purged_below = end;
        (count > 0).then_some(Run { first: Seq::new(WAITING_LANE, 0), span: end, count, body_bytes })
    }
}

impl Engine {
    /// Removes every waiting message with a number below `end`, of which the caller knows the sums.
    pub(crate) fn take_waiting_below(&mut self, key: QueueKey, end: u64, count: u64, body_bytes: u64, exit: Exit) {
        let waiting = &mut self.queues[key].waiting;
        (waiting.count, waiting.body_bytes) = (waiting.count - count, waiting.body_bytes - body_bytes);
        let first = mem::replace(&mut waiting.purged_below, end);
        self.leave(key, Run { first: Seq::new(WAITING_LANE, first), span: end - first, count, body_bytes }, exit);
    }

    pub(crate) fn put_waiting(&mut self, key: QueueKey, due_at: u64, message: &Message) -> Seq {
        let queue = &mut self.queues[key];
        let seq = queue.ready.next_seq(WAITING_LANE);
        self.log.enqueue(queue.id, seq, due_at, message, false);
        queue.books.entered += 1;
        queue.waiting.count += 1;
        queue.waiting.body_bytes += message.parts().body.len() as u64;
        queue.waiting.watch.add(due_at, seq);
        self.agenda.add(key, queue);
        seq
    }
}
