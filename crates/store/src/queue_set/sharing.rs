//! The messages that stand in several tails at once, so that a fan-out is counted and written once.

use crate::Message;
use crate::segment::Origin;
use foldhash::HashMap;

#[derive(Debug, Default)]
pub(crate) struct Sharing {
    /// How many tails hold a message besides the first, by its address, which cannot be reused while they do.
    copies: HashMap<usize, u64>,
    /// What those copies would take if each had an allocation of its own.
    pub saved_bytes: u64,
}

impl Sharing {
    /// A tail holds `message`, and another is about to.
    pub fn add_copy(&mut self, message: &Message) {
        *self.copies.entry(address(message)).or_default() += 1;
        self.saved_bytes += message.as_ref().len() as u64;
    }

    /// `None` unless several tails hold it.
    #[inline]
    pub fn origin(&self, message: &Message) -> Option<Origin> {
        let address = address(message);
        self.copies.contains_key(&address).then_some(Origin::Memory { address })
    }

    /// `message` leaves a tail.
    pub fn release(&mut self, message: &Message) {
        let Some(copies) = self.copies.get_mut(&address(message)) else { return };
        *copies -= 1;
        self.saved_bytes -= message.as_ref().len() as u64;
        if *copies == 0 {
            self.copies.remove(&address(message));
        }
    }
}

fn address(message: &Message) -> usize {
    message.as_ref().as_ptr().addr()
}
