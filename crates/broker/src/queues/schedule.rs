//! The body that keeps a delayed exchange's messages until each is due.

use crate::batch::reads::Deadline;
use crate::keys::ExchangeKey;
use crate::message::new::{Traits, properties_of};
use crate::queues::common::QueueMut;
use crate::queues::entry::WAITING_LANE;
use crate::queues::waiting::Waiting;
use crate::queues::watch::{Pursuit, Watch};
use leveret_codec::Message;
use leveret_store::QueueSummary;

/// The end of the year 9999, which is as far as RFC 3339 goes. A later time is taken for this one.
const DUE_AT_MAX: u64 = 253_402_300_799_000_000;

pub(crate) struct Schedule {
    exchange: ExchangeKey,
    pub(super) waiting: Waiting,
    pub(super) watch: Watch,
}

impl Schedule {
    pub fn new(exchange: ExchangeKey, stored: &QueueSummary) -> Self {
        let waiting = Waiting::new(stored);
        Self { exchange, watch: Watch::new(waiting.count > 0), waiting }
    }

    /// The exchange that routes the messages when they are due.
    pub fn exchange(&self) -> ExchangeKey {
        self.exchange
    }

    pub fn count(&self) -> u64 {
        self.waiting.count
    }
}

impl QueueMut<'_, Schedule> {
    pub fn delay(&mut self, message: &Message, delay_us: u64, is_copy: bool) {
        let due_at = self.conditions.now.wall_us.saturating_add(delay_us).min(DUE_AT_MAX);
        let seq = self.enter(WAITING_LANE, due_at, message, is_copy);
        self.common.traits.add(Traits::of(&properties_of(message)));
        self.body.waiting.add(message);
        self.body.watch.add(due_at, seq);
        self.wake();
    }

    pub fn watch_deadlines(&mut self) {
        if self.waiting.count == 0 {
            self.body.watch.clear();
        }
        let (deadline, horizon, is_held) = (Deadline::EndOfWait, self.conditions.now.wall_us, self.holds_moves());
        self.pursue(|it| &mut it.watch, Pursuit { deadline, horizon, not_before: 0, with_bodies: true, is_held });
    }
}
