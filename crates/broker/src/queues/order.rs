//! The order in which a queue would deliver, for a list that must not disturb it.
//!
//! Turns between a quorum queue's lanes depend on what went before, so no message can be placed by itself. A queue is
//! therefore read as a few strands, each in order of [`Place`], and a [`Bookmark`] weaves them as delivery would.

use crate::definition::QueueKind;
use crate::queues::body::{Body, Queue};
use crate::queues::entry::{RETRIED_LANE, WAITING_LANE};
use crate::queues::ready::{Ready, Streak};
use crate::queues::requeued::{Slot, lane_rank};
use crate::queues::work::state::Work;
use leveret_store::{Mark, Selection, Seq, Stored};
use std::ops::Range;

/// Bounds a page of scattered messages, whose headers may be large.
const EACH_COUNT_MAX: usize = 16;
pub const STRAND_COUNT: usize = 4;
/// The stages in each strand.
const STRANDS: [Range<Stage>; STRAND_COUNT] = [
    Stage::Leased..Stage::Normal,
    Stage::Normal..Stage::Back,
    Stage::Back..Stage::Retrying,
    Stage::Retrying..Stage::End,
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Leased,
    Retried,
    /// In a classic queue, or requeued to the front of a quorum queue.
    Ranked,
    /// In one of a quorum queue's two lanes.
    High,
    Normal,
    /// Requeued to the back of a quorum queue.
    Back,
    Retrying,
    End,
}

/// Where a message stands in its strand. Lower comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    stage: Stage,
    /// The message's lane and number as [`lane_rank`] has them, or when its retry is due.
    rank: u64,
    /// Orders messages of one rank: requeued ones by their return, and retries by number.
    tie: u64,
}

impl Place {
    const IN_LANE: u64 = u64::MAX;

    fn start(stage: Stage) -> Self {
        Self { stage, rank: 0, tie: 0 }
    }

    fn in_lane(stage: Stage, seq: Seq) -> Self {
        Self { stage, rank: lane_rank(seq.lane(), seq.number()), tie: Self::IN_LANE }
    }

    /// Whether all that follows the message in its lane comes after it. A requeued message may have gone to the back.
    pub fn is_in_lane(self) -> bool {
        self.tie == Self::IN_LANE
    }

    /// For a cursor. The numbers sort as the places do.
    pub fn to_words(self) -> [u64; 3] {
        [self.stage as u64, self.rank, self.tie]
    }

    pub fn from_words([stage, rank, tie]: [u64; 3]) -> Self {
        let stages =
            [Stage::Leased, Stage::Retried, Stage::Ranked, Stage::High, Stage::Normal, Stage::Back, Stage::Retrying];
        Self { stage: stages.into_iter().find(|&known| known as u64 == stage).unwrap_or(Stage::End), rank, tie }
    }
}

/// How far a list has come in each strand.
#[derive(Debug, Clone, Copy)]
pub struct Bookmark {
    pub passed: [Place; STRAND_COUNT],
    /// How many messages of a quorum queue's high lane have been listed in a row.
    pub streak: u8,
}

impl Bookmark {
    /// The start of a queue's list.
    pub(crate) fn start(queue: Option<&Work>) -> Self {
        let streak = queue.map_or(0, |work| work.ready.streak.0);
        Self { passed: STRANDS.map(|stages| Place::start(stages.start)), streak }
    }

    /// What is left of each strand. The start of a range has been passed.
    pub fn rests(&self) -> [Range<Place>; STRAND_COUNT] {
        std::array::from_fn(|strand| self.passed[strand]..Place::start(STRANDS[strand].end))
    }

    /// Given the next place in each strand, passes the one whose turn it is, and returns its strand.
    pub fn advance(&mut self, heads: [Option<Place>; STRAND_COUNT]) -> Option<usize> {
        let [high, normal, back, _] = heads.map(|head| head.map(|place| Seq::from_bits(place.rank).number()));
        let streak = Streak(self.streak);
        let lane = match (high, normal) {
            (Some(high), Some(normal)) if streak.lets_normal_pass(high, normal) => Some((1, normal)),
            _ => high.map(|number| (0, number)).or(normal.map(|number| (1, number))),
        };
        let strand = match lane {
            _ if heads[0].is_some_and(|place| place.stage < Stage::High) => 0,
            Some((strand, number)) if back.is_none_or(|goes_before| goes_before > number) => strand,
            _ if back.is_some() => 2,
            _ => 3,
        };
        self.passed[strand] = heads[strand]?;
        if let stage @ (Stage::Retried | Stage::High | Stage::Normal) = self.passed[strand].stage {
            self.streak = streak.after(stage != Stage::Normal).0;
        }
        Some(strand)
    }
}

fn requeued_place(ready: &Ready, Slot { rank, returns }: Slot) -> Place {
    let is_at_back = ready.kind() == QueueKind::Quorum && rank > 0;
    Place { stage: if is_at_back { Stage::Back } else { Stage::Ranked }, rank, tie: returns }
}

/// No requeued message in an earlier slot comes after `place`. `None` if none at all does.
fn slot_at(ready: &Ready, Place { stage, rank, tie }: Place) -> Option<Slot> {
    match stage {
        Stage::Leased | Stage::Retried => Some(Slot::default()),
        Stage::Ranked => Some(Slot { rank, returns: tie }),
        _ if ready.kind() == QueueKind::Classic => None,
        Stage::Back if rank > 0 => Some(Slot { rank, returns: tie }),
        _ => Some(Slot { rank: 1, returns: 0 }),
    }
}

fn ready_place(ready: &Ready, seq: Seq) -> Place {
    let is_quorum = ready.kind() == QueueKind::Quorum;
    match ready.requeued.slot_of(seq) {
        Some(slot) => requeued_place(ready, slot),
        None if seq.lane() == RETRIED_LANE => Place::in_lane(Stage::Retried, seq),
        None if is_quorum => Place::in_lane(if seq.lane() > 0 { Stage::High } else { Stage::Normal }, seq),
        None => Place::in_lane(Stage::Ranked, Seq::new(ranked_lane(ready, seq.lane()), seq.number())),
    }
}

/// The lanes of keys are no priorities, and are listed as one.
fn ranked_lane(ready: &Ready, lane: u16) -> u16 {
    if ready.by_key.is_some() { 0 } else { lane }
}

impl Queue {
    pub fn place_of(&self, Stored { seq, due_at, .. }: &Stored, is_leased: bool) -> Place {
        match &self.body {
            Body::Work(work) if seq.lane() != WAITING_LANE && !is_leased => ready_place(&work.ready, *seq),
            Body::Stream(_) => Place::in_lane(Stage::Ranked, *seq),
            _ if is_leased => Place::in_lane(Stage::Leased, *seq),
            _ => Place { stage: Stage::Retrying, rank: *due_at, tie: seq.number() },
        }
    }

    /// Selections among which are the first `count` messages in the `rest` of a strand.
    pub fn strand(&self, rest: &Range<Place>, count: usize, bytes: u64) -> Vec<Selection> {
        let Place { stage, rank, tie } = rest.start;
        if stage == Stage::Retrying {
            let (lanes, from) = (WAITING_LANE..=WAITING_LANE, Mark { value: rank, number: tie });
            return vec![Selection::Due { lanes, from, until: u64::MAX, bytes }];
        }
        if matches!(self.body, Body::Stream(_)) && stage <= Stage::Ranked {
            return vec![Selection::From { first: Seq::new(0, Seq::from_bits(rank).number()), bytes }];
        }
        let Body::Work(work) = &self.body else { return Vec::new() };
        let requeued = slot_at(&work.ready, rest.start).into_iter().flat_map(|slot| work.ready.requeued.copies(slot));
        let requeued = requeued.map(|it| (it.entry.seq, requeued_place(&work.ready, it.slot)));
        let requeued =
            requeued.skip_while(|(_, place)| *place <= rest.start).take_while(|(_, place)| *place < rest.end);
        let requeued = Vec::from_iter(requeued.take(count).map(|(seq, _)| seq));
        let mut selections = Vec::from_iter(requeued.chunks(EACH_COUNT_MAX).map(|seqs| Selection::Each(seqs.into())));
        for lane in work.ready.lanes() {
            // The number at which the lane's part of a stage goes on, unless that stage is not in the rest.
            let resume = |own: Stage| {
                let priority =
                    if own == Stage::Ranked { ranked_lane(&work.ready, lane.priority) } else { lane.priority };
                let rank = if own == stage { rank.saturating_sub(lane_rank(priority, 0)) } else { 0 };
                ((stage..rest.end.stage).contains(&own) && Seq::from_bits(rank).lane() == 0).then_some(rank)
            };
            let newcomer = ready_place(&work.ready, Seq::new(lane.priority, self.common.next_number));
            let ready = lane.first_number().zip(resume(newcomer.stage)).map(|(first, resumed)| first.max(resumed));
            let leased =
                resume(Stage::Leased).filter(|_| work.depth().unacknowledged > 0 || work.ready.by_key.is_some());
            let first = leased.into_iter().chain(ready).min();
            selections.extend(first.map(|first| Selection::From { first: Seq::new(lane.priority, first), bytes }));
        }
        selections
    }

    /// Selections that cover all that the queue holds.
    pub fn everything(&self, bytes: u64) -> Vec<Selection> {
        let lanes = if matches!(self.body, Body::Lost(_)) { vec![WAITING_LANE] } else { self.body.lanes() };
        lanes.into_iter().map(|lane| Selection::From { first: Seq::new(lane, 0), bytes }).collect()
    }

    /// Selections that cover all that can be replayed or moved from the queue.
    pub fn movable(&self, bytes: u64) -> Vec<Selection> {
        let whole = |lane| Selection::From { first: Seq::new(lane, 0), bytes };
        match &self.body {
            Body::Work(work) => work.ready.lanes().iter().map(|lane| whole(lane.priority)).collect(),
            Body::Lost(_) => vec![whole(WAITING_LANE)],
            // The scan is refused. With no scan, a move would succeed and do nothing.
            Body::Stream(_) => vec![whole(0)],
            _ => Vec::new(),
        }
    }
}
