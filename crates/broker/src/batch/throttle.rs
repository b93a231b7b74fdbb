//! Back-pressure on publishers and on moves: each may be only so far ahead of the disk.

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
    /// The batch in which the previous stride ended.
    previous_stride: Ticket,
}

impl Throttle {
    /// The connection has added this much to the pipeline.
    #[inline]
    pub fn charge(&mut self, bytes: u64) {
        self.stride_bytes += bytes;
    }

    /// Whether everybody must wait for a pipeline that should hold `capacity` bytes.
    #[inline]
    pub(crate) fn is_at_ceiling(records: &BatchBuilder, capacity: u64) -> bool {
        records.pipeline_bytes() / CEILING_FACTOR >= capacity
    }

    /// Whether the connection may add more to a pipeline that should hold `capacity` bytes.
    #[inline]
    pub(crate) fn admits(&mut self, records: &BatchBuilder, capacity: u64) -> bool {
        let (stride, reached) = match records.pipeline_bytes() {
            bytes if bytes < capacity => (capacity / STRIDE_SHARE, records.committed()),
            _ if Self::is_at_ceiling(records, capacity) => return false,
            _ => (capacity / STRIDE_SHARE / CONGESTED_DIVISOR, records.applied()),
        };
        if self.stride_bytes >= stride {
            if reached < self.previous_stride {
                return false;
            }
            // What has been consumed before it was sealed is ahead of nothing, and must not be given a sync to wait for.
            let previous_stride = if records.pipeline_bytes() < stride { reached } else { records.latest_ticket() };
            *self = Self { stride_bytes: 0, previous_stride };
        }
        true
    }
}

/// How much may enter the pipeline before the store has caught up with what was there.
#[derive(Default)]
pub(super) struct RoundShare {
    round_end: Ticket,
    /// In terms of [`BatchBuilder::entered_bytes`].
    end_bytes: u64,
}

impl RoundShare {
    /// The first to ask in a round always finds room.
    pub fn is_spent(&mut self, records: &BatchBuilder, share_bytes: u64) -> bool {
        if records.applied() >= self.round_end {
            *self = Self { round_end: records.latest_ticket(), end_bytes: records.entered_bytes() + share_bytes };
        }
        records.entered_bytes() > self.end_bytes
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
}
