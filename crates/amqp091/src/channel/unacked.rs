//! A channel's open deliveries, by tag. Answers mostly come in order, which makes each one a pop from the front.

use crate::config::AmqpConfig;
use leveret_broker::{Lease, Now, Run, Subscription, micros};
use std::collections::VecDeque;

/// What a channel notes of a delivery, beside its lease.
#[derive(Clone, Copy)]
pub(crate) struct Stub {
    pub tag: u64,
    /// `None` for `basic.get`.
    pub subscription: Option<Subscription>,
    /// Whether the delivery counts toward the channel's shared prefetch.
    pub is_shared: bool,
    pub allowance: Allowance,
}

/// How long a delivery may stay unanswered.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    /// On the monotonic clock.
    pub deadline: u64,
    pub timeout_us: u64,
}

impl Allowance {
    #[inline]
    pub fn new(run: &Run, config: &AmqpConfig, now: Now) -> Self {
        let timeout_us = run.timeout_us().unwrap_or_else(|| micros(config.consumer_timeout));
        Self { deadline: now.monotonic_us.saturating_add(timeout_us), timeout_us }
    }
}

pub(crate) struct Unanswered {
    pub stub: Stub,
    pub lease: Lease,
}

#[derive(Default)]
pub(crate) struct Unacked {
    /// Each after its tag, in order. A delivery that is answered out of order leaves a hole, though never at the front.
    slots: VecDeque<(u64, Option<Unanswered>)>,
    holes: usize,
}

impl Unacked {
    pub fn len(&self) -> usize {
        self.slots.len() - self.holes
    }

    #[inline]
    pub(super) fn push(&mut self, delivery: Unanswered) {
        self.slots.push_back((delivery.stub.tag, Some(delivery)));
    }

    pub fn iter(&self) -> impl Iterator<Item = &Unanswered> {
        self.slots.iter().filter_map(|(_, delivery)| delivery.as_ref())
    }

    pub(super) fn contains(&self, tag: u64) -> bool {
        self.position(tag).is_some_and(|position| self.slots[position].1.is_some())
    }

    #[inline(always)]
    pub(super) fn take(&mut self, tag: u64) -> Option<Unanswered> {
        if self.slots.front()?.0 == tag { self.pop_front() } else { self.take_from_middle(tag) }
    }

    /// Takes the oldest delivery, if its tag is at most `tag_max`.
    #[inline]
    pub(super) fn take_oldest(&mut self, tag_max: u64) -> Option<Unanswered> {
        if self.slots.front()?.0 <= tag_max { self.pop_front() } else { None }
    }

    /// Puts back deliveries whose answers were rolled back.
    pub(super) fn restore(&mut self, deliveries: impl ExactSizeIterator<Item = Unanswered>) {
        if deliveries.len() > 0 {
            self.drop_holes();
            deliveries.for_each(|delivery| self.push(delivery));
            self.slots.make_contiguous().sort_by_key(|(tag, _)| *tag);
        }
    }

    /// Gives back the memory of a burst that is over.
    pub(super) fn shrink(&mut self) {
        if self.slots.is_empty() {
            self.slots = VecDeque::new();
        }
    }

    #[inline(always)]
    fn pop_front(&mut self) -> Option<Unanswered> {
        let (_, delivery) = self.slots.pop_front()?;
        while self.holes > 0 && self.slots[0].1.is_none() {
            self.slots.pop_front();
            self.holes -= 1;
        }
        delivery
    }

    fn take_from_middle(&mut self, tag: u64) -> Option<Unanswered> {
        let position = self.position(tag)?;
        let delivery = self.slots[position].1.take()?;
        self.holes += 1;
        if self.holes > self.slots.len() / 2 {
            self.drop_holes();
        }
        Some(delivery)
    }

    fn position(&self, tag: u64) -> Option<usize> {
        self.slots.binary_search_by_key(&tag, |(tag, _)| *tag).ok()
    }

    fn drop_holes(&mut self) {
        self.slots.retain(|(_, delivery)| delivery.is_some());
        self.holes = 0;
    }
}
