//! What the broker has to tell sessions. It never calls them for this: they poll.

use crate::keys::{ClientKey, VhostKey};
use crate::refusal::Result;
use leveret_codec::Message;
use leveret_store::Ticket;
use std::collections::VecDeque;
use std::mem;

/// When a publisher may be told that the broker has its message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Acceptance {
    /// Nothing of it was meant for the disk.
    Now,
    After(Ticket),
    /// Never: a queue was full, or a key could not be looked up.
    Refused,
}

/// The answer to a publish.
#[derive(Debug)]
pub struct Receipt {
    /// A mandatory message that reached nothing. It goes back to its publisher before the acceptance.
    pub returned: Option<Message>,
    pub acceptance: Acceptance,
}

/// A transaction that has been carried out.
#[derive(Debug)]
pub struct Commit {
    pub returned: Vec<Message>,
    pub safe_at: Ticket,
}

#[derive(Debug)]
pub enum Event {
    /// More batches are safe. This implies [`Event::Progress`].
    Durable,
    /// What had to wait for the store, for a pending publish or for an alarm may now be able to go on.
    Progress,
    Answered {
        client: ClientKey,
        receipt: Receipt,
    },
    /// After a refusal, the transaction's leases have been requeued.
    Committed {
        client: ClientKey,
        outcome: Result<Commit>,
    },
    /// A direct reply, which the client must not see before `hold` is safe.
    Reply {
        client: ClientKey,
        message: Message,
        hold: Ticket,
    },
    /// The subscriber's queue has been deleted.
    Cancelled {
        client: ClientKey,
        tag: Box<str>,
    },
    /// The user's principals are out of date.
    UserChanged(String),
    UserDeleted(String),
    VhostDeleted {
        key: VhostKey,
        name: String,
    },
}

#[derive(Default)]
pub(crate) struct Events {
    line: VecDeque<Event>,
    /// These two are told once, however often they have happened.
    has_durable: bool,
    has_progress: bool,
}

impl Events {
    pub fn push(&mut self, event: Event) {
        self.line.push_back(event);
    }

    pub fn note_durable(&mut self) {
        self.has_durable = true;
    }

    pub fn note_progress(&mut self) {
        self.has_progress = true;
    }

    #[inline]
    pub fn has_any(&self) -> bool {
        self.has_durable || self.has_progress || !self.line.is_empty()
    }

    #[inline]
    pub fn poll(&mut self) -> Option<Event> {
        self.line.pop_front().or_else(|| match (mem::take(&mut self.has_durable), mem::take(&mut self.has_progress)) {
            (true, _) => Some(Event::Durable),
            (false, has_progress) => has_progress.then_some(Event::Progress),
        })
    }
}
