//! Each queue's oldest message, for monitoring.
//!
//! It may be on disk, or with a consumer and no longer in memory, so the store is asked: once a second at most, and
//! only about queues that have changed.

use super::{Queue, WAITING_LANE};
use crate::reads::Purpose;
use crate::{Engine, QueueKey};
use leveret_store::{Message, Page, Selection, Seq};
use leveret_wire::Properties;
use slotmap::SecondaryMap;
use std::collections::VecDeque;

const INTERVAL_US: u64 = 1_000_000;
/// How many queues one turn looks at, and how many reads may be on their way.
const QUEUES_PER_TURN_MAX: usize = 256;
const READS_MAX: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Oldest {
    /// When it entered the queue, in microseconds since the Unix epoch.
    pub received_at: u64,
    /// The property that its publisher set.
    pub timestamp: Option<u64>,
}

impl Oldest {
    fn of(message: &Message) -> Self {
        let parts = message.parts();
        let properties = Properties::parse(parts.properties).expect("checked when it was published");
        Self { received_at: parts.received_at, timestamp: properties.timestamp }
    }
}

#[derive(Default)]
pub(crate) struct Ages {
    known: SecondaryMap<QueueKey, Oldest>,
    /// The queues that have changed, each with the time from which it is looked at, on the monotonic clock.
    changed: VecDeque<(u64, QueueKey)>,
    unanswered: usize,
    /// The oldest in the lanes read so far, of the queue whose pages are arriving.
    partial: Option<Oldest>,
}

impl Ages {
    /// A message has left the queue, or entered it when it was empty.
    #[inline]
    pub fn note_change(&mut self, key: QueueKey, queue: &mut Queue, now_us: u64) {
        if !std::mem::replace(&mut queue.flags.is_age_stale, true) && queue.contents.is_none() {
            self.changed.push_back((now_us + INTERVAL_US, key));
        }
    }

    pub fn deadline(&self) -> Option<u64> {
        self.changed.front().filter(|_| self.unanswered < READS_MAX).map(|&(at, _)| at)
    }

    fn set(&mut self, key: QueueKey, oldest: Option<Oldest>) {
        match oldest {
            Some(oldest) => self.known.insert(key, oldest),
            None => self.known.remove(key),
        };
    }
}

impl Queue {
    /// The head of each lane, if the oldest message is among those and all are in memory.
    fn resident_heads(&self) -> Option<impl Iterator<Item = Oldest>> {
        let mut lanes = self.ready.lanes().iter().filter(|lane| lane.first_number().is_some());
        let heads = lanes.clone().filter_map(|lane| lane.front()?.message.as_ref()).map(|message| Oldest::of(message));
        let is_all_in_lanes = self.books.held() == self.ready.count && self.ready.requeued().next().is_none();
        (is_all_in_lanes && lanes.all(|lane| lane.front().is_some())).then_some(heads)
    }
}

impl Engine {
    /// Exact where memory shows it, and otherwise as it was about a second ago.
    pub(crate) fn oldest_in(&self, key: QueueKey) -> Option<Oldest> {
        self.queues[key].resident_heads().map_or_else(|| self.ages.known.get(key).copied(), Iterator::min)
    }

    pub(crate) fn survey_ages(&mut self) {
        for _ in 0..QUEUES_PER_TURN_MAX {
            if self.ages.deadline().is_none_or(|at| at > self.now.monotonic_us) {
                return;
            }
            let (_, key) = self.ages.changed.pop_front().expect("it has a deadline");
            let Some(queue) = self.queues.get_mut(key) else { continue };
            queue.flags.is_age_stale = false;
            if let Some(heads) = queue.resident_heads() {
                self.ages.set(key, heads.min());
                continue;
            }
            let lanes = queue.ready.lanes().iter().map(|lane| lane.priority);
            let lanes = Vec::from_iter(lanes.chain((queue.waiting.count > 0).then_some(WAITING_LANE)));
            for (index, &lane) in lanes.iter().enumerate() {
                self.ages.unanswered += 1;
                let purpose = Purpose::Age { is_last: index + 1 == lanes.len() };
                self.read(key, purpose, Selection::From { first: Seq::new(lane, 0), bytes: 1 }, false);
            }
        }
    }

    /// Damage is left for a delivery to find and report.
    pub(crate) fn handle_age_page(&mut self, key: QueueKey, is_last: bool, page: Page) {
        let ages = &mut self.ages;
        ages.unanswered -= 1;
        let first = page.messages.iter().flatten().map(|stored| Oldest::of(&stored.message));
        ages.partial = first.chain(ages.partial).min();
        if is_last {
            let oldest = ages.partial.take();
            ages.set(key, oldest);
        }
    }
}
