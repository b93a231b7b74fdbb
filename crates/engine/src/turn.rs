//! What the driver tells the engine about time and the disk, and the work that is left for the end of a turn.

use crate::Engine;
use leveret_store::{Batch, Ticket};
use std::mem;
use std::time::Duration;

/// How often heartbeats, time-outs and idle memory are looked at. The shortest heartbeat must be sent every 500 ms.
const SWEEP_INTERVAL_US: u64 = 250_000;
/// How many queues with a timer or unfinished work one turn visits.
const VISITS_MAX: usize = 16;
/// The two clocks are not read at one instant, so a change of less than this is not taken for a jump.
const JUMP_US_MIN: i128 = 100_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Now {
    /// Since the Unix epoch. Deadlines that must survive a restart are on this clock.
    pub wall_us: u64,
    /// Since any fixed moment. It never goes back.
    pub monotonic_us: u64,
}

impl Now {
    pub(crate) fn offset_us(self) -> i128 {
        i128::from(self.wall_us) - i128::from(self.monotonic_us)
    }
}

pub(crate) fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

impl Engine {
    pub fn set_time(&mut self, now: Now) {
        self.now = now;
    }

    /// Does a bounded share of whatever is due.
    pub fn run(&mut self) {
        if mem::take(&mut self.may_resume) {
            mem::take(&mut self.paused).into_iter().for_each(|key| self.resume(key));
        }
        if self.now.monotonic_us >= self.next_sweep_at {
            self.next_sweep_at = self.now.monotonic_us + SWEEP_INTERVAL_US;
            self.answer_waiting_logins();
            self.sweep_connections();
            self.evict_idle_queues();
        }
        self.follow_wall_clock();
        for _ in 0..VISITS_MAX {
            let Some(&timer) = self.queue_timers.first().filter(|(at, _)| *at <= self.now.monotonic_us) else { break };
            self.queue_timers.remove(&timer);
            self.handle_queue_timer(timer.1);
        }
        self.match_policies();
        self.serve_deferred_queues(VISITS_MAX);
        self.trim_lost();
        self.survey_ages();
        if self.has_due_confirms {
            self.release_confirms();
        }
    }

    /// Timers are monotonic. After a jump back they fire early and are set again, but a jump ahead must be noticed.
    fn follow_wall_clock(&mut self) {
        let offset_us = self.now.offset_us();
        if offset_us - self.clock_offset_us >= JUMP_US_MIN {
            self.queue_timers.iter().for_each(|&(_, key)| self.agenda.defer(key, &mut self.queues[key]));
            self.clock_offset_us = offset_us;
        }
        self.clock_offset_us = self.clock_offset_us.min(offset_us);
    }

    /// How long the driver may sleep if nothing happens, or `None` for as long as it likes.
    pub fn poll_timeout(&self) -> Option<Duration> {
        let has_work = self.may_resume || self.has_due_confirms || !self.agenda.is_empty() || self.has_policy_work();
        if has_work || !self.noticed.is_empty() || !self.log.is_empty() {
            return Some(Duration::ZERO);
        }
        let sweep = (!self.connections.is_empty()).then_some(self.next_sweep_at);
        let deadline = self
            .queue_timers
            .first()
            .map(|&(at, _)| at)
            .into_iter()
            .chain(sweep)
            .chain(self.trim_deadline())
            .chain(self.ages.deadline())
            .min()?;
        Some(Duration::from_micros(deadline.saturating_sub(self.now.monotonic_us)))
    }

    /// All that has been decided since the last batch. It goes to the journal, and then to the store.
    pub fn poll_batch(&mut self) -> Option<Batch> {
        self.log.seal()
    }

    /// Every batch up to `ticket` would now survive a power cut.
    pub fn handle_committed(&mut self, ticket: Ticket) {
        assert!(ticket >= self.log.committed, "durability never moves backwards");
        self.log.committed = ticket;
        self.release_confirms();
        self.release_holds();
        self.may_resume |= !self.paused.is_empty();
    }

    /// The store has applied every batch up to `ticket`, so their memory is free.
    pub fn handle_applied(&mut self, ticket: Ticket) {
        self.log.handle_applied(ticket);
        self.may_resume |= !self.paused.is_empty();
    }
}
