//! The tags of a channel's publishes, and which of them can be confirmed.

use crate::wire::method::{BasicAck, BasicNack};
use leveret_store::Ticket;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::mem;

#[derive(Default)]
pub(crate) struct Confirms {
    last_tag: u64,
    /// Every publish up to this one has had its answer.
    answered: u64,
    /// Each batch that is not yet safe, with the last publish that waits for it.
    waiting: VecDeque<(Ticket, u64)>,
    /// Whether the sessions' list of channels that are owed confirms has this one.
    pub(super) is_listed: bool,
}

/// The tags of a channel's latest publish, and of the latest that has had its answer.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Tags {
    pub last: u64,
    pub answered: u64,
}

impl Confirms {
    /// For a channel whose publishes up to `tag` have had their answers.
    pub fn after(tag: u64) -> Self {
        Self { last_tag: tag, answered: tag, ..Self::default() }
    }

    pub fn tags(&self) -> Tags {
        Tags { last: self.last_tag, answered: self.answered }
    }

    pub fn unanswered(&self) -> u64 {
        self.last_tag - self.answered
    }

    /// The next publish is to be acked once `ticket` is committed, and no sooner than those before it.
    #[inline]
    pub(super) fn accept(&mut self, ticket: Ticket) {
        self.last_tag += 1;
        match self.waiting.back_mut() {
            Some((latest, tag)) if *latest >= ticket => *tag = self.last_tag,
            _ => self.waiting.push_back((ticket, self.last_tag)),
        }
    }

    /// For the next publish. No ack may still be waiting.
    pub(super) fn refuse(&mut self) -> BasicNack {
        self.last_tag += 1;
        self.answered = self.last_tag;
        BasicNack { delivery_tag: self.last_tag, multiple: false, requeue: false }
    }

    /// The batch that the latest publish waits for, unless all have been answered.
    pub(super) fn latest_ticket(&self) -> Option<Ticket> {
        self.waiting.back().map(|&(ticket, _)| ticket)
    }

    /// One ack for all the publishes that `committed` makes safe.
    pub(super) fn poll_ack(&mut self, committed: Ticket) -> Option<BasicAck> {
        let safe = self.waiting.partition_point(|&(ticket, _)| ticket <= committed);
        let (_, delivery_tag) = self.waiting.drain(..safe).next_back()?;
        let multiple = delivery_tag > mem::replace(&mut self.answered, delivery_tag) + 1;
        Some(BasicAck { delivery_tag, multiple })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_publish_that_need_not_wait_is_not_acked_before_one_that_must() {
        let mut confirms = Confirms::default();
        [Ticket(0), Ticket(5), Ticket(0), Ticket(6)].into_iter().for_each(|ticket| confirms.accept(ticket));
        assert_eq!(confirms.poll_ack(Ticket(4)), Some(BasicAck { delivery_tag: 1, multiple: false }));
        assert_eq!(confirms.poll_ack(Ticket(4)), None);
        assert_eq!(confirms.poll_ack(Ticket(5)), Some(BasicAck { delivery_tag: 3, multiple: true }));
        assert_eq!(confirms.unanswered(), 1);
    }
}
