//! Dead-lettering: leaving one queue and entering others in the same batch.

use super::Entry;
use super::deaths::{Annotations, DeadLetter, Death};
use super::enqueue::{Cause, Offer};
use super::settings::Overflow;
use crate::routing::Envelope;
use crate::{Engine, QueueKey};
use leveret_store::{DropReason, Exit, Message};
use leveret_wire::{Properties, Value};

/// How long an at-least-once dead letter that no queue took waits for its next try.
const RETRY_INTERVAL_US: u64 = 1_000_000;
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
    pub(super) fn discard(&mut self, key: QueueKey, mut entry: Entry, reason: DropReason) {
        let queue = &self.queues[key];
        if queue.settings.dead_letter.is_none() {
            return self.leave(key, (&entry).into(), Exit::Dropped(reason));
        }
        let may_go = (queue.dying.is_empty() && self.alarm.is_none()) || self.agenda.in_transaction;
        if may_go && entry.message.is_some() && self.move_dead_letter(key, &entry, reason) {
            return;
        }
        entry.message = None;
        let queue = &mut self.queues[key];
        queue.dying.push_back((entry, reason));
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
            let (entry, reason) = queue.dying.pop_front().expect("one is waiting");
            if self.move_dead_letter(key, &entry, reason) {
                return true;
            }
            self.queues[key].dying.push_front((entry, reason));
        }
        self.set_queue_timer(key, self.queues[key].retry_at);
        false
    }

    /// Returns false if the message must stay, because its queue promises at-least-once and no route took it.
    fn move_dead_letter(&mut self, key: QueueKey, entry: &Entry, reason: DropReason) -> bool {
        let message = entry.message.as_ref().expect("the caller has the body");
        let Some(exit) = self.forward(key, message, reason) else {
            self.queues[key].retry_at = self.now.monotonic_us + RETRY_INTERVAL_US;
            return false;
        };
        self.leave(key, entry.into(), exit);
        true
    }

    /// For a message that `reject-publish-dlx` turned away, so that it never entered the queue.
    pub(super) fn dead_letter_overflow(&mut self, key: QueueKey, message: &Message) {
        if !self.queues.contains_key(key) || self.forward(key, message, DropReason::MaxLength) != Some(Exit::Moved) {
            self.drop_unqueued(DropReason::MaxLength);
        }
    }

    fn forward(&mut self, key: QueueKey, message: &Message, reason: DropReason) -> Option<Exit> {
        let queue = &self.queues[key];
        let Some(route) = &queue.settings.dead_letter else { return Some(Exit::Dropped(reason)) };
        let (at_least_once, nowhere) = (route.at_least_once, (!route.at_least_once).then_some(Exit::Dropped(reason)));
        let Some(&exchange) = self.vhosts[queue.vhost].exchanges.get(&route.exchange) else { return nowhere };

        let death = Death { queue: &queue.definition.name, reason, at_us: self.now.wall_us };
        let letter = DeadLetter::new(message, death, route);
        let parts = letter.message.parts();
        let properties = Properties::parse(parts.properties).expect("just encoded");
        let annotations = Annotations::parse(parts.annotations);
        let cc = properties.headers.and_then(|headers| headers.get("CC")).and_then(Value::as_array);
        let cc = cc.filter(|_| !annotations.rerouted).unwrap_or_default();
        let envelope = Envelope { routing_key: parts.routing_key, cc, bcc: annotations.bcc, properties: &properties };

        let mut targets = self.route(exchange, &envelope);
        let was_routed = !targets.queues.is_empty();
        targets.queues.retain(|&target| !letter.would_loop(&self.queues[target].definition.name));
        let body_bytes = parts.body.len() as u32;
        let is_full = |&target: &QueueKey| self.queues[target].refuses(0, 0, body_bytes);
        if at_least_once && (!was_routed || targets.queues.iter().any(is_full)) {
            return None;
        }
        let passes_it_on =
            |target: &QueueKey| self.queues[*target].settings.overflow == Overflow::RejectPublishAndDeadLetter;
        let is_passed_on = targets.queues.iter().any(passes_it_on);
        let priority = properties.priority.unwrap_or(0);
        let offer = Offer { message: self.meter.admit(letter.message.clone()), body_bytes, priority, ttl_us: None };
        let is_taken = self.enqueue(&targets.queues, &offer, Cause::Atomic).taken;
        self.router.recycle(targets);
        Some(if is_taken || is_passed_on { Exit::Moved } else { Exit::Dropped(reason) })
    }
}
