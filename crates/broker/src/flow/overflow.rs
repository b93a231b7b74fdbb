//! Messages that full queues have turned away and are to dead-letter. They wait in a line because a dead letter may be
//! turned away in its turn, to any depth.

use crate::config::BrokerConfig;
use crate::keys::QueueKey;
use leveret_codec::Message;
use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::ptr;
use std::rc::Rc;

/// The queues that have turned away one message, or a dead letter that came of it. Each does so once. Otherwise full
/// queues that share a dead-letter exchange would pass the message through every order of themselves.
#[derive(Clone, Default)]
pub(crate) struct Cascade(Rc<RefCell<BTreeSet<QueueKey>>>);

pub(crate) struct TurnedAway {
    pub queue: QueueKey,
    pub message: Message,
    cascade: Cascade,
}

pub(crate) struct Overflow {
    line: VecDeque<TurnedAway>,
    /// Of the message that is being dead-lettered now.
    current: Option<Cascade>,
    /// The line empties within one batch, to which it may add only this much.
    share_bytes: u64,
    /// The size of the pipeline at which it has done so.
    end_bytes: Option<u64>,
}

impl Overflow {
    pub fn new(config: &BrokerConfig) -> Self {
        let share_bytes = config.transaction_bytes_max.min(config.memory.intake);
        Self { line: VecDeque::new(), current: None, share_bytes, end_bytes: None }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.line.is_empty()
    }

    /// The cascade of a message that a queue is about to turn away.
    pub fn cascade(&self) -> Cascade {
        self.current.clone().unwrap_or_default()
    }

    /// Returns false, and adds nothing, if the queue has had its turn in this cascade.
    pub fn add(&mut self, cascade: &Cascade, queue: QueueKey, message: &Message) -> bool {
        let is_first = cascade.0.borrow_mut().insert(queue);
        if is_first {
            self.line.push_back(TurnedAway { queue, message: message.clone(), cascade: cascade.clone() });
        }
        is_first
    }

    /// What is turned away before [`Self::end`] belongs to this message's cascade.
    #[inline]
    pub fn begin_next(&mut self) -> Option<TurnedAway> {
        self.line.pop_front().inspect(|next| self.current = Some(next.cascade.clone()))
    }

    pub fn has_had_its_share(&mut self, pipeline_bytes: u64) -> bool {
        pipeline_bytes > *self.end_bytes.get_or_insert(pipeline_bytes.saturating_add(self.share_bytes))
    }

    /// Takes the next queues from the line, for as long as they exist and have turned away this very message.
    pub fn take_copies(&mut self, message: &Message, exists: impl Fn(QueueKey) -> bool) -> Vec<QueueKey> {
        let is_copy = |it: &&TurnedAway| ptr::eq(it.message.as_ref(), message.as_ref()) && exists(it.queue);
        let count = self.line.iter().take_while(is_copy).count();
        self.line.drain(..count).map(|it| it.queue).collect()
    }

    pub fn end(&mut self) {
        self.current = None;
        self.end_bytes.take_if(|_| self.line.is_empty());
    }
}
