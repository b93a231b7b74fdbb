//! What one binding key leads to, and the marks by which routing reaches nothing twice.

use crate::keys::{Destination, ExchangeKey, Map, QueueKey};
use std::cell::Cell;

/// Which message last reached an object. Routing thus needs no set of the objects that it has seen.
#[derive(Default)]
pub(crate) struct Stamp(Cell<u64>);

impl Stamp {
    /// Whether the message of this number is here for the first time.
    #[inline]
    pub fn mark(&self, message: u64) -> bool {
        self.0.replace(message) != message
    }
}

/// The destinations of one key or pattern, each with its number of bindings, which may differ in their arguments.
#[derive(Default)]
pub(crate) struct Destinations {
    bindings: Map<Destination, u32>,
    reached: Stamp,
}

impl Destinations {
    pub(super) fn add(&mut self, destination: Destination) {
        *self.bindings.entry(destination).or_default() += 1;
    }

    pub(super) fn remove(&mut self, destination: Destination) {
        let bindings = self.bindings.get_mut(&destination).expect("it was added");
        *bindings -= 1;
        if *bindings == 0 {
            self.bindings.swap_remove(&destination);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bindings.is_empty()
    }

    /// Appends them once for a message, however many of its keys lead here.
    #[inline]
    pub(super) fn append_to(&self, found: &mut Vec<Destination>, message: u64) {
        if self.reached.mark(message) {
            found.extend(self.bindings.keys());
        }
    }
}

/// Buffers kept from one message to the next, so that routing allocates only its result.
#[derive(Default)]
pub(crate) struct RoutingScratch {
    /// Numbers the messages, for the stamps.
    pub message: u64,
    pub pending: Vec<ExchangeKey>,
    pub matched: Vec<Destination>,
    pub queues: Vec<QueueKey>,
}
