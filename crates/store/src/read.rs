//! What the engine asks the store, and what it gets back.

use crate::{Key, Message, QueueId, Result, Seq};
use std::ops::RangeInclusive;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Read {
    pub queue: QueueId,
    pub selection: Selection,
    /// If this is false, each message comes back with its body cut off.
    pub with_bodies: bool,
    /// A page with a larger footprint is answered with [`crate::Error::PageTooLarge`].
    pub bytes_max: u64,
    /// Numbers a read that may be answered [early](crate::early_reads), and so out of order. The engine promises that no
    /// record on its way to the store removes a message of the selection.
    pub early: Option<u64>,
}

impl Read {
    /// A read of whole messages, however large.
    pub fn of(queue: QueueId, selection: Selection) -> Self {
        Self { queue, selection, with_bodies: true, bytes_max: u64::MAX, early: None }
    }
}

/// A selection with `bytes` ends with the message that brings the page's footprint to that much.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Selection {
    /// Messages of one lane in order.
    From { first: Seq, bytes: u64 },
    /// Those of these messages that are still held.
    Each(Vec<Seq>),
    /// Messages of these lanes that are due by `until`, soonest first.
    Due { lanes: RangeInclusive<u16>, from: Mark, until: u64, bytes: u64 },
    /// Messages that carry `key`, in order of number. `is_routine` says that the index is worth keeping in memory.
    ///
    /// Messages with the same id under another kind of key count toward `bytes`, so even an empty page may have a
    /// `next`.
    Keyed { key: Key, from: u64, bytes: u64, is_routine: bool },
    /// Messages of the lane of `end` that come before it, last first. With `until`, they also come before the first
    /// message whose time is that or later.
    Before { end: Seq, until: Option<u64>, bytes: u64 },
    /// No messages, but a [`Prefix`] of the first lane that has any. It takes each message that is older than
    /// `before`, or has less than `bytes` ahead of it. It ends at the first that is neither, or at number `below`.
    Prefix { bytes: u64, before: u64, below: u64 },
}

/// The oldest messages of a lane, summed. It ends early if too much would have to be read for that.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Prefix {
    /// The first message that is not in it, or past the last.
    pub end: Seq,
    pub count: u64,
    pub body_bytes: u64,
    /// About how much of the disk they take.
    pub bytes: u64,
    /// The latest time among them.
    pub last_at: u64,
    /// The time of the message at `end`, if there is one.
    pub next_at: Option<u64>,
    /// `count` and `bytes` for the whole queue.
    pub queue_count: u64,
    pub queue_bytes: u64,
}

impl Selection {
    /// What is left of the selection from `stored` on, which its page has.
    pub fn resumed_at(mut self, stored: &Stored) -> Self {
        match &mut self {
            Self::From { first, .. } => *first = stored.seq,
            Self::Each(seqs) => drop(seqs.drain(..seqs.iter().take_while(|&&seq| seq != stored.seq).count())),
            Self::Due { from, .. } => *from = stored.due_mark(),
            Self::Keyed { from, .. } => *from = stored.seq.number(),
            Self::Before { end, .. } => *end = Seq::new(end.lane(), stored.seq.number() + 1),
            Self::Prefix { .. } => {}
        }
        self
    }
}

/// A place in the order of an index: by due time or by the hash of a key, and then by number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    pub value: u64,
    pub number: u64,
}

impl Mark {
    pub const END: Self = Self { value: u64::MAX, number: u64::MAX };

    pub fn successor(self) -> Self {
        Self { number: self.number + 1, ..self }
    }
}

#[derive(Debug)]
pub struct Page {
    pub read: Read,
    pub messages: Result<Vec<Stored>>,
    /// Where to go on from, if `Due` or `Keyed` left something out. The mark may lie before the next
    /// message, but never past it.
    pub next: Option<Mark>,
    /// The answer to [`Selection::Prefix`].
    pub prefix: Prefix,
}

impl Page {
    /// What to ask for next, if the selection may have more.
    pub fn rest(&self) -> Option<Selection> {
        let mut rest = self.read.selection.clone();
        match &mut rest {
            Selection::From { first, .. } => {
                *first = Seq::new(first.lane(), self.messages.as_ref().ok()?.last()?.seq.number() + 1);
            }
            Selection::Before { end, until, .. } => (*end, *until) = (self.messages.as_ref().ok()?.last()?.seq, None),
            Selection::Each(_) | Selection::Prefix { .. } => return None,
            Selection::Due { from, until, .. } => *from = self.next.filter(|next| next.value <= *until)?,
            Selection::Keyed { from, .. } => *from = self.next?.number,
        }
        Some(rest)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stored {
    pub seq: Seq,
    pub due_at: u64,
    pub requeues: u32,
    /// The size of the body, even if it was cut off.
    pub body_bytes: u32,
    pub message: Message,
}

impl Stored {
    pub(crate) fn with_body_if(self, is_wanted: bool) -> Self {
        if is_wanted || self.body_bytes == 0 { self } else { Self { message: self.message.without_body(), ..self } }
    }

    pub fn due_mark(&self) -> Mark {
        Mark { value: self.due_at, number: self.seq.number() }
    }
}
