//! A channel's open deliveries, by tag. Answers mostly come in order, which makes each one a pop from the front.

use crate::queue::Entry;
use crate::{ConsumerKey, QueueKey};
use std::collections::VecDeque;

pub(super) struct Delivery {
    pub tag: u64,
    pub queue: QueueKey,
    /// `None` for `basic.get`.
    pub consumer: Option<ConsumerKey>,
    pub shares_prefetch: bool,
    /// On the monotonic clock.
    pub deadline: u64,
    pub timeout_us: u64,
    pub entry: Entry,
}

#[derive(Default)]
pub(super) struct Unacked {
    /// In order of tag. One answered out of order leaves a hole, though never at the front.
    slots: VecDeque<(u64, Option<Delivery>)>,
    holes: usize,
}

impl Unacked {
    pub fn len(&self) -> usize {
        self.slots.len() - self.holes
    }

    #[inline]
    pub fn push(&mut self, delivery: Delivery) {
        self.slots.push_back((delivery.tag, Some(delivery)));
    }

    pub fn iter(&self) -> impl Iterator<Item = &Delivery> {
        self.slots.iter().filter_map(|(_, delivery)| delivery.as_ref())
    }

    pub fn contains(&self, tag: u64) -> bool {
        self.position(tag).is_some_and(|position| self.slots[position].1.is_some())
    }

    #[inline]
    pub fn take(&mut self, tag: u64) -> Option<Delivery> {
        if self.slots.front()?.0 == tag {
            return self.take_oldest(tag);
        }
        let position = self.position(tag)?;
        let delivery = self.slots[position].1.take()?;
        self.holes += 1;
        if self.holes > self.slots.len() / 2 {
            self.drop_holes();
        }
        Some(delivery)
    }

    /// Takes the oldest delivery, if its tag is at most `tag_max`.
    #[inline]
    pub fn take_oldest(&mut self, tag_max: u64) -> Option<Delivery> {
        self.slots.front().filter(|(tag, _)| *tag <= tag_max)?;
        let (_, delivery) = self.slots.pop_front()?;
        while self.holes > 0 && self.slots[0].1.is_none() {
            self.slots.pop_front();
            self.holes -= 1;
        }
        delivery
    }

    /// Puts back deliveries whose answers were rolled back.
    pub fn restore(&mut self, deliveries: impl ExactSizeIterator<Item = Delivery>) {
        if deliveries.len() == 0 {
            return;
        }
        self.drop_holes();
        deliveries.for_each(|delivery| self.push(delivery));
        self.slots.make_contiguous().sort_by_key(|(tag, _)| *tag);
    }

    /// Gives back the memory of a burst that is over.
    pub fn shrink(&mut self) {
        if self.slots.is_empty() {
            self.slots = VecDeque::new();
        }
    }

    fn position(&self, tag: u64) -> Option<usize> {
        self.slots.binary_search_by_key(&tag, |(tag, _)| *tag).ok()
    }

    fn drop_holes(&mut self) {
        self.slots.retain(|(_, delivery)| delivery.is_some());
        self.holes = 0;
    }
}
