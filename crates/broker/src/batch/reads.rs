//! The reads that the store has yet to answer.
//!
//! A read travels in a batch, so its page shows a queue as it was when that batch was sealed. By the time the page
//! comes, messages may have left from the middle of the queue, and [`Reads::was_taken`] tells which.
//! Pages come in order, except that a consumer's may come [early](leveret_store::early_reads).

use crate::batch::recent::Recent;
use crate::keys::{JobKey, QueueKey, SubscriberKey};
use leveret_store::{Page, Seq};
use std::collections::VecDeque;

/// Why a read was asked for, and so who gets its page.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The next messages of a lane.
    Window,
    /// The bodies of messages that gave them up.
    Bodies,
    Due(Deadline),
    /// For the pending publish of this number.
    Lookup {
        pending: u64,
        check: usize,
    },
    /// The bodies that the pending commit of this number needs.
    Commit {
        pending: u64,
    },
    Scan(JobKey),
    /// The next messages for one reader of a stream, or the offset at which it begins.
    Reader(SubscriberKey),
    /// The oldest messages of a stream, or of a volume of history.
    Retention,
    /// The oldest items in lost and found, of which `budget` bytes should go.
    Trim {
        budget: u64,
    },
    /// The first message of a lane. A queue asks for all its lanes in a row.
    Age {
        is_last: bool,
    },
}

/// What falls due.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Deadline {
    Expiry,
    /// The end of a delay, or of the wait for a retry.
    EndOfWait,
}

impl Purpose {
    pub(super) fn fills_cache(self) -> bool {
        matches!(self, Self::Window | Self::Bodies | Self::Due(_) | Self::Commit { .. } | Self::Reader(_))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Question {
    pub queue: QueueKey,
    pub purpose: Purpose,
    /// The memory that is set aside for the page.
    pub bytes: u64,
    /// The queue has large messages.
    pub is_large: bool,
    /// It is for a consumer.
    pub is_awaited: bool,
}

#[derive(Default)]
pub(crate) struct Reads {
    /// This count also numbers the reads, from 1.
    asked: u64,
    /// From the oldest read without a page on. One that was answered early leaves `None`.
    unanswered: VecDeque<Option<Question>>,
    expected_bytes: u64,
    /// The part of that for queues with large messages.
    large_bytes: u64,
    /// The part of it for consumers.
    awaited_bytes: u64,
    /// Pages that came when the turn had no steps left. They count as on their way.
    pub arrived: VecDeque<Page>,
    /// The oldest read whose page has come and is still in use.
    pinned: Option<u64>,
    taken: Recent<(QueueKey, Seq)>,
}

impl Reads {
    pub(super) fn ask(&mut self, question: Question) {
        self.asked += 1;
        self.expected_bytes += question.bytes;
        self.large_bytes += if question.is_large { question.bytes } else { 0 };
        self.awaited_bytes += if question.is_awaited { question.bytes } else { 0 };
        self.unanswered.push_back(Some(question));
    }

    /// What the page that has just come was asked for. `early` is the [number](leveret_store::Read::early) in its read.
    pub fn answer(&mut self, early: Option<u64>) -> Question {
        let position = early.map_or(0, |number| number - self.answered() - 1);
        let question = self.unanswered[position as usize].take().expect("the store answers each read once");
        if position == 0 {
            self.unanswered.pop_front();
        }
        self.expected_bytes -= question.bytes;
        self.large_bytes -= if question.is_large { question.bytes } else { 0 };
        self.awaited_bytes -= if question.is_awaited { question.bytes } else { 0 };
        question
    }

    pub fn asked(&self) -> u64 {
        self.asked
    }

    /// Every read up to this one has had its page.
    pub fn answered(&self) -> u64 {
        self.asked - self.unanswered.len() as u64
    }

    /// The memory that is set aside for the pages on their way.
    #[inline]
    pub(super) fn expected_bytes(&self) -> u64 {
        self.expected_bytes
    }

    pub(super) fn large_bytes(&self) -> u64 {
        self.large_bytes
    }

    pub(super) fn awaited_bytes(&self) -> u64 {
        self.awaited_bytes
    }

    /// Says that the pages from this read on are kept for later, or with `None` that no page is.
    pub fn pin(&mut self, read: Option<u64>) {
        self.pinned = read;
    }

    pub fn is_pinned(&self) -> bool {
        self.pinned.is_some()
    }

    pub fn note_taken(&mut self, queue: QueueKey, seq: Seq) {
        self.taken.insert(self.asked, (queue, seq));
    }

    #[inline]
    pub fn was_taken(&self, queue: QueueKey, seq: Seq) -> bool {
        self.taken.contains(&(queue, seq))
    }

    /// Forgets the taken messages that no page can show any more. Call this once a page has been dealt with.
    pub fn forget_taken(&mut self) {
        while matches!(self.unanswered.front(), Some(None)) {
            self.unanswered.pop_front();
        }
        self.taken.forget_before(self.pinned.unwrap_or(u64::MAX).min(self.answered() + 1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_taken_message_is_remembered_only_while_a_page_may_show_it() {
        let (mut reads, queue, seq) = (Reads::default(), QueueKey::default(), Seq::new(0, 7));
        reads.ask(Question { queue, purpose: Purpose::Window, bytes: 0, is_large: false, is_awaited: false });
        reads.note_taken(queue, seq);
        reads.ask(Question { queue, purpose: Purpose::Window, bytes: 0, is_large: false, is_awaited: false });
        reads.forget_taken();
        assert!(reads.was_taken(queue, seq), "the first page is on its way");

        reads.answer(None);
        reads.pin(Some(1));
        reads.forget_taken();
        assert!(reads.was_taken(queue, seq), "the first page is still in use");

        reads.pin(None);
        reads.forget_taken();
        assert!(!reads.was_taken(queue, seq), "the second page shows the removal by itself");
    }
}
