//! One queue in the store: its books and its lanes.

use crate::lane::StoredLane;
use crate::segment::Extent;
use crate::validate::{Validity, countable, require};
use crate::{Books, QueueId, Seq};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

pub(crate) type StoredQueues = BTreeMap<QueueId, StoredQueue>;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct StoredQueue {
    pub books: Books,
    pub next_number: u64,
    /// When the latest message came.
    pub last_at: u64,
    pub lanes: Vec<StoredLane>,
}

impl StoredQueue {
    /// Validates a queue that was read from a checkpoint. `files` has the length of each segment.
    pub fn check(&self, files: &BTreeMap<u64, u64>) -> Validity {
        countable([self.next_number])?;
        let mut numbers = BTreeSet::new();
        for lane in &self.lanes {
            require(
                lane.summary.lane <= Seq::MAX.lane() && numbers.insert(lane.summary.lane),
                "a lane is misnumbered",
            )?;
            lane.check(self.next_number, files)?;
        }
        self.books.check(self.lanes.iter().map(|lane| lane.summary.count).sum())
    }

    /// About how much of the disk the queue takes, or will take.
    pub fn bytes(&self) -> u64 {
        self.lanes.iter().map(StoredLane::bytes).sum()
    }

    pub fn lane(&self, lane: u16) -> Option<&StoredLane> {
        self.lanes.iter().find(|candidate| candidate.summary.lane == lane)
    }

    /// Adds the lane if the queue has none by that number.
    pub fn lane_mut(&mut self, lane: u16) -> &mut StoredLane {
        let position = self.lanes.iter().position(|candidate| candidate.summary.lane == lane).unwrap_or_else(|| {
            self.lanes.reserve_exact(1);
            self.lanes.push(StoredLane::new(lane));
            self.lanes.len() - 1
        });
        &mut self.lanes[position]
    }
}

pub(super) fn extents(queues: &StoredQueues) -> impl Iterator<Item = &Extent> {
    queues.values().flat_map(|queue| &queue.lanes).flat_map(|lane| &lane.extents)
}
