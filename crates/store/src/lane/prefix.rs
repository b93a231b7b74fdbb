//! Summing the oldest messages of a lane, for retention and for finding a time. Most extents need not be read for that.

use super::StoredLane;
use crate::folder::DataFile;
use crate::segment::{LaneEntry, Sums};
use crate::{Message, Prefix, Result, Seq};

/// The first extent may have lost its sums, and the last is cut. More are read only in a lane from an older format, or
/// one that messages have left out of order.
const EXTENTS_READ_MAX: u32 = 3;

struct Summing {
    prefix: Prefix,
    bytes: u64,
    before: u64,
    below: u64,
}

impl Summing {
    fn add(&mut self, end: u64, count: u64, bytes: u64, Sums { body_bytes, last_at }: Sums) {
        let prefix = &mut self.prefix;
        (prefix.end, prefix.last_at) = (Seq::new(prefix.end.lane(), end), prefix.last_at.max(last_at));
        (prefix.count, prefix.bytes) = (prefix.count + count, prefix.bytes + bytes);
        prefix.body_bytes += body_bytes;
    }

    /// Adds the message, which takes about `bytes`, and returns whether to go on. `is_last` ends the prefix anyway.
    fn offer(&mut self, number: u64, message: &Message, bytes: u64, is_last: bool) -> bool {
        let parts = message.parts();
        let is_in =
            !is_last && number < self.below && (parts.received_at < self.before || self.prefix.bytes < self.bytes);
        if is_in {
            self.add(number + 1, 1, bytes, Sums { body_bytes: parts.body.len() as u64, last_at: parts.received_at });
        } else {
            (self.prefix.end, self.prefix.next_at) =
                (Seq::new(self.prefix.end.lane(), number), Some(parts.received_at));
        }
        is_in
    }
}

impl StoredLane {
    /// See [`crate::Selection::Prefix`]. The sums for the whole queue are left to the caller.
    pub fn prefix(
        &self,
        bytes: u64,
        before: u64,
        below: u64,
        open: impl Fn(u64) -> Result<DataFile>,
    ) -> Result<Prefix> {
        let prefix = Prefix { end: Seq::new(self.summary.lane, 0), ..Prefix::default() };
        let (mut summing, mut extents_read) = (Summing { prefix, bytes, before, below }, 0);
        for extent in &self.extents {
            let fits = summing.prefix.bytes + extent.live_bytes() <= bytes;
            let last = extent.live_before(u64::MAX).next().expect("no extent is empty");
            if let Some(sums) = extent.sums.filter(|sums| last < below && (fits || sums.last_at < before)) {
                summing.add(last + 1, extent.count(), extent.live_bytes(), sums);
                continue;
            }
            extents_read += 1;
            // The indexes are shared out among the messages.
            let overhead = (extent.live_bytes() - extent.live_block_bytes()) / extent.count();
            let mut visit = |LaneEntry { number, message, .. }| {
                let bytes = message.as_ref().len() as u64 + overhead;
                summing.offer(number, &message, bytes, extents_read > EXTENTS_READ_MAX).then_some(number + 1)
            };
            if extent.scan(&open(extent.file)?, 0, &mut visit)?.is_none() {
                return Ok(summing.prefix);
            }
        }
        let mut tail = self.tail.items_from(0);
        while tail.next().is_some_and(|it| summing.offer(it.number, it.message, it.message.footprint(), false)) {}
        Ok(summing.prefix)
    }
}
