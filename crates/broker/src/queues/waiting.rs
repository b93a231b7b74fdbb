//! The sums of a queue's waiting lane. Only the store has those messages.

use crate::queues::entry::{Span, WAITING_LANE};
use leveret_codec::Message;
use leveret_store::{QueueSummary, Seq};
use std::mem;

#[derive(Default)]
pub(super) struct Waiting {
    pub count: u64,
    pub body_bytes: u64,
    /// All messages with lower numbers have gone, although a page on its way may still show them.
    pub gone_below: u64,
}

impl Waiting {
    pub fn new(stored: &QueueSummary) -> Self {
        let lane = stored.lanes.iter().copied().find(|lane| lane.lane == WAITING_LANE).unwrap_or_default();
        Self { count: lane.count, body_bytes: lane.body_bytes, gone_below: 0 }
    }

    pub fn add(&mut self, message: &Message) {
        self.count += 1;
        self.body_bytes += message.parts().body.len() as u64;
    }

    pub fn holds(&self, seq: Seq) -> bool {
        seq.number() >= self.gone_below
    }

    pub fn take(&mut self, body_bytes: u32) {
        self.count -= 1;
        self.body_bytes -= u64::from(body_bytes);
    }

    /// Takes every message with a number below `end`, of which the caller knows the sums.
    pub fn take_below(&mut self, end: u64, count: u64, body_bytes: u64) -> Span {
        (self.count, self.body_bytes) = (self.count - count, self.body_bytes - body_bytes);
        let first = mem::replace(&mut self.gone_below, end);
        Span { first: Seq::new(WAITING_LANE, first), span: end - first, count, body_bytes }
    }

    /// Empties the lane of a queue whose next message will have number `end`.
    pub fn take_all(&mut self, end: u64) -> Option<Span> {
        Some(self.take_below(end, self.count, self.body_bytes)).filter(|all| all.count > 0)
    }
}
