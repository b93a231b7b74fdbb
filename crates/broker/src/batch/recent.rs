//! What the broker has done that a page on its way from the store may not show.

use std::collections::{BTreeSet, VecDeque};
use std::ops::RangeInclusive;

pub(crate) struct Recent<T> {
    facts: BTreeSet<T>,
    /// Each fact, after the number of reads that had been asked for when it came true.
    order: VecDeque<(u64, T)>,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self { facts: BTreeSet::new(), order: VecDeque::new() }
    }
}

impl<T: Ord + Clone> Recent<T> {
    pub fn insert(&mut self, reads_asked: u64, fact: T) {
        self.facts.insert(fact.clone());
        self.order.push_back((reads_asked, fact));
    }

    #[inline]
    pub fn contains(&self, fact: &T) -> bool {
        self.facts.contains(fact)
    }

    pub fn range(&self, range: RangeInclusive<T>) -> impl Iterator<Item = &T> {
        self.facts.range(range)
    }

    /// Forgets what read number `read`, and so every later one, shows by itself.
    pub fn forget_before(&mut self, read: u64) {
        while let Some((_, fact)) = self.order.front().filter(|(reads_asked, _)| *reads_asked < read) {
            self.facts.remove(fact);
            self.order.pop_front();
        }
    }
}
