//! The waiting messages of one priority, in order: a window in memory, then a gap that only the store has.
//!
//! While the start of the gap is being read, new messages are kept behind it. If the page turns out to close the
//! gap, they join the window, and a queue whose consumers have caught up stops reading from the store.

use crate::batch::cache::{Cache, Resident};
use crate::queues::entry::{Entry, Span};
use crate::slots::shrink_after_burst;
use leveret_store::{LaneSummary, Seq, Stored};
use std::collections::VecDeque;

#[derive(Default)]
pub(super) struct Lane {
    pub priority: u16,
    /// A client may have seen any message with a lower number.
    pub seen_below: u64,
    /// A message that was taken from the middle leaves a hole: an entry with no message. The front is never a hole.
    window: VecDeque<Entry>,
    holes: usize,
    gap: Gap,
    /// The messages that have come during the read of the gap.
    behind: VecDeque<Entry>,
    /// The footprint of the window and of what is behind the gap.
    pub resident_bytes: u64,
    pub is_reading: bool,
}

#[derive(Default)]
struct Gap {
    /// No message in the gap has a lower number, and none before it has a higher one.
    from: u64,
    count: u64,
    body_bytes: u64,
}

impl Gap {
    fn add(&mut self, entry: &Entry) {
        if self.count == 0 {
            self.from = entry.seq.number();
        }
        self.count += 1;
        self.body_bytes += u64::from(entry.body_bytes);
    }
}

#[inline]
fn footprint(entry: &Entry) -> u64 {
    entry.message.as_ref().map_or(0, |message| message.footprint())
}

impl Lane {
    pub fn new(stored: LaneSummary) -> Self {
        let LaneSummary { lane, count, body_bytes, seen_below, .. } = stored;
        let gap = Gap { from: 0, count, body_bytes };
        Self { priority: lane, seen_below, gap, ..Self::default() }
    }

    pub fn count(&self) -> u64 {
        (self.window.len() - self.holes + self.behind.len()) as u64 + self.gap.count
    }

    /// At most the number of the first message, and more than that of any that has left the front.
    #[inline]
    pub fn first_number(&self) -> Option<u64> {
        self.window.front().map(|entry| entry.seq.number()).or((self.gap.count > 0).then_some(self.gap.from))
    }

    #[inline]
    pub fn front(&self) -> Option<&Entry> {
        self.window.front()
    }

    /// The start of the gap, if there is one.
    #[inline]
    pub fn gap_start(&self) -> Option<Seq> {
        (self.gap.count > 0).then(|| Seq::new(self.priority, self.gap.from))
    }

    /// `resident` is asked for the message if the lane could keep it in memory, and may decline.
    #[inline]
    pub fn push(&mut self, entry: Entry, resident: impl FnOnce(&Self) -> Option<Resident>) {
        let message = if self.gap.count == 0 || self.is_reading { resident(self) } else { None };
        if let Some(message) = message {
            self.resident_bytes += message.footprint();
            let entry = Entry { message: Some(message), ..entry };
            if self.gap.count == 0 { &mut self.window } else { &mut self.behind }.push_back(entry);
        } else {
            self.widen_gap();
            self.gap.add(&entry);
        }
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Entry {
        let entry = self.window.pop_front().expect("the front is in memory");
        self.resident_bytes -= footprint(&entry);
        self.tidy_front();
        entry
    }

    /// Whether a message that the store had, and that has not been taken from the middle since, is in this lane.
    pub fn holds(&self, number: u64) -> bool {
        self.is_past_window(number) || self.position(number).is_some()
    }

    /// Takes a message that the lane holds from wherever it stands.
    pub fn take(&mut self, number: u64, body_bytes: u32) {
        if self.is_past_window(number) {
            self.widen_gap();
            self.gap.count -= 1;
            self.gap.body_bytes -= u64::from(body_bytes);
            return;
        }
        let position = self.position(number).expect("the lane holds it");
        self.resident_bytes -= footprint(&self.window[position]);
        self.window[position].message = None;
        self.holes += 1;
        if self.holes > self.window.len() / 2 {
            self.drop_holes();
        }
        self.tidy_front();
    }

    fn is_past_window(&self, number: u64) -> bool {
        self.gap.count > 0 && number >= self.gap.from
    }

    fn position(&self, number: u64) -> Option<usize> {
        let position = self.window.binary_search_by_key(&number, |entry| entry.seq.number()).ok();
        position.filter(|&position| self.window[position].message.is_some())
    }

    #[inline(always)]
    fn tidy_front(&mut self) {
        while self.holes > 0 && self.window[0].message.is_none() {
            self.window.pop_front();
            self.holes -= 1;
        }
    }

    /// Gives back the empty slots of the window, since no limit counts them.
    #[inline]
    pub fn shrink(&mut self) {
        shrink_after_burst(&mut self.window);
    }

    fn drop_holes(&mut self) {
        self.window.retain(|entry| entry.message.is_some());
        self.holes = 0;
    }

    /// Takes a page that was read from `first`. A page that a purge or an eviction has overtaken is ignored.
    pub fn fill(&mut self, first: Seq, page: Vec<Stored>, was_taken: impl Fn(Seq) -> bool, cache: &Cache) {
        if self.gap_start() == Some(first) {
            assert!(!page.is_empty(), "the store holds every message that the lane counts");
            for stored in page {
                if self.gap.count == 0 {
                    break;
                }
                self.gap.from = stored.seq.number() + 1;
                if !was_taken(stored.seq) {
                    self.gap.count -= 1;
                    self.gap.body_bytes -= u64::from(stored.body_bytes);
                    self.resident_bytes += stored.message.footprint();
                    self.window.push_back(Entry::from_store(stored, cache));
                }
            }
        }
        if self.gap.count == 0 {
            self.window.extend(std::mem::take(&mut self.behind));
        }
        self.end_read();
    }

    pub fn end_read(&mut self) {
        self.is_reading = false;
        self.widen_gap();
    }

    /// Leaves every message to the store.
    pub fn evict(&mut self) {
        self.widen_gap();
        self.drop_holes();
        let old = std::mem::take(&mut self.gap);
        std::mem::take(&mut self.window).iter().for_each(|entry| self.gap.add(entry));
        self.resident_bytes = 0;
        if self.gap.count == 0 {
            self.gap = old;
        } else if old.count > 0 {
            self.gap.count += old.count;
            self.gap.body_bytes += old.body_bytes;
        }
    }

    /// Empties the lane of a queue whose next message will have number `end`.
    pub fn take_all(&mut self, end: u64) -> Option<Span> {
        self.evict();
        let first = self.gap_start()?;
        let Gap { from, count, body_bytes } = std::mem::take(&mut self.gap);
        Some(Span { first, span: end - from, count, body_bytes })
    }

    fn widen_gap(&mut self) {
        if self.behind.is_empty() {
            return;
        }
        for entry in std::mem::take(&mut self.behind) {
            self.resident_bytes -= footprint(&entry);
            self.gap.add(&entry);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::slots::SLOTS_KEPT;
    use leveret_codec::Message;

    #[test]
    fn burst_that_has_passed_leaves_no_memory_behind() {
        let (mut lane, cache) = (Lane::default(), Cache::default());
        for number in 0..10_000 {
            let entry = Entry {
                seq: Seq::new(0, number),
                expires_at: 0,
                body_bytes: 0,
                requeues: Default::default(),
                message: None,
            };
            lane.push(entry, |_| Some(cache.admit(Message::new(Default::default()))));
        }
        (0..10_000).for_each(|number| assert_eq!(lane.pop().seq.number(), number));
        lane.shrink();
        assert!(lane.window.capacity() <= SLOTS_KEPT);
    }
}
