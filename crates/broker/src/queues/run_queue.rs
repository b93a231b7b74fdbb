//! Which queues have work to do: now, in a later turn, or at a time.

use crate::conditions::Now;
use crate::keys::QueueKey;
use std::collections::{BTreeSet, VecDeque};
use std::mem;

/// The two clocks are not read at one instant, so a change of less than this is not taken for a jump.
const JUMP_US_MIN: i128 = 100_000;
/// How long after a change a queue's oldest message is looked for, and so how often at most.
const SURVEY_DELAY_US: u64 = 1_000_000;

/// Where a queue waits to read.
#[derive(Clone, Copy)]
pub(super) enum Line {
    /// For the broker's own work, which thousands of queues may have at once.
    Moves,
    /// A client waits for the page.
    Clients,
}

#[derive(Default)]
pub(super) struct RunQueue {
    /// Served before the next command, so that it sees the result.
    urgent: VecDeque<QueueKey>,
    /// Served as far as each turn has steps. The first `due` of them were there when this turn's serving began.
    deferred: VecDeque<QueueKey>,
    due: usize,
    /// Served as pages come in, and so make room for more. The two [`Line`]s take turns.
    readers: [VecDeque<QueueKey>; 2],
    was_clients_turn: bool,
    /// By time, on the monotonic clock.
    timers: BTreeSet<(u64, QueueKey)>,
    /// The queues whose oldest message may have changed, each after the time from which to look for it.
    surveys: VecDeque<(u64, QueueKey)>,
    /// The least by which the wall clock has been ahead of the monotonic clock since the timers were set.
    clock_offset_us: Option<i128>,
}

/// Where one queue stands in the [`RunQueue`]. Each queue carries its own, so that adding it twice costs nothing.
#[derive(Default)]
pub(super) struct Standing {
    is_urgent: bool,
    is_deferred: bool,
    waits_to_read: [bool; 2],
    awaits_survey: bool,
    timer_at: Option<u64>,
}

impl Standing {
    #[inline]
    pub fn is_urgent(&self) -> bool {
        self.is_urgent
    }

    pub fn begin_serving(&mut self) {
        self.is_urgent = false;
    }

    pub fn end_deferral(&mut self) {
        self.is_deferred = false;
    }

    pub fn end_wait_to_read(&mut self, line: Line) {
        self.waits_to_read[line as usize] = false;
    }

    pub fn begin_survey(&mut self) {
        self.awaits_survey = false;
    }
}

impl RunQueue {
    #[inline]
    pub fn wake(&mut self, key: QueueKey, standing: &mut Standing) {
        if !mem::replace(&mut standing.is_urgent, true) {
            self.urgent.push_back(key);
        }
    }

    pub fn defer(&mut self, key: QueueKey, standing: &mut Standing) {
        if !mem::replace(&mut standing.is_deferred, true) {
            self.deferred.push_back(key);
        }
    }

    pub fn wait_to_read(&mut self, key: QueueKey, standing: &mut Standing, line: Line) {
        if !mem::replace(&mut standing.waits_to_read[line as usize], true) {
            self.readers[line as usize].push_back(key);
        }
    }

    #[inline]
    pub fn has_readers(&self) -> bool {
        self.readers.iter().any(|line| !line.is_empty())
    }

    pub fn pop_reader(&mut self) -> Option<(QueueKey, Line)> {
        self.was_clients_turn = !self.was_clients_turn;
        let lines = if self.was_clients_turn { [Line::Clients, Line::Moves] } else { [Line::Moves, Line::Clients] };
        lines.into_iter().find_map(|line| Some((self.readers[line as usize].pop_front()?, line)))
    }

    #[inline]
    pub fn ask_for_survey(&mut self, key: QueueKey, standing: &mut Standing, now: Now) {
        if !mem::replace(&mut standing.awaits_survey, true) {
            self.surveys.push_back((now.monotonic_us + SURVEY_DELAY_US, key));
        }
    }

    /// A timer only ever moves earlier. One that fires too soon finds nothing to do, and is set again.
    pub fn set_timer(&mut self, key: QueueKey, standing: &mut Standing, at: u64) {
        if standing.timer_at.is_none_or(|set| at < set) {
            self.clear_timer(key, standing);
            standing.timer_at = Some(at);
            self.timers.insert((at, key));
        }
    }

    pub fn clear_timer(&mut self, key: QueueKey, standing: &mut Standing) {
        standing.timer_at.take().map(|at| self.timers.remove(&(at, key)));
    }

    #[inline]
    pub fn has_urgent(&self) -> bool {
        !self.urgent.is_empty()
    }

    pub fn has_deferred(&self) -> bool {
        !self.deferred.is_empty()
    }

    #[inline]
    pub fn pop_urgent(&mut self) -> Option<QueueKey> {
        self.urgent.pop_front()
    }

    #[inline]
    pub fn has_due(&self) -> bool {
        self.due > 0
    }

    /// Makes all the deferred queues due, or none.
    pub fn set_due(&mut self, are_due: bool) {
        self.due = if are_due { self.deferred.len() } else { 0 };
    }

    pub fn pop_due(&mut self) -> Option<QueueKey> {
        self.due = self.due.checked_sub(1)?;
        self.deferred.pop_front()
    }

    pub fn first_timer(&self) -> Option<(u64, QueueKey)> {
        self.timers.first().copied()
    }

    pub fn first_survey_at(&self) -> Option<u64> {
        self.surveys.front().map(|&(at, _)| at)
    }

    pub fn pop_survey(&mut self) -> Option<QueueKey> {
        self.surveys.pop_front().map(|(_, key)| key)
    }

    /// The queues whose timers a jump of the wall clock has made late. After a jump back they only fire early.
    pub fn follow_wall_clock(&mut self, now: Now) -> Vec<QueueKey> {
        let offset_us = i128::from(now.wall_us) - i128::from(now.monotonic_us);
        let least_us = self.clock_offset_us.map_or(offset_us, |least_us| least_us.min(offset_us));
        let has_jumped = offset_us - least_us >= JUMP_US_MIN;
        self.clock_offset_us = Some(if has_jumped { offset_us } else { least_us });
        if has_jumped { self.timers.iter().map(|&(_, key)| key).collect() } else { Vec::new() }
    }
}
