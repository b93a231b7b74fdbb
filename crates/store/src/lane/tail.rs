//! The messages of a lane that are not yet in a segment.

use crate::index::{IndexKind, IndexSearch};
use crate::segment::EntryRef;
use crate::{Mark, Message};
use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

/// A tail with no more slots than this is not worth shrinking.
const TAIL_SLOTS_KEPT: usize = 16;

/// What a removal took away, or another lane was given.
#[derive(Default)]
pub(crate) struct Removed {
    pub count: u64,
    pub tail_bytes: u64,
    pub extent_bytes: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Tail {
    slots: VecDeque<TailSlot>,
    /// Slots whose message was removed from the middle.
    holes: usize,
    pub bytes: u64,
    /// Built when first searched, so that publishing pays nothing for them.
    indexes: Option<Box<[TailIndex; IndexKind::ALL.len()]>>,
}

#[derive(Debug, Default)]
struct TailIndex {
    /// The marks of removed messages stay until a search meets them.
    marks: BTreeSet<Mark>,
    /// Messages from this number on have yet to be listed.
    unlisted: u64,
}

#[derive(Debug)]
struct TailSlot {
    number: u64,
    due_at: u64,
    message: Option<Message>,
}

impl TailSlot {
    fn entry(&self) -> Option<EntryRef<'_>> {
        Some(EntryRef { number: self.number, due_at: self.due_at, message: self.message.as_ref()? })
    }
}

impl Tail {
    #[inline]
    pub fn push(&mut self, number: u64, due_at: u64, message: Message) {
        self.bytes += message.footprint();
        self.slots.push_back(TailSlot { number, due_at, message: Some(message) });
    }

    /// As [`Self::push`], for a message that may belong anywhere.
    pub fn insert(&mut self, EntryRef { number, due_at, message }: EntryRef) {
        self.bytes += message.footprint();
        self.slots.insert(self.position(number), TailSlot { number, due_at, message: Some(message.clone()) });
        self.indexes = None;
    }

    /// The messages before `end`, last first.
    pub fn items_before(&self, end: u64) -> impl Iterator<Item = EntryRef<'_>> {
        self.slots.range(..self.position(end)).rev().filter_map(TailSlot::entry)
    }

    pub fn get(&self, number: u64) -> Option<&Message> {
        self.slots.get(self.position(number)).filter(|slot| slot.number == number)?.message.as_ref()
    }

    pub fn search(&mut self, search: &mut IndexSearch, lane: u16) {
        if self.slots.is_empty() {
            return;
        }
        let mut indexes = self.indexes.take().unwrap_or_default();
        let TailIndex { marks, unlisted } = &mut indexes[search.index as usize];
        for EntryRef { number, due_at, message } in self.items_from(*unlisted) {
            search.index.for_each_value(due_at, message, |value| _ = marks.insert(Mark { value, number }));
            *unlisted = number + 1;
        }
        let mut dead = Vec::new();
        for &mark in marks.range(search.from..) {
            // As in a run, the first mark of another key ends the search, live or not.
            if search.index == IndexKind::Key && !search.reaches(mark) {
                break;
            }
            match self.get(mark.number) {
                None => dead.push(mark),
                Some(message) if search.offer(mark, lane, message.footprint() as u32) => {}
                Some(_) => break,
            }
        }
        dead.iter().for_each(|mark| _ = marks.remove(mark));
        self.indexes = Some(indexes);
    }

    pub fn items_from(&self, number: u64) -> impl Iterator<Item = EntryRef<'_>> {
        self.slots.range(self.position(number)..).filter_map(TailSlot::entry)
    }

    fn position(&self, number: u64) -> usize {
        match self.slots.front() {
            Some(front) if front.number >= number => 0,
            // Numbers mostly have no gaps.
            Some(front)
                if self
                    .slots
                    .get((number - front.number - 1) as usize)
                    .is_some_and(|slot| slot.number + 1 == number) =>
            {
                (number - front.number) as usize
            }
            _ => self.slots.partition_point(|slot| slot.number < number),
        }
    }

    pub(super) fn remove(&mut self, numbers: &Range<u64>, mut release: impl FnMut(&Message)) -> Removed {
        let mut removed = Removed::default();
        let slots = self.slots.range_mut(self.position(numbers.start)..).take_while(|slot| slot.number < numbers.end);
        for message in slots.filter_map(|slot| slot.message.take()) {
            removed.count += 1;
            removed.tail_bytes += message.footprint();
            release(&message);
        }
        self.bytes -= removed.tail_bytes;
        self.holes += removed.count as usize;
        while self.slots.front().is_some_and(|slot| slot.message.is_none()) {
            self.slots.pop_front();
            self.holes -= 1;
        }
        // One message that stays at the front must not keep a slot for every message that passed it.
        if self.holes > self.slots.len() / 2 {
            self.slots.retain(|slot| slot.message.is_some());
            self.holes = 0;
        }
        // Empty slots count against no limit, so a burst that has passed must give them back.
        if self.slots.capacity() > TAIL_SLOTS_KEPT.max(4 * self.slots.len()) {
            self.slots.shrink_to(TAIL_SLOTS_KEPT.max(2 * self.slots.len()));
        }
        // A message has only a few ids, so past this most marks are of messages that have gone.
        self.indexes.take_if(|indexes| indexes.iter().any(|index| index.marks.len() > 8 * self.slots.len()));
        removed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MessageParts;

    #[test]
    fn burst_that_has_passed_leaves_no_memory_behind() {
        let mut tail = Tail::default();
        (0..10_000).for_each(|number| tail.push(number, 1, Message::new(MessageParts::default())));
        tail.search(&mut IndexSearch::new(IndexKind::Due, Mark::default(), 0, 0, None), 0);
        assert_eq!(tail.remove(&(1..10_000), |_| {}).count, 9_999);
        assert!(tail.indexes.is_none() && tail.slots.capacity() <= TAIL_SLOTS_KEPT);
    }
}
