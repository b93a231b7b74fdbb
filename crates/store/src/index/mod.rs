//! Finding messages by due time or by key.
//!
//! Each extent carries a sorted run for each index, and a tail builds its own when it is first asked. An entry counts
//! only while its message is live, so a removal touches no index, and compaction rewrites indexes with their messages.

mod key;
mod long_id;
mod run;

pub use key::{
    FINGERPRINT_ANNOTATION, ID_HEADERS, Ids, Key, KeyKind, LONG_CORRELATION_ID, LONG_ID, SPRING_CORRELATION_HEADER,
};
pub(crate) use run::{IndexRun, RunEntry};

use crate::{Mark, Message, Seq};
use std::collections::BinaryHeap;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum IndexKind {
    Due,
    Key,
}

impl IndexKind {
    pub const ALL: [Self; 2] = [Self::Due, Self::Key];

    /// Visits each value under which this index lists a message.
    pub fn for_each_value(self, due_at: u64, message: &Message, mut visit: impl FnMut(u64)) {
        match self {
            Self::Due if due_at != 0 => visit(due_at),
            Self::Due => {}
            Self::Key => key::for_each_hash(message, visit),
        }
    }
}

/// Gathers the first messages of a range of one index, from any number of sorted sources.
pub(crate) struct IndexSearch<'a> {
    pub index: IndexKind,
    pub from: Mark,
    until: u64,
    bytes_max: u64,
    /// How much more memory filters may take, if this search is to load them.
    pub filter_budget: Option<&'a mut u64>,
    found: BinaryHeap<Hit>,
    found_bytes: u64,
    /// The lowest mark that has been left out, where the next page starts.
    next: Mark,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Hit {
    mark: Mark,
    lane: u16,
    footprint: u32,
}

impl<'a> IndexSearch<'a> {
    pub fn new(index: IndexKind, from: Mark, until: u64, bytes_max: u64, filter_budget: Option<&'a mut u64>) -> Self {
        Self { index, from, until, bytes_max, filter_budget, found: BinaryHeap::new(), found_bytes: 0, next: Mark::END }
    }

    /// Whether a source that goes on at `mark` has anything to add. If not, `mark` is noted as left out.
    pub fn reaches(&mut self, mark: Mark) -> bool {
        let is_wanted = mark.value <= self.until && mark < self.next;
        if !is_wanted {
            self.next = self.next.min(mark);
        }
        is_wanted
    }

    /// Adds a live message, dropping the latest ones if the page is full. Returns whether the source should go on.
    pub fn offer(&mut self, mark: Mark, lane: u16, footprint: u32) -> bool {
        if !self.reaches(mark) {
            return false;
        }
        self.found.push(Hit { mark, lane, footprint });
        self.found_bytes += u64::from(footprint);
        while let Some(&Hit { mark: last, footprint: bytes, .. }) = self.found.peek()
            && self.found_bytes - u64::from(bytes) >= self.bytes_max.max(1)
        {
            self.found.pop();
            self.found_bytes -= u64::from(bytes);
            self.next = self.next.min(last);
        }
        true
    }

    /// What was found, in order of seq, and where to go on from.
    pub fn finish(self) -> (Vec<Seq>, Option<Mark>) {
        let mut seqs: Vec<_> = self.found.into_iter().map(|hit| Seq::new(hit.lane, hit.mark.number)).collect();
        seqs.sort_unstable();
        (seqs, (self.next != Mark::END).then_some(self.next))
    }
}
