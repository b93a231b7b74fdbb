//! Moving a queue along: expiring, delivering and trimming its head, a bounded amount at a time.

use super::{Head, Queue, RETRIED_LANE};
use crate::channel::Recipient;
use crate::definition::Contents;
use crate::error::{Result, refuse};
use crate::memory::Resident;
use crate::{ChannelKey, Engine, QueueKey};
use leveret_store::DropReason;
use std::collections::VecDeque;

/// How many messages leave a queue in one visit. The rest wait for a later turn, so that other clients get theirs.
const STEPS_MAX: usize = 512;

/// The queues that have work to do.
#[derive(Default)]
pub(crate) struct Agenda {
    /// Served as soon as the current command is done, so that the next one sees the result.
    urgent: VecDeque<QueueKey>,
    /// Served a few in each turn.
    deferred: VecDeque<QueueKey>,
    /// Messages that a full queue turned away, and is to dead-letter.
    pub(super) overflowed: VecDeque<(QueueKey, Resident)>,
    /// The queues that turned away the latest message that any did, and do not dead-letter it.
    pub refusers: Vec<QueueKey>,
    /// The consumers of deleted queues, who hear of that after the reply to the delete.
    pub(super) cancelled: Vec<(ChannelKey, Box<str>)>,
    /// While a transaction commits, its dead letters go into its batch, even ahead of others that wait.
    pub in_transaction: bool,
}

impl Agenda {
    #[inline]
    pub fn add(&mut self, key: QueueKey, queue: &mut Queue) {
        if !std::mem::replace(&mut queue.flags.on_agenda, true) {
            self.urgent.push_back(key);
        }
    }

    pub fn defer(&mut self, key: QueueKey, queue: &mut Queue) {
        if !std::mem::replace(&mut queue.flags.deferred, true) {
            self.deferred.push_back(key);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.urgent.is_empty() && self.deferred.is_empty() && self.cancelled.is_empty()
    }
}

impl Engine {
    #[inline]
    pub(crate) fn serve_urgent_queues(&mut self) {
        loop {
            if let Some((key, message)) = self.agenda.overflowed.pop_front() {
                self.dead_letter_overflow(key, &message);
            } else if let Some(key) = self.agenda.urgent.pop_front() {
                self.serve(key);
            } else if self.agenda.cancelled.is_empty() {
                return;
            } else {
                let cancelled = std::mem::take(&mut self.agenda.cancelled);
                cancelled.iter().for_each(|(channel, tag)| self.announce_cancel(*channel, tag));
            }
        }
    }

    pub(crate) fn serve_deferred_queues(&mut self, visits_max: usize) {
        for _ in 0..visits_max.min(self.agenda.deferred.len()) {
            let key = self.agenda.deferred.pop_front().expect("counted above");
            if let Some(queue) = self.queues.get_mut(key) {
                queue.flags.deferred = false;
                self.agenda.add(key, queue);
            }
        }
        self.serve_urgent_queues();
    }

    fn serve(&mut self, key: QueueKey) {
        let Some(queue) = self.queues.get_mut(key) else { return };
        queue.flags.on_agenda = false;
        if self.stopping {
            return;
        }
        for _ in 0..STEPS_MAX {
            if !self.step(key) {
                let queue = &self.queues[key];
                if queue.expiry.is_set() || queue.waiting.count > 0 {
                    self.watch(key);
                }
                return;
            }
        }
        self.agenda.defer(key, &mut self.queues[key]);
    }

    /// Lets one message go, if one can.
    #[inline]
    fn step(&mut self, key: QueueKey) -> bool {
        if !self.queues[key].dying.is_empty() {
            if self.step_dying(key) {
                return true;
            }
            // Each further delivery could add another.
            if self.is_stalled(key) {
                return false;
            }
        }
        let queue = &mut self.queues[key];
        queue.flags.trimming &= queue.must_drop_head();
        let Some(head) = queue.ready.head() else { return false };
        let expires_at = queue.ready.peek(head).map_or(0, |entry| entry.expires_at);
        // A message with a TTL of zero has this one instant in which a waiting consumer may take it.
        let grace = u64::from(matches!(head, Head::Lane(index) if queue.ready.lanes()[index].priority != RETRIED_LANE));
        let is_past = |at: u64| expires_at != 0 && expires_at <= at;

        if expires_at != 0 && is_past(self.now.wall_us - grace) {
            return self.drop_head(key, head, DropReason::Expired);
        }
        if !queue.flags.trimming
            && let Some(consumer) = self.next_consumer(key, is_past(self.now.wall_us))
        {
            if !self.ensure_head_resident(key, head) {
                return false;
            }
            self.deliver(key, head, Recipient::Consumer(consumer));
            self.queues[key].consumers.rotate();
            return true;
        }
        if is_past(self.now.wall_us) {
            return self.drop_head(key, head, DropReason::Expired);
        }
        let queue = &mut self.queues[key];
        queue.flags.trimming = queue.must_drop_head();
        queue.flags.trimming && self.drop_head(key, head, DropReason::MaxLength)
    }

    /// Returns false if the head must first be read.
    fn drop_head(&mut self, key: QueueKey, head: Head, reason: DropReason) -> bool {
        self.read_ahead(key, head);
        if self.queues[key].ready.peek(head).is_none() || self.must_wait_for_dying(key) {
            return false;
        }
        let queue = &mut self.queues[key];
        queue.flags.flowing = true;
        let entry = queue.ready.pop(head);
        self.discard(key, entry, reason);
        true
    }

    /// For `basic.get`: the head, `Some(None)` if the queue is empty, or `None` if the caller must try again later.
    pub(crate) fn head_for_get(&mut self, key: QueueKey) -> Result<Option<Option<Head>>> {
        self.serve(key);
        let queue = &self.queues[key];
        let Some(head) = queue.ready.head() else { return Ok(Some(None)) };
        let is_settled =
            !queue.flags.trimming && !queue.ready.peek(head).is_some_and(|entry| entry.has_expired(self.now.wall_us));
        if is_settled && self.ensure_head_resident(key, head) {
            return Ok(Some(Some(head)));
        }
        // The caller may be the very client that would mend the route.
        if !is_settled && self.is_stalled(key) {
            return Ok(Some(None));
        }
        let queue = &self.queues[key];
        if let Some(damage) = &queue.flags.damage {
            refuse!(InternalError, "queue '{}' cannot be read: {damage}", queue.definition.name);
        }
        self.may_resume |= queue.flags.deferred;
        Ok(None)
    }

    /// Restarts the `x-expires` lease.
    pub(crate) fn touch_queue(&mut self, key: QueueKey) {
        let queue = &mut self.queues[key];
        queue.used_at = self.now.monotonic_us;
        if let Some(lease) = queue.settings.expires_us {
            self.set_queue_timer(key, self.now.monotonic_us + lease);
        }
    }

    /// A timer only ever moves earlier. One that fires too soon finds nothing to do, and is set again.
    #[inline]
    pub(super) fn set_queue_timer(&mut self, key: QueueKey, at: u64) {
        let queue = &mut self.queues[key];
        if at < queue.timer_at {
            self.queue_timers.remove(&(std::mem::replace(&mut queue.timer_at, at), key));
            self.queue_timers.insert((at, key));
        }
    }

    pub(crate) fn handle_queue_timer(&mut self, key: QueueKey) {
        let queue = &mut self.queues[key];
        queue.timer_at = u64::MAX;
        self.agenda.add(key, queue);
        if queue.is_abandoned() {
            return self.drain_abandoned(key);
        }
        match queue.settings.expires_us.filter(|_| queue.consumers.is_empty()).map(|lease| queue.used_at + lease) {
            Some(at) if at <= self.now.monotonic_us => self.abandon_queue(key, Contents::Expired),
            Some(at) => self.set_queue_timer(key, at),
            None => {}
        }
    }
}
