//! Sums over stretches of a lost queue, by which a flood is trimmed without being read back.

use crate::message::lost::lost_cost;
use std::collections::VecDeque;

/// The items with numbers below `end` that no earlier stretch has.
pub(super) struct Stretch {
    pub end: u64,
    pub count: u64,
    pub body_bytes: u64,
}

#[derive(Default)]
pub(super) struct Stretches {
    list: VecDeque<Stretch>,
    /// Items that were kept before the broker started are in no stretch. These are the first number after those items,
    /// and how many of them are left.
    listed_from: u64,
    unlisted: u64,
}

impl Stretches {
    pub fn after(unlisted: u64, listed_from: u64) -> Self {
        Self { list: VecDeque::new(), listed_from, unlisted }
    }

    pub fn add(&mut self, number: u64, body_bytes: u64, stretch_bytes: u64) {
        match self.list.back_mut().filter(|last| lost_cost(last.count, last.body_bytes) < stretch_bytes) {
            Some(last) => {
                *last = Stretch { end: number + 1, count: last.count + 1, body_bytes: last.body_bytes + body_bytes }
            }
            None => self.list.push_back(Stretch { end: number + 1, count: 1, body_bytes }),
        }
    }

    pub fn remove(&mut self, number: u64, body_bytes: u64) {
        if number < self.listed_from {
            self.unlisted -= 1;
            return;
        }
        let position = self.list.partition_point(|stretch| stretch.end <= number);
        let stretch = &mut self.list[position];
        (stretch.count, stretch.body_bytes) = (stretch.count - 1, stretch.body_bytes - body_bytes);
        if stretch.count == 0 {
            self.list.remove(position);
        }
    }

    pub fn cover_all(&self) -> bool {
        self.unlisted == 0
    }

    pub fn pop_oldest(&mut self) -> Option<Stretch> {
        self.list.pop_front()
    }
}
