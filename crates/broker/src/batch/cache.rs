//! Counting the memory that queues and consumers hold in messages.

use leveret_codec::Message;
use std::cell::Cell;
use std::ops::Deref;
use std::rc::Rc;

pub(crate) struct Cache {
    capacity: u64,
    used: Rc<Cell<u64>>,
}

impl Cache {
    pub fn new(capacity: u64) -> Self {
        Self { capacity, used: Rc::default() }
    }

    #[inline]
    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    #[inline]
    pub fn bytes(&self) -> u64 {
        self.used.get()
    }

    #[inline]
    pub fn is_half_full(&self) -> bool {
        self.bytes() > self.capacity / 2
    }

    /// For a message that one queue holds.
    #[inline]
    pub fn admit(&self, message: Message) -> Resident {
        Resident::Sole(self.count(message))
    }

    /// For a message that several queues hold. It counts once, until the last lets go.
    pub fn admit_shared(&self, message: Message) -> Rc<Counted> {
        self.count(message).into()
    }

    #[inline]
    fn count(&self, message: Message) -> Counted {
        self.used.set(self.bytes() + message.footprint());
        Counted { message, used: self.used.clone() }
    }
}

/// A message in the cache.
pub(crate) enum Resident {
    Sole(Counted),
    Shared(Rc<Counted>),
}

/// A message that counts toward the cache until it is dropped.
pub(crate) struct Counted {
    message: Message,
    used: Rc<Cell<u64>>,
}

impl Deref for Resident {
    type Target = Message;

    #[inline]
    fn deref(&self) -> &Message {
        match self {
            Self::Sole(counted) => &counted.message,
            Self::Shared(counted) => &counted.message,
        }
    }
}

impl Drop for Counted {
    #[inline]
    fn drop(&mut self) {
        self.used.set(self.used.get() - self.message.footprint());
    }
}
