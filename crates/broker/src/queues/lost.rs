//! The body that keeps what one queue or exchange has lost for one reason.

use crate::message::lost::lost_cost;
use crate::queues::common::QueueMut;
use crate::queues::entry::WAITING_LANE;
use crate::queues::stretches::{Stretch, Stretches};
use crate::queues::waiting::Waiting;
use leveret_codec::Message;
use leveret_store::{DropReason, Exit, QueueSummary, Seq};
use std::mem;

const WARNING_INTERVAL_US: u64 = 60_000_000;

pub(crate) struct Lost {
    reason: DropReason,
    pub(super) items: Waiting,
    stretches: Stretches,
    /// On the wall clock: the latest loss, and a time before which the queue holds no item.
    last_at: u64,
    oldest_at: u64,
    /// The log is not told of losses before this time on the monotonic clock, and has yet to hear of this many.
    quiet_until: u64,
    unmentioned: u64,
}

impl Lost {
    pub fn new(reason: DropReason, stored: &QueueSummary) -> Self {
        let items = Waiting::new(stored);
        let stretches = Stretches::after(items.count, stored.next_number);
        Self { reason, items, stretches, last_at: stored.last_at, oldest_at: 0, quiet_until: 0, unmentioned: 0 }
    }

    pub fn reason(&self) -> DropReason {
        self.reason
    }

    /// How many messages are kept.
    pub fn count(&self) -> u64 {
        self.items.count
    }

    /// What they count toward the size of lost and found.
    pub fn bytes(&self) -> u64 {
        lost_cost(self.items.count, self.items.body_bytes)
    }

    pub fn last_at(&self) -> u64 {
        self.last_at
    }

    pub fn oldest_at(&self) -> u64 {
        self.oldest_at
    }

    /// Whether the oldest items can be dropped without being read first.
    pub fn knows_its_sizes(&self) -> bool {
        self.stretches.cover_all()
    }

    pub(super) fn take(&mut self, seq: Seq, body_bytes: u32) {
        self.stretches.remove(seq.number(), body_bytes.into());
        self.items.take(body_bytes);
    }
}

impl QueueMut<'_, Lost> {
    /// The item is later than any other of this queue. Trimming takes about `stretch_bytes` at a time.
    pub fn keep(&mut self, item: &Message, is_copy: bool, stretch_bytes: u64) {
        let lost_at = item.parts().received_at;
        // The index of what falls due then lists the newest first.
        let seq = self.enter(WAITING_LANE, u64::MAX - lost_at, item, is_copy);
        let lost = &mut *self.body;
        if lost.items.count == 0 {
            lost.oldest_at = lost_at;
        }
        lost.last_at = lost_at;
        lost.items.add(item);
        lost.stretches.add(seq.number(), item.parts().body.len() as u64, stretch_bytes);
    }

    /// For losses whose bodies go.
    pub fn count_only(&mut self, count: u64) {
        self.body.last_at = self.last_at.max(self.conditions.now.wall_us);
        self.tally(self.reason, count);
    }

    /// Notes losses for the log, and returns how many to tell it of, if it is time to.
    pub fn mention(&mut self, count: u64) -> Option<u64> {
        let (lost, now_us) = (&mut *self.body, self.conditions.now.monotonic_us);
        lost.unmentioned += count;
        (now_us >= lost.quiet_until).then(|| {
            lost.quiet_until = now_us + WARNING_INTERVAL_US;
            mem::take(&mut lost.unmentioned)
        })
    }

    /// A read has shown that no item is older than this.
    pub fn note_oldest(&mut self, lost_at: u64) {
        self.body.oldest_at = lost_at;
    }

    /// Drops whole stretches of the oldest items until they add up to `budget`.
    pub fn drop_oldest(&mut self, mut budget: u64) {
        while budget > 0
            && let Some(Stretch { end, count, body_bytes }) = self.body.stretches.pop_oldest()
        {
            budget = budget.saturating_sub(lost_cost(count, body_bytes));
            let items = self.body.items.take_below(end, count, body_bytes);
            self.leave(items, Exit::Acknowledged);
        }
    }

    /// Returns how many items there were.
    pub fn empty(&mut self) -> u64 {
        self.forget_damage();
        self.body.stretches = Stretches::default();
        let Some(items) = self.body.items.take_all(self.common.next_number) else { return 0 };
        self.leave(items, Exit::Dropped(DropReason::Purged));
        items.count
    }
}
