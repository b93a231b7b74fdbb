//! The messages of one priority in one queue: older ones in extents on disk, newer ones in a tail in memory.

use crate::folder::File;
use crate::segment::{Extent, Item};
use crate::{Message, Result, Seq, Stored};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

/// A tail with room for no more messages than this is not worth shrinking.
const TAIL_SLOTS_KEPT: usize = 64;

/// What an engine needs to know of a lane in order to serve it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaneSummary {
    pub lane: u8,
    pub count: u64,
    pub body_bytes: u64,
    /// A consumer may have seen any message with a lower number.
    pub seen_below: u64,
    /// False if none of its messages has a deadline.
    pub may_expire: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Lane {
    pub summary: LaneSummary,
    pub extents: VecDeque<Extent>,
    requeues: BTreeMap<u64, u32>,
    /// Empty at every checkpoint.
    #[serde(skip)]
    pub tail: Tail,
}

/// What a removal took away.
#[derive(Default)]
pub(crate) struct Removed {
    pub count: u64,
    pub tail_bytes: u64,
    pub extent_bytes: u64,
}

impl Lane {
    pub fn new(lane: u8) -> Self {
        Self { summary: LaneSummary { lane, ..LaneSummary::default() }, ..Self::default() }
    }

    pub fn push(&mut self, number: u64, expires_at: u64, message: Message) {
        self.summary.count += 1;
        self.summary.body_bytes += message.parts().body.len() as u64;
        self.summary.may_expire |= expires_at != 0;
        self.tail.bytes += message.footprint();
        self.tail.slots.push_back(Slot { number, expires_at, message: Some(message) });
    }

    pub fn set_requeues(&mut self, number: u64, count: u32) {
        // Only a removal clears a count, so one for a message that has left would stay for good.
        if self.holds(number) {
            self.requeues.insert(number, count);
        }
    }

    pub fn remove(&mut self, numbers: Range<u64>, body_bytes: u64) -> Removed {
        let mut removed = self.tail.remove(&numbers);
        let mut position = self.extent_at(numbers.start);
        while let Some(extent) = self.extents.get_mut(position).filter(|extent| extent.base < numbers.end) {
            let before = extent.live_bytes();
            removed.count += extent.remove(&numbers);
            removed.extent_bytes += before - extent.live_bytes();
            if extent.count() == 0 {
                self.extents.remove(position);
            } else {
                position += 1;
            }
        }
        while let Some((&number, _)) = self.requeues.range(numbers.clone()).next() {
            self.requeues.remove(&number);
        }
        self.summary.count -= removed.count;
        self.summary.body_bytes = self.summary.body_bytes.checked_sub(body_bytes).expect("counted when enqueued");
        self.summary.may_expire &= self.summary.count > 0;
        removed
    }

    pub fn holds(&self, number: u64) -> bool {
        let slot = self.tail.slots.get(self.tail.position(number));
        let extent = self.extents.get(self.extent_at(number));
        slot.is_some_and(|slot| slot.number == number && slot.message.is_some())
            || extent.is_some_and(|extent| extent.next_live(number) == Some(number))
    }

    /// Shows `visit` the first message from number `from` on. It answers with the number to go on from, if any.
    pub fn scan(
        &self,
        mut from: u64,
        open: impl Fn(u64) -> Result<File>,
        mut visit: impl FnMut(Stored) -> Option<u64>,
    ) -> Result<()> {
        let mut visit = |Item { number, expires_at, message }| {
            let requeues = self.requeues.get(&number).copied().unwrap_or(0);
            visit(Stored { seq: Seq::new(self.summary.lane, number), expires_at, requeues, message })
        };
        for extent in self.extents.range(self.extent_at(from)..) {
            if extent.next_live(from).is_some() {
                let Some(next) = extent.scan(&open(extent.file)?, from, &mut visit)? else { return Ok(()) };
                from = next;
            }
        }
        while let Some((number, expires_at, message)) = self.tail.items_from(from).next()
            && let Some(next) = visit(Item { number, expires_at, message: message.clone() })
        {
            from = next;
        }
        Ok(())
    }

    /// The first extent that could hold `number` or anything after it.
    fn extent_at(&self, number: u64) -> usize {
        self.extents.partition_point(|extent| extent.base <= number).saturating_sub(1)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Tail {
    slots: VecDeque<Slot>,
    /// Slots whose message was removed from the middle.
    holes: usize,
    pub bytes: u64,
}

#[derive(Debug)]
struct Slot {
    number: u64,
    expires_at: u64,
    message: Option<Message>,
}

impl Tail {
    pub fn items_from(&self, number: u64) -> impl Iterator<Item = (u64, u64, &Message)> {
        let slots = self.slots.range(self.position(number)..);
        slots.filter_map(|slot| Some((slot.number, slot.expires_at, slot.message.as_ref()?)))
    }

    fn position(&self, number: u64) -> usize {
        match self.slots.front() {
            Some(front) if front.number >= number => 0,
            _ => self.slots.partition_point(|slot| slot.number < number),
        }
    }

    fn remove(&mut self, numbers: &Range<u64>) -> Removed {
        let mut removed = Removed::default();
        let slots = self.slots.range_mut(self.position(numbers.start)..).take_while(|slot| slot.number < numbers.end);
        for message in slots.filter_map(|slot| slot.message.take()) {
            removed.count += 1;
            removed.tail_bytes += message.footprint();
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
        removed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MessageParts;

    #[test]
    fn burst_that_has_passed_leaves_no_memory_behind() {
        let mut lane = Lane::new(0);
        (0..10_000).for_each(|number| lane.push(number, 0, Message::new(MessageParts::default())));
        assert_eq!(lane.remove(1..10_000, 0).count, 9_999);
        assert!(lane.tail.slots.capacity() <= TAIL_SLOTS_KEPT);
    }
}
