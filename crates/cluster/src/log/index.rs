//! The log as it is in memory: the head of every entry, and the records of the latest.

use crate::Level;
use crate::format::HardState;
use crate::types::{LogEntry, LogId, Proposal, batch_in, level_in};
use bytes::Bytes;
use leveret_store::{Location, Position, Replica};
use openraft::{EntryPayload, LogIdOptionExt};
use std::collections::{BTreeMap, VecDeque};
use std::ops::{Bound, RangeBounds};

/// Enough for what is on its way to the followers and to the store. A follower that lags more is served from the
/// journal.
const CACHE_BYTES: u64 = 8 << 20;
/// The followers can commit without the leader's own disk, which may fall this far behind them, and no further.
const UNWRITTEN_BYTES_MAX: u64 = 24 << 20;

pub(crate) struct LogIndex {
    pub hard_state: HardState,
    slots: VecDeque<LogSlot>,
    /// The level of each entry that raises the feature level, by its index.
    rises: BTreeMap<u64, Level>,
    /// The entries before this one have left the cache.
    cached_from: u64,
    cached_bytes: u64,
    /// Where the journal ended after its last write.
    pub end: Position,
}

#[derive(Clone)]
pub(crate) struct LogSlot {
    entry: LogEntry,
    /// `None` until the entry is written.
    location: Option<Location>,
}

impl LogSlot {
    pub fn is_cached(&self) -> bool {
        batch_in(&self.entry).is_none_or(|batch| !batch.records.is_empty())
    }

    /// The whole entry. This blocks on the disk unless the entry is cached.
    pub fn load(mut self, replica: &Replica) -> leveret_store::Result<LogEntry> {
        if let (false, EntryPayload::Normal(Proposal::Batch(batch))) = (self.is_cached(), &mut self.entry.payload) {
            batch.records = replica.read_body(self.location.expect("only what is written is evicted"))?.into();
        }
        Ok(self.entry)
    }

    /// The entry without its records.
    pub fn bare(&self) -> LogEntry {
        let mut slot = self.clone();
        slot.evict();
        slot.entry
    }

    pub fn bytes(&self) -> u64 {
        self.location.map_or(records(&self.entry).len() as u64, Location::bytes)
    }

    /// Drops the records from memory, and returns their size.
    fn evict(&mut self) -> u64 {
        let EntryPayload::Normal(Proposal::Batch(batch)) = &mut self.entry.payload else { return 0 };
        std::mem::replace(&mut batch.records, Bytes::new()).len() as u64
    }
}

pub(super) fn records(entry: &LogEntry) -> &[u8] {
    batch_in(entry).map_or(&[], |batch| &batch.records)
}

impl LogIndex {
    pub fn new(hard_state: HardState, end: Position) -> Self {
        Self { hard_state, slots: VecDeque::new(), rises: BTreeMap::new(), cached_from: 0, cached_bytes: 0, end }
    }

    pub fn last(&self) -> Option<LogId> {
        self.slots.back().map(|slot| slot.entry.log_id).or(self.hard_state.purged)
    }

    pub fn next(&self) -> u64 {
        self.last().next_index()
    }

    /// The feature level of the last rise in the log, committed or not.
    pub fn level(&self) -> Option<Level> {
        self.rises.values().next_back().copied()
    }

    /// Whether the journal keeps up well enough for a further proposal.
    pub fn has_room(&self) -> bool {
        self.cached_bytes < CACHE_BYTES + UNWRITTEN_BYTES_MAX
    }

    pub fn slots(&self, range: impl RangeBounds<u64>) -> impl Iterator<Item = &LogSlot> {
        let offset = |bound: Bound<&u64>, is_end: bool| match bound {
            Bound::Included(&index) => self.offset(index.saturating_add(u64::from(is_end))),
            Bound::Excluded(&index) => self.offset(index.saturating_add(u64::from(!is_end))),
            Bound::Unbounded => usize::from(is_end) * self.slots.len(),
        };
        let start = offset(range.start_bound(), false);
        self.slots.range(start..offset(range.end_bound(), true).max(start))
    }

    pub fn push(&mut self, entry: LogEntry, location: Option<Location>) {
        assert!(self.slots.is_empty() || entry.log_id.index == self.next(), "the log has no holes");
        self.cached_bytes += records(&entry).len() as u64;
        self.rises.extend(level_in(&entry).map(|level| (entry.log_id.index, level)));
        self.slots.push_back(LogSlot { entry, location });
    }

    /// Notes where an entry was written, unless it has gone since, and brings the cache back within its size.
    pub fn locate(&mut self, id: LogId, location: Location) {
        let offset = self.offset(id.index);
        if let Some(slot) = self.slots.get_mut(offset).filter(|slot| slot.entry.log_id == id) {
            slot.location = Some(location);
        }
        for slot in self.slots.range_mut(self.offset(self.cached_from)..) {
            if self.cached_bytes <= CACHE_BYTES || slot.location.is_none() {
                break;
            }
            self.cached_bytes -= slot.evict();
            self.cached_from = slot.entry.log_id.index + 1;
        }
    }

    pub fn cut(&mut self, from: u64) {
        self.rises.retain(|&index, _| index < from);
        self.cached_from = self.cached_from.min(from);
        self.cached_bytes -= self.slots.drain(self.offset(from)..).map(|mut slot| slot.evict()).sum::<u64>();
    }

    pub fn purge(&mut self, upto: LogId) {
        self.hard_state.purged = Some(upto);
        self.cached_bytes -= self.slots.drain(..self.offset(upto.index + 1)).map(|mut slot| slot.evict()).sum::<u64>();
    }

    /// Where the journal holds the entries from `index` on, or will.
    pub fn position_of(&self, index: u64) -> Position {
        self.slots(index..).next().and_then(|slot| slot.location).map_or(self.end, |location| location.frame)
    }

    /// The first entry that is within `bytes` of the journal's end.
    pub fn first_within(&self, bytes: u64) -> u64 {
        let is_beyond = |slot: &LogSlot| slot.location.is_some_and(|it| self.end.bytes_since(it.frame) > bytes);
        self.next() - (self.slots.len() - self.slots.partition_point(is_beyond)) as u64
    }

    /// How many slots come before `index`.
    fn offset(&self, index: u64) -> usize {
        let first = self.slots.front().map_or(0, |slot| slot.entry.log_id.index);
        index.saturating_sub(first).min(self.slots.len() as u64) as usize
    }
}
