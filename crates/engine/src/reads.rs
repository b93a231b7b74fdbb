//! Asking the store for messages, and passing each answer to whoever asked.
//!
//! A read travels in a batch, so its page shows a queue as the engine knew it when that batch was sealed. By the time
//! the page comes the engine has moved on, and [`Engine::still_holds`] says what is left of it.

use crate::admin::VisitKey;
use crate::recent::Recent;
use crate::{Engine, QueueKey};
use leveret_store::{Page, Read, Selection, Seq};
use std::collections::VecDeque;

/// Of the cache, one part in this many makes a page: large enough to hide the wait for the next.
const PAGE_SHARE: u64 = 32;
/// With the cache full, pages shrink by this much again, so that many queues can all make progress.
const CROWDED_PAGE_DIVISOR: u64 = 64;
/// A page whose messages are all moved on arrival is no larger than this, which bounds the turn.
const WORK_PAGE_BYTES: u64 = 128 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Window,
    Bodies,
    Expiry,
    Waiting,
    Screening { case: u64, check: usize },
    Visit(VisitKey),
    Trim { budget: u64 },
    Age { is_last: bool },
}

impl Purpose {
    fn fills_cache(self) -> bool {
        matches!(self, Self::Window | Self::Bodies | Self::Expiry | Self::Waiting)
    }
}

#[derive(Default)]
pub(crate) struct Reads {
    /// The store answers in order, so this also numbers them, from 1.
    pub asked: u64,
    unanswered: VecDeque<(QueueKey, Purpose)>,
    pages_expected: u64,
    /// Messages that left from the middle of a queue.
    taken: Recent<(QueueKey, Seq)>,
}

impl Reads {
    pub fn answered(&self) -> u64 {
        self.asked - self.unanswered.len() as u64
    }

    pub fn note_taken(&mut self, queue: QueueKey, seq: Seq) {
        self.taken.insert(self.asked, (queue, seq));
    }

    #[inline]
    pub fn was_taken(&self, queue: QueueKey, seq: Seq) -> bool {
        self.taken.contains(&(queue, seq))
    }
}

impl Engine {
    pub(crate) fn read(&mut self, key: QueueKey, purpose: Purpose, selection: Selection, with_bodies: bool) {
        self.reads.asked += 1;
        self.reads.unanswered.push_back((key, purpose));
        self.reads.pages_expected += u64::from(purpose.fills_cache());
        self.log.read(Read { queue: self.queues[key].id, selection, with_bodies });
    }

    pub(crate) fn page_bytes(&self) -> u64 {
        let full_page = self.config.cache_bytes / PAGE_SHARE;
        // Pages on their way count, or every queue that starts in the same turn would get a full one.
        let is_crowded = self.meter.bytes() + self.reads.pages_expected * full_page >= self.config.cache_bytes;
        (full_page / if is_crowded { CROWDED_PAGE_DIVISOR } else { 1 }).max(1)
    }

    pub(crate) fn work_page_bytes(&self) -> u64 {
        self.page_bytes().min(WORK_PAGE_BYTES)
    }

    pub fn handle_page(&mut self, page: Page) {
        self.may_resume |= !self.paused.is_empty();
        let (key, purpose) = self.reads.unanswered.pop_front().expect("the store answers each read once");
        self.reads.pages_expected -= u64::from(purpose.fills_cache());
        match purpose {
            Purpose::Screening { case, check } => self.handle_screening_page(case, check, page),
            Purpose::Visit(visit) => self.handle_visit_page(visit, key, page),
            Purpose::Trim { budget } => self.handle_trim_page(key, budget, page),
            Purpose::Age { is_last } => self.handle_age_page(key, is_last, page),
            _ if !self.queues.contains_key(key) => {}
            Purpose::Window => self.handle_window_page(key, page),
            Purpose::Bodies => self.handle_bodies_page(key, page),
            Purpose::Expiry => self.handle_expiry_page(key, page),
            Purpose::Waiting => self.handle_waiting_page(key, page),
        }
        let oldest_in_use = self.screening.oldest_read().unwrap_or(u64::MAX).min(self.reads.answered() + 1);
        self.reads.taken.forget_before(oldest_in_use);
    }
}
