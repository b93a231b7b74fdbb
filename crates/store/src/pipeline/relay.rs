//! Passing committed work on to the store. A few small batches wait for company, since waking the store's thread for
//! each would take a core from the client that was just answered.

use crate::Batch;
use std::mem;
use std::time::Duration;

/// How long a relay that holds something may wait for more before it must be flushed.
pub const RELAY_PATIENCE: Duration = Duration::from_millis(10);
const HELD_JOBS_MAX: usize = 32;
const HELD_BYTES_MAX: u64 = 32 << 10;

#[derive(Clone, Copy)]
pub enum Urgency {
    /// Somebody waits for the store's answer.
    Awaited,
    /// The job only takes this much memory until it is applied.
    Deferrable { bytes: u64 },
}

impl Urgency {
    pub fn of(batch: &Batch) -> Self {
        if batch.reads.is_empty() { Self::Deferrable { bytes: batch.footprint } } else { Self::Awaited }
    }
}

/// Gathers jobs into rounds, each of which the store works through in one go.
pub struct Relay<J> {
    held: Vec<J>,
    held_bytes: u64,
    is_awaited: bool,
}

impl<J> Default for Relay<J> {
    fn default() -> Self {
        Self { held: Vec::new(), held_bytes: 0, is_awaited: false }
    }
}

impl<J> Relay<J> {
    pub fn push(&mut self, job: J, urgency: Urgency) {
        self.held.push(job);
        match urgency {
            Urgency::Awaited => self.is_awaited = true,
            Urgency::Deferrable { bytes } => self.held_bytes += bytes,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// All that is held, if it should wait no longer.
    pub fn poll(&mut self) -> Option<Vec<J>> {
        let is_due = self.is_awaited || self.held.len() >= HELD_JOBS_MAX || self.held_bytes >= HELD_BYTES_MAX;
        if is_due { self.flush() } else { None }
    }

    /// All that is held, if there is anything.
    pub fn flush(&mut self) -> Option<Vec<J>> {
        (!self.is_empty()).then(|| mem::take(self).held)
    }
}
