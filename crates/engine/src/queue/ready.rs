//! The messages that wait for a consumer, and which of them is next.

use super::lane::{Lane, Run};
use super::{Entry, RETRIED_LANE, WAITING_LANE};
use crate::definition::QueueKind;
use leveret_store::{LaneSummary, QueueSummary, Seq};
use std::collections::BTreeMap;

/// A quorum queue delivers this many high-priority messages for each normal one.
const HIGH_STREAK_MAX: u8 = 2;

/// Where the next message is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Head {
    Requeued,
    Lane(usize),
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Turn {
    Retried(u64),
    /// The second number is the order of return, or the highest for a message that is still in its lane.
    Ranked(u64, u64),
    /// In a quorum queue's lane, whose turns depend on what the other lane holds.
    Shared,
    /// Sent to the back of a quorum queue: the number that it goes before, and the order of return.
    Back(u64, u64),
}

/// How many high-priority messages a quorum queue has just delivered in a row.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Streak(pub u8);

impl Streak {
    /// Given the numbers of the first message in each lane.
    #[inline]
    pub fn lets_normal_pass(self, high: u64, normal: u64) -> bool {
        self.0 >= HIGH_STREAK_MAX && normal < high
    }

    #[inline]
    pub fn after(self, is_high: bool) -> Self {
        Self(if is_high { HIGH_STREAK_MAX.min(self.0.saturating_add(1)) } else { 0 })
    }
}

/// Higher lanes come first.
#[inline]
pub(crate) fn lane_rank(lane: u16, number: u64) -> u64 {
    Seq::new(RETRIED_LANE - lane, number).to_bits()
}

pub(crate) struct Ready {
    kind: QueueKind,
    /// Highest priority first.
    lanes: Vec<Lane>,
    /// Messages that consumers gave back, under the rank that they go before, and then the order of their return.
    requeued: BTreeMap<(u64, u64), Entry>,
    places: BTreeMap<Seq, (u64, u64)>,
    returns: u64,
    pub streak: Streak,
    pub next_number: u64,
    pub count: u64,
    pub body_bytes: u64,
}

impl Ready {
    pub fn new(kind: QueueKind, stored: &QueueSummary) -> Self {
        let summaries = || stored.lanes.iter().copied().filter(|lane| lane.lane != WAITING_LANE);
        let mut lanes: Vec<_> = summaries().map(Lane::new).collect();
        lanes.sort_by_key(|lane| !lane.priority);
        Self {
            kind,
            lanes,
            requeued: BTreeMap::new(),
            places: BTreeMap::new(),
            returns: 0,
            streak: Streak::default(),
            next_number: stored.next_number,
            count: summaries().map(|lane| lane.count).sum(),
            body_bytes: summaries().map(|lane| lane.body_bytes).sum(),
        }
    }

    pub fn lanes(&self) -> &[Lane] {
        &self.lanes
    }

    #[inline]
    pub fn lane_mut(&mut self, priority: u16) -> &mut Lane {
        let is_first = self.lanes.first().is_some_and(|lane| lane.priority == priority);
        let index = if is_first { 0 } else { self.find_or_add_lane(priority) };
        &mut self.lanes[index]
    }

    #[inline(never)]
    fn find_or_add_lane(&mut self, priority: u16) -> usize {
        let index = self.lanes.partition_point(|lane| lane.priority > priority);
        if self.lanes.get(index).is_none_or(|lane| lane.priority != priority) {
            self.lanes.reserve_exact(1);
            self.lanes.insert(index, Lane::new(LaneSummary { lane: priority, ..LaneSummary::default() }));
        }
        index
    }

    #[inline]
    pub fn next_seq(&mut self, lane: u16) -> Seq {
        self.next_number += 1;
        Seq::new(lane, self.next_number - 1)
    }

    #[inline]
    pub fn push(&mut self, entry: Entry, has_room: impl FnOnce(&Lane) -> bool) {
        self.count += 1;
        self.body_bytes += u64::from(entry.body_bytes);
        let lane = self.lane_mut(entry.seq.lane());
        let has_room = has_room(lane);
        lane.push(entry, has_room);
    }

    /// A classic queue gives a message its old place. A quorum queue puts it first, behind earlier returns, unless
    /// it has no delivery limit: then it goes last, so that it cannot block the queue for ever.
    pub fn requeue(&mut self, entry: Entry, has_delivery_limit: bool) {
        let rank = match self.kind {
            QueueKind::Classic => self.rank(entry.seq.lane(), entry.seq.number()),
            QueueKind::Quorum if has_delivery_limit => 0,
            QueueKind::Quorum => self.next_number,
        };
        self.count += 1;
        self.body_bytes += u64::from(entry.body_bytes);
        self.returns += 1;
        self.places.insert(entry.seq, (rank, self.returns));
        self.requeued.insert((rank, self.returns), entry);
    }

    #[inline(always)]
    pub fn head(&self) -> Option<Head> {
        if self.count == 0 {
            return None;
        }
        let mut waiting = self.lanes.iter().enumerate().filter_map(|(index, lane)| Some((index, lane.first_number()?)));
        let Some(mut next) = waiting.next() else { return Some(Head::Requeued) };
        if self.lanes[next.0].priority == RETRIED_LANE {
            return Some(Head::Lane(next.0));
        }
        if self.kind == QueueKind::Quorum {
            next = waiting.next().filter(|normal| self.streak.lets_normal_pass(next.1, normal.1)).unwrap_or(next);
        }
        Some(match self.requeued.first_key_value() {
            Some((&(rank, _), _)) if rank <= self.rank(self.lanes[next.0].priority, next.1) => Head::Requeued,
            _ => Head::Lane(next.0),
        })
    }

    /// `None` if the store has it.
    #[inline]
    pub fn peek(&self, head: Head) -> Option<&Entry> {
        match head {
            Head::Requeued => self.requeued.values().next(),
            Head::Lane(index) => self.lanes[index].front(),
        }
    }

    #[inline(always)]
    pub fn pop(&mut self, head: Head) -> Entry {
        let entry = match head {
            Head::Requeued => {
                let (_, entry) = self.requeued.pop_first().expect("it is the head");
                self.places.remove(&entry.seq);
                entry
            }
            Head::Lane(index) => {
                let lane = &mut self.lanes[index];
                self.streak = self.streak.after(lane.priority > 0);
                lane.pop()
            }
        };
        self.count -= 1;
        self.body_bytes -= u64::from(entry.body_bytes);
        entry
    }

    /// Whether a message that the store had, and that has not been taken from the middle since, is ready.
    pub fn holds(&self, seq: Seq) -> bool {
        let is_in = |lane: &Lane| lane.priority == seq.lane() && lane.holds(seq.number());
        self.places.contains_key(&seq) || self.lanes.iter().any(is_in)
    }

    /// Takes a ready message from wherever it stands.
    pub fn take(&mut self, seq: Seq, body_bytes: u32) {
        match self.places.remove(&seq) {
            Some(place) => drop(self.requeued.remove(&place)),
            None => self.lane_mut(seq.lane()).take(seq.number(), body_bytes),
        }
        self.count -= 1;
        self.body_bytes -= u64::from(body_bytes);
    }

    /// Notes that a consumer is about to see this message, and returns whether one may have before.
    #[inline]
    pub fn mark_seen(&mut self, seq: Seq) -> bool {
        let lane = self.lane_mut(seq.lane());
        let was_seen = seq.number() < lane.seen_below || seq.lane() == RETRIED_LANE;
        lane.seen_below = lane.seen_below.max(seq.number() + 1);
        was_seen
    }

    /// In the order in which they will leave.
    pub fn requeued_mut(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.requeued.values_mut()
    }

    /// Where a ready message stands: lower leaves sooner.
    pub fn turn(&self, seq: Seq) -> Turn {
        let is_quorum = self.kind == QueueKind::Quorum;
        match self.places.get(&seq) {
            Some(&(rank, returns)) if is_quorum && rank > 0 => Turn::Back(rank, returns),
            Some(&(rank, returns)) => Turn::Ranked(rank, returns),
            None if seq.lane() == RETRIED_LANE => Turn::Retried(seq.number()),
            None if is_quorum => Turn::Shared,
            None => Turn::Ranked(lane_rank(seq.lane(), seq.number()), u64::MAX),
        }
    }

    /// In the order in which they will leave.
    pub fn requeued(&self) -> impl Iterator<Item = Seq> {
        self.requeued.values().map(|entry| entry.seq)
    }

    pub fn evict(&mut self) {
        self.lanes.iter_mut().for_each(Lane::evict);
    }

    pub fn take_all(&mut self) -> Vec<Run> {
        (self.count, self.body_bytes) = (0, 0);
        self.places.clear();
        let requeued = std::mem::take(&mut self.requeued);
        let lanes = self.lanes.iter_mut().filter_map(|lane| lane.take_all(self.next_number));
        requeued.values().map(Run::from).chain(lanes).collect()
    }

    /// Lower leaves sooner.
    #[inline]
    fn rank(&self, priority: u16, number: u64) -> u64 {
        match self.kind {
            QueueKind::Classic => lane_rank(priority, number),
            QueueKind::Quorum => number,
        }
    }
}
