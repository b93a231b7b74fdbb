//! Counting the memory that queues and consumers hold in messages.

use crate::batch::budget::{Budget, Charge, Use};
use leveret_codec::{BOOKKEEPING_BYTES, Message};
use std::ops::Deref;
use std::rc::Rc;

#[derive(Default)]
pub(crate) struct Cache(Budget);

impl Cache {
    pub fn new(budget: Budget) -> Self {
        Self(budget)
    }

    /// This falls while other uses of the budget need the memory.
    #[inline]
    pub fn capacity(&self) -> u64 {
        self.0.limit(Use::Cache)
    }

    #[inline]
    pub fn bytes(&self) -> u64 {
        self.0.used(Use::Cache)
    }

    #[inline]
    pub fn is_half_full(&self) -> bool {
        self.bytes() > self.capacity() / 2
    }

    /// For a message that one queue holds.
    #[inline]
    pub fn admit(&self, message: Message) -> Resident {
        self.0.add(Use::Cache, message.footprint());
        Resident::Sole(Sole { message, budget: self.0.clone() })
    }

    /// For a message that several queues hold. Its bytes count once, until the last lets go.
    pub fn admit_shared(&self, message: Message, queues: usize) -> Rc<Shared> {
        let bytes = message.footprint() + queues as u64 * BOOKKEEPING_BYTES;
        Rc::new(Shared { message, _charge: Charge::new(&self.0, Use::Cache, bytes) })
    }
}

/// A message that counts toward the cache until it is dropped.
pub(crate) enum Resident {
    Sole(Sole),
    Shared(Rc<Shared>),
}

pub(crate) struct Sole {
    message: Message,
    budget: Budget,
}

pub(crate) struct Shared {
    message: Message,
    _charge: Charge,
}

impl Deref for Resident {
    type Target = Message;

    #[inline]
    fn deref(&self) -> &Message {
        match self {
            Self::Sole(sole) => &sole.message,
            Self::Shared(shared) => &shared.message,
        }
    }
}

impl Drop for Sole {
    #[inline]
    fn drop(&mut self) {
        self.budget.subtract(Use::Cache, self.message.footprint());
    }
}
