//! Back-pressure on publishers: each may be only so far ahead of the disk.

use crate::batch::builder::BatchBuilder;
use leveret_store::Ticket;

/// Of the pipeline, one part in this many is a publisher's stride. It may be two strides ahead of the journal,
/// which caps how long one busy publisher can hold up the confirms of the others.
const STRIDE_SHARE: u64 = 8;
/// With the pipeline full, strides shrink by this much and are measured against the store. That stops the
/// publishers who filled it, and lets quiet ones through.
const CONGESTED_DIVISOR: u64 = 32;
/// At this many times the pipeline everybody waits, since clients that keep reconnecting never use up a stride.
const CEILING_FACTOR: u64 = 4;

/// How far one connection is ahead of the disk.
#[derive(Default)]
pub struct Throttle {
    stride_bytes: u64,
    /// What was added in one go most recently.
    latest_bytes: u64,
    /// The batch in which the previous stride ended.
    previous_stride: Ticket,
}

impl Throttle {
    /// The connection has added this much to the pipeline.
    #[inline]
    pub fn charge(&mut self, bytes: u64) {
        (self.stride_bytes, self.latest_bytes) = (self.stride_bytes + bytes, bytes);
    }

    /// Whether everybody must wait for a pipeline that should hold `capacity` bytes.
    #[inline]
    pub(crate) fn is_at_ceiling(records: &BatchBuilder, capacity: u64) -> bool {
        records.pipeline_bytes() / CEILING_FACTOR >= capacity
    }

    /// Whether the connection may add more to a pipeline that should hold `capacity` bytes.
    #[inline]
    pub(crate) fn admits(&mut self, records: &BatchBuilder, capacity: u64) -> bool {
        if records.pipeline_bytes() >= capacity {
            return !Self::is_at_ceiling(records, capacity) && self.admits_when_full(records, capacity);
        }
        let (stride, reached) = (capacity / STRIDE_SHARE, records.committed());
        if self.stride_bytes >= stride {
            if reached < self.previous_stride {
                return false;
            }
            // What has been consumed before it was sealed is ahead of nothing, and must not be given a sync to wait for.
            let previous_stride = if records.pipeline_bytes() < stride { reached } else { records.latest_ticket() };
            (self.stride_bytes, self.previous_stride) = (0, previous_stride);
        }
        true
    }

    /// Each time that the store catches up pays for one stride. So a message of many strides, such as a wide fan-out,
    /// makes its publisher wait as much longer, and a few of those cannot take the room that quiet ones need.
    fn admits_when_full(&mut self, records: &BatchBuilder, capacity: u64) -> bool {
        let stride = (capacity / STRIDE_SHARE / CONGESTED_DIVISOR).max(1);
        if self.stride_bytes >= stride && records.applied() >= self.previous_stride {
            // What came before the latest may have gathered over hours.
            self.stride_bytes = self.stride_bytes.min(self.latest_bytes).saturating_sub(stride);
            self.previous_stride = records.latest_ticket();
        }
        self.stride_bytes < stride
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_publisher_two_strides_ahead_waits_for_the_journal() {
        let (mut records, mut throttle) = (BatchBuilder::new(1, leveret_store::DefinitionId(0)), Throttle::default());
        let capacity = 1000 * STRIDE_SHARE;
        for is_admitted in [true, false] {
            records.charge(1000);
            throttle.charge(1000);
            assert_eq!(throttle.admits(&records, capacity), is_admitted);
        }
        let ticket = records.seal().unwrap().ticket;
        records.handle_committed(ticket);
        assert!(throttle.admits(&records, capacity));
    }

    #[test]
    fn while_others_keep_the_pipeline_full_each_stride_waits_for_the_store() {
        let (mut records, mut throttle) = (BatchBuilder::new(1, leveret_store::DefinitionId(0)), Throttle::default());
        let capacity = 1000 * STRIDE_SHARE * CONGESTED_DIVISOR;
        (0..500).for_each(|_| throttle.charge(10));
        throttle.charge(3000);
        for is_admitted in [false, false, true] {
            records.charge(capacity);
            assert_eq!([(); 2].map(|()| throttle.admits(&records, capacity)), [is_admitted; 2]);
            let ticket = records.seal().unwrap().ticket;
            records.handle_applied(ticket);
        }
    }
}
