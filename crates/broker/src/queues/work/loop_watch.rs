//! Noticing a message that keeps coming back, in a queue that counts no requeues.

use leveret_store::Seq;

/// A message is in a loop once it has been requeued this often, and until it has been left alone this long.
const LOOP_REQUEUES_MIN: u32 = 10;
const LOOP_PAUSE_US_MAX: u64 = 60_000_000;

/// As in Brent's search for a cycle, this watches one message, and gives each next suspect twice as long to return.
#[derive(Default)]
pub(crate) struct LoopWatch {
    suspect: Option<Seq>,
    requeues: u32,
    /// When the suspect was last requeued, on the monotonic clock.
    seen_at: u64,
    /// Requeues of other messages since then, and how many of those it takes to choose a new suspect.
    others: u16,
    patience: u16,
}

impl LoopWatch {
    pub(super) fn note_requeue(&mut self, seq: Seq, now_us: u64) {
        let is_stale = now_us - self.seen_at > LOOP_PAUSE_US_MAX;
        if self.suspect == Some(seq) {
            *self = Self { requeues: self.requeues.saturating_add(1), seen_at: now_us, others: 0, ..*self };
        } else if is_stale || self.others >= self.patience {
            let patience = if is_stale { 1 } else { self.patience.saturating_mul(2).max(1) };
            *self = Self { suspect: Some(seq), requeues: 1, seen_at: now_us, others: 0, patience };
        } else {
            self.others += 1;
        }
    }

    /// How often the suspect has been requeued, if it is in a loop now.
    pub fn rounds(&self, now_us: u64) -> Option<u32> {
        (self.requeues >= LOOP_REQUEUES_MIN && now_us - self.seen_at <= LOOP_PAUSE_US_MAX).then_some(self.requeues)
    }
}
