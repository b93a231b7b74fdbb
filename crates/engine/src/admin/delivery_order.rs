//! The order in which a queue would deliver, for a list that must not disturb it.
//!
//! Turns between a quorum queue's lanes depend on what went before, so no message can be placed by itself. A queue is
//! therefore read as a few strands, each in order of place, and a [`Bookmark`] weaves them as delivery would.

use crate::queue::{Queue, RETRIED_LANE, Streak, Turn, WAITING_LANE, lane_rank};
use crate::{Engine, QueueKey};
use leveret_store::{Mark, Selection, Seq};
use std::ops::Range;

/// Where a message stands in a list. Lower comes first.
pub type Place = [u64; 3];

/// The first number of a place.
const UNACKED: u64 = 0;
const RETRIED: u64 = 1;
const RANKED: u64 = 2;
const HIGH: u64 = 3;
const NORMAL: u64 = 4;
const BACK: u64 = 5;
const RETRYING: u64 = 6;
/// The groups in each strand.
const STRANDS: [Range<u64>; 4] = [UNACKED..NORMAL, NORMAL..BACK, BACK..RETRYING, RETRYING..RETRYING + 1];
/// Bounds a page of scattered messages, whose headers may be large.
const EACH_COUNT_MAX: usize = 16;

/// How far a list has come in each strand.
#[derive(Debug, Clone, Copy)]
pub struct Bookmark {
    pub passed: [Place; STRANDS.len()],
    pub streak: u8,
}

impl Bookmark {
    /// What is left of each strand. The start of a range has been passed.
    pub fn rests(&self) -> [Range<Place>; STRANDS.len()] {
        std::array::from_fn(|strand| self.passed[strand]..[STRANDS[strand].end, 0, 0])
    }

    /// Given the next place in each strand, passes the one whose turn it is, and returns its strand.
    pub fn advance(&mut self, heads: [Option<Place>; STRANDS.len()]) -> Option<usize> {
        let [high, normal, back, _] = heads.map(|head| head.map(|[_, rank, _]| Seq::from_bits(rank).number()));
        let streak = Streak(self.streak);
        let lane = match (high, normal) {
            (Some(high), Some(normal)) if streak.lets_normal_pass(high, normal) => Some((1, normal)),
            _ => high.map(|number| (0, number)).or(normal.map(|number| (1, number))),
        };
        let strand = match lane {
            _ if heads[0].is_some_and(|[group, ..]| group < HIGH) => 0,
            Some((strand, number)) if back.is_none_or(|goes_before| goes_before > number) => strand,
            _ if back.is_some() => 2,
            _ => 3,
        };
        self.passed[strand] = heads[strand]?;
        if let group @ (RETRIED | HIGH | NORMAL) = self.passed[strand][0] {
            self.streak = streak.after(group != NORMAL).0;
        }
        Some(strand)
    }
}

impl Queue {
    fn ready_place(&self, seq: Seq) -> Place {
        match self.ready.turn(seq) {
            Turn::Retried(number) => [RETRIED, lane_rank(RETRIED_LANE, number), u64::MAX],
            Turn::Ranked(rank, returns) => [RANKED, rank, returns],
            Turn::Shared => [if seq.lane() > 0 { HIGH } else { NORMAL }, lane_rank(seq.lane(), seq.number()), u64::MAX],
            Turn::Back(number, returns) => [BACK, number, returns],
        }
    }

    pub(super) fn delivery_place(&self, seq: Seq, due_at: u64, is_unacked: bool) -> Place {
        match seq.lane() {
            WAITING_LANE => [RETRYING, due_at, seq.number()],
            lane if is_unacked => [UNACKED, lane_rank(lane, seq.number()), u64::MAX],
            _ => self.ready_place(seq),
        }
    }
}

impl Engine {
    /// The start of a queue's list.
    pub fn bookmark(&self, holder: QueueKey) -> Bookmark {
        let streak = self.queues.get(holder).map_or(0, |queue| queue.ready.streak.0);
        Bookmark { passed: STRANDS.map(|groups| [groups.start, 0, 0]), streak }
    }

    /// Selections among which are the first `count` messages in the `rest` of a strand.
    pub fn strand(&self, holder: QueueKey, rest: &Range<Place>, count: usize, bytes: u64) -> Vec<Selection> {
        let Some(queue) = self.queues.get(holder) else { return Vec::new() };
        let [group, value, number] = rest.start;
        if group == RETRYING {
            let (lanes, from) = (WAITING_LANE..=WAITING_LANE, Mark { value, number });
            return vec![Selection::Due { lanes, from, until: u64::MAX, bytes }];
        }
        let requeued = queue.ready.requeued().map(|seq| (seq, queue.ready_place(seq)));
        let requeued =
            requeued.skip_while(|(_, place)| *place <= rest.start).take_while(|(_, place)| *place < rest.end);
        let requeued = Vec::from_iter(requeued.take(count).map(|(seq, _)| seq));
        let mut selections = Vec::from_iter(requeued.chunks(EACH_COUNT_MAX).map(|seqs| Selection::Each(seqs.into())));
        let has_unacked = queue.unacked > 0 || !queue.dying.is_empty();
        for lane in queue.ready.lanes() {
            // Where the lane's part of a group goes on, unless the group is not in the rest.
            let resume = |own_group| {
                let rank = if group == own_group { value.saturating_sub(lane_rank(lane.priority, 0)) } else { 0 };
                ((group..rest.end[0]).contains(&own_group) && Seq::from_bits(rank).lane() == 0).then_some(rank)
            };
            let ready = lane.first_number().and_then(|first| {
                let [own_group, ..] = queue.ready_place(Seq::new(lane.priority, queue.ready.next_number));
                Some(first.max(resume(own_group)?))
            });
            let first = resume(UNACKED).filter(|_| has_unacked).into_iter().chain(ready).min();
            selections.extend(first.map(|first| Selection::From { first: Seq::new(lane.priority, first), bytes }));
        }
        selections
    }
}
