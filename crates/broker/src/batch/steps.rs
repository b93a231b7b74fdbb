//! The budget of work for each phase of a turn. Work that finds it spent goes on in a later turn.
//!
//! A step is about what it takes to put a message in one queue, or to deliver one.

use std::cell::Cell;
use std::rc::Rc;

/// Taking a queue's turn, or a client's method.
pub const VISIT: u64 = 2;
/// Sending a message on from where it was: a requeue, a dead letter, a delay that ends.
pub const MOVE: u64 = 4;
/// Adding or removing a queue, an exchange or a binding.
pub const DEFINITION: u64 = 16;
const OVERDRAFT_PHASES: i64 = 3;

/// Clones share the count.
#[derive(Clone)]
pub struct Steps {
    left: Rc<Cell<i64>>,
    per_phase: i64,
}

impl Default for Steps {
    fn default() -> Self {
        Self::new(u32::MAX)
    }
}

impl Steps {
    pub(crate) fn new(per_phase: u32) -> Self {
        Self { left: Rc::new(Cell::new(per_phase.into())), per_phase: per_phase.into() }
    }

    /// Begins a phase.
    pub fn renew(&self) {
        self.left.set(self.per_phase);
    }

    #[inline]
    pub fn take(&self, steps: u64) {
        self.left.set(self.left.get() - steps as i64);
    }

    #[inline]
    pub fn left(&self) -> u64 {
        self.left.get().max(0) as u64
    }

    #[inline]
    pub fn is_spent(&self) -> bool {
        self.left.get() <= 0
    }

    /// Whether work that was admitted by its usual cost has proved far dearer.
    pub fn is_overdrawn(&self) -> bool {
        self.left.get() < -OVERDRAFT_PHASES * self.per_phase
    }
}
