//! The body that keeps the audit. Only the store has its entries.

use crate::message::note::Act;
use crate::queues::common::QueueMut;
use crate::queues::entry::Span;
use leveret_store::{Exit, Seq};

const ENTRIES_MAX: u64 = 100_000;

pub(crate) struct Audit;

impl QueueMut<'_, Audit> {
    pub fn add(&mut self, act: Act) {
        let added = self.enter(0, 0, &act.to_message(self.conditions.now.wall_us), false);
        if self.common.books.held() > ENTRIES_MAX {
            self.leave(Span::one(Seq::new(0, added.number() - ENTRIES_MAX), 0), Exit::Acknowledged);
        }
    }
}
