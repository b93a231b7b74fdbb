//! Counting the memory that message bodies take in the engine.

use leveret_store::Message;
use std::cell::Cell;
use std::ops::Deref;
use std::rc::Rc;

#[derive(Clone, Default)]
pub(crate) struct Meter(Rc<Cell<u64>>);

impl Meter {
    #[inline]
    pub fn bytes(&self) -> u64 {
        self.0.get()
    }

    #[inline]
    pub fn admit(&self, message: Message) -> Resident {
        self.0.set(self.bytes() + message.footprint());
        Resident(Rc::new(Metered { message, meter: self.clone() }))
    }
}

/// A message that counts toward the [`Meter`] once, however many queues hold it, until the last lets go.
#[derive(Clone)]
pub(crate) struct Resident(Rc<Metered>);

struct Metered {
    message: Message,
    meter: Meter,
}

impl Deref for Resident {
    type Target = Message;

    #[inline]
    fn deref(&self) -> &Message {
        &self.0.message
    }
}

impl Drop for Metered {
    #[inline]
    fn drop(&mut self) {
        self.meter.0.set(self.meter.bytes() - self.message.footprint());
    }
}
