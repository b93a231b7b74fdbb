//! Dead-lettering: leaving one queue and entering others in the same batch.

use super::deaths::{DeadLetter, Death};
use super::{Cause, Entry, Fate, Offer, RETRY_INTERVAL_US};
use crate::routing::Passage;
use crate::{Engine, QueueKey};
use leveret_store::{DropReason, Exit, Message};

/// Expiry and trimming stay this few messages ahead of the dead letters that wait for the disk.
const DYING_MAX: usize = 1024;
/// One dead letter may wait for a route, or for an alarm to end, for each this many bytes of the cache.
const STALLED_SHARE: u64 = 128;

impl Engine {
    /// Whether the head must stay, although it has expired or is over the limit.
    pub(super) fn must_wait_for_dying(&self, key: QueueKey) -> bool {
        let queue = &self.queues[key];
        queue.dying.len() >= DYING_MAX && (queue.retry_at <= self.now.monotonic_us || self.is_stalled(key))
    }

    /// Dead letters that wait for a route could wait for ever, so they hold up the head only to bound memory.
    pub(super) fn is_stalled(&self, key: QueueKey) -> bool {
        let queue = &self.queues[key];
        let stalled_max = DYING_MAX.max((self.config.cache_bytes / STALLED_SHARE) as usize);
        queue.dying.len() >= stalled_max && queue.retry_at > self.now.monotonic_us
    }

    /// Sends a message that the queue gives up on to its dead-letter exchange, or else drops it.
    pub(super) fn discard(&mut self, key: QueueKey, entry: Entry, reason: DropReason) {
        if self.queues[key].settings.keeps_dead_letters() {
            self.send_off(key, entry, Fate::Discard(reason));
        } else {
            self.leave(key, (&entry).into(), Exit::Dropped(reason));
        }
    }

    pub(super) fn send_off(&mut self, key: QueueKey, mut entry: Entry, fate: Fate) {
        // Dead letters keep their order. A retry has a time of its own, and need not wait for their route.
        let is_retry = matches!(fate, Fate::Wait { .. });
        let is_next = is_retry || self.queues[key].dying.is_empty();
        let may_go = (is_next && self.alarm.is_none()) || self.agenda.in_transaction;
        if may_go && entry.message.is_some() && self.meet_fate(key, &entry, fate) {
            return;
        }
        entry.message = None;
        let queue = &mut self.queues[key];
        if is_retry && queue.retry_at > self.now.monotonic_us && self.alarm.is_none() {
            queue.dying.push_front((entry, fate));
        } else {
            queue.dying.push_back((entry, fate));
        }
        self.agenda.add(key, queue);
    }

    /// Tries the oldest waiting dead letter, and returns whether it went.
    pub(super) fn step_dying(&mut self, key: QueueKey) -> bool {
        let queue = &mut self.queues[key];
        if self.alarm.is_some() {
            // A move needs room for a second copy, so it waits with the publishers.
            queue.retry_at = self.now.monotonic_us + RETRY_INTERVAL_US;
        } else if queue.retry_at <= self.now.monotonic_us {
            if queue.dying[0].0.message.is_none() {
                self.fetch_bodies(key);
                return false;
            }
            let (entry, fate) = queue.dying.pop_front().expect("one is waiting");
            if self.meet_fate(key, &entry, fate) {
                return true;
            }
            self.queues[key].dying.push_front((entry, fate));
        }
        self.set_queue_timer(key, self.queues[key].retry_at);
        false
    }

    /// Returns false if the message must stay.
    fn meet_fate(&mut self, key: QueueKey, entry: &Entry, fate: Fate) -> bool {
        match fate {
            Fate::Wait { until } => self.begin_wait(key, entry, until),
            Fate::Discard(reason) => {
                let message = entry.message.as_ref().expect("the caller has the body");
                let Some(exit) = self.forward(key, message, reason) else { return false };
                self.leave(key, entry.into(), exit);
            }
        }
        true
    }

    /// For a message that `reject-publish-dlx` turned away, so that it never entered the queue.
    pub(super) fn dead_letter_overflow(&mut self, key: QueueKey, message: &Message) {
        if !self.queues.contains_key(key) || self.forward(key, message, DropReason::MaxLength) != Some(Exit::Moved) {
            self.drop_unqueued(DropReason::MaxLength);
        }
    }

    /// Offers a message to the dead-letter exchange, and returns how it then leaves its queue. `None` if it must stay
    /// for now, because the queue promises at-least-once and no route took it.
    pub(super) fn forward(&mut self, key: QueueKey, message: &Message, reason: DropReason) -> Option<Exit> {
        let exit = self.try_forward(key, message, reason);
        if exit.is_none() {
            self.queues[key].retry_at = self.now.monotonic_us + RETRY_INTERVAL_US;
        }
        exit
    }

    fn try_forward(&mut self, key: QueueKey, message: &Message, reason: DropReason) -> Option<Exit> {
        let queue = &self.queues[key];
        let Some(route) = &queue.settings.dead_letter else { return Some(Exit::Dropped(reason)) };
        let (at_least_once, nowhere) = (route.at_least_once, (!route.at_least_once).then_some(Exit::Dropped(reason)));
        let Some(&exchange) = self.vhosts[queue.vhost].exchanges.get(&route.exchange) else { return nowhere };

        let death = Death { queue: &queue.definition.name, reason, at_us: self.now.wall_us };
        let letter = DeadLetter::new(message, death, route);
        let mut targets = self.route_message(exchange, &letter.message, Passage::Move);
        targets.repliers.clear();
        let was_routed = !targets.is_empty();
        targets.queues.retain(|&target| !letter.would_loop(&self.queues[target].definition.name));
        let offer = Offer::of(self.meter.admit(letter.message));
        let is_full = |&target: &QueueKey| self.queues[target].refuses(0, 0, offer.body_bytes);
        if at_least_once && (!was_routed || targets.queues.iter().any(is_full)) {
            return None;
        }
        let outcome = self.distribute(&offer, &targets, Cause::Atomic);
        self.router.recycle(targets);
        Some(outcome.exit(reason))
    }
}
