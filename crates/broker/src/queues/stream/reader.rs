//! One reader of a stream: where it is, and the next messages for it.

use crate::keys::{ClientKey, SubscriberKey};
use crate::queues::entry::Entry;
use crate::queues::outflow::{KEPT_OUTFLOWS_MAX, Outflow};
use crate::queues::subscribers::Terms;
use crate::settings::stream::Filter;
use crate::slots::shrink_after_burst;
use leveret_codec::{BOOKKEEPING_BYTES, Message};
use std::collections::VecDeque;
use std::mem;

pub(super) struct Reader {
    pub client: ClientKey,
    pub terms: Box<Terms>,
    pub credit: u32,
    filter: Option<Filter>,
    pub window: VecDeque<Entry>,
    /// About the size of the window: its bodies, and for each message as much again as the last one had beside its body.
    body_bytes: u64,
    overhead_bytes: u64,
    /// The first offset that has been neither put in the window nor filtered out.
    pub end: u64,
    /// The reader begins at this time, whose offset is yet to be found.
    pub seeks: Option<u64>,
    pub outflow: Outflow,
    pub is_reading: bool,
    /// The store cannot read what comes next for the reader. Other readers may be past that.
    pub is_stuck: bool,
    /// The reader waits for its session to have room again.
    pub is_parked: bool,
    /// Whether the stream's lists of these names have the reader.
    pub is_in_line: bool,
    pub is_hungry: bool,
}

impl Reader {
    pub fn new(client: ClientKey, terms: Terms, credit: u32, filter: Option<Filter>) -> Self {
        Self {
            client,
            terms: terms.into(),
            credit,
            filter,
            window: VecDeque::new(),
            body_bytes: 0,
            overhead_bytes: BOOKKEEPING_BYTES,
            end: 0,
            seeks: None,
            outflow: Outflow::default(),
            is_reading: false,
            is_stuck: false,
            is_parked: false,
            is_in_line: false,
            is_hungry: false,
        }
    }

    pub fn window_bytes(&self) -> u64 {
        self.body_bytes + self.window.len() as u64 * self.overhead_bytes
    }

    pub fn awaits(&self, offset: u64) -> bool {
        self.end == offset && self.seeks.is_none()
    }

    pub fn may_take(&self) -> bool {
        self.credit > 0 && !self.is_parked
    }

    /// Whether a message that came now would go straight out.
    pub fn is_idle(&self) -> bool {
        self.window.is_empty() && self.may_take()
    }

    pub fn line_up(&mut self, key: SubscriberKey, line: &mut VecDeque<SubscriberKey>) {
        if self.may_take() && !mem::replace(&mut self.is_in_line, true) {
            line.push_back(key);
        }
    }

    /// Takes the next message into the window unless it is filtered out, and returns whether it did.
    pub fn offer(&mut self, offset: u64, message: &Message, entry: impl FnOnce() -> Entry) -> bool {
        self.end = offset + 1;
        let is_wanted = self.filter.as_ref().is_none_or(|filter| filter.matches(message));
        if is_wanted {
            let entry = entry();
            self.body_bytes += u64::from(entry.body_bytes);
            self.overhead_bytes = message.footprint() - u64::from(entry.body_bytes);
            self.window.push_back(entry);
        }
        is_wanted
    }

    /// `count` messages have been taken from the window.
    pub fn note_delivered(&mut self, count: u32, body_bytes: u64, now_us: u64) {
        (self.credit, self.body_bytes) = (self.credit - count, self.body_bytes - body_bytes);
        self.outflow.add(body_bytes + u64::from(count) * self.overhead_bytes, now_us);
        shrink_after_burst(&mut self.window);
    }

    /// Leaves the window's messages to be read again.
    pub fn evict(&mut self) {
        if let Some(first) = mem::take(&mut self.window).front() {
            (self.end, self.body_bytes) = (first.seq.number(), 0);
        }
    }

    /// Keeps a reader that retention has overtaken from getting messages that are gone.
    pub fn evict_if_before(&mut self, oldest: u64) {
        if self.window.front().is_some_and(|entry| entry.seq.number() < oldest) {
            self.evict();
        }
    }

    pub fn evict_if_slow(&mut self, now_us: u64) {
        if !self.may_take() && self.window_bytes() > KEPT_OUTFLOWS_MAX * self.outflow.recent_bytes(now_us) {
            self.evict();
        }
    }
}
