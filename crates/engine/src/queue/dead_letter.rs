//! Dead-lettering: leaving one queue and entering others in the same batch.

use super::deaths::{DeadLetter, Death};
use super::{Cause, Entry, Fate, Offer, RETRY_INTERVAL_US};
use crate::lost::Explanation;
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

    /// Whether a message that the queue gives up on goes somewhere, so that its body is needed.
    pub(crate) fn needs_dead_bodies(&self, key: QueueKey) -> bool {
        let queue = &self.queues[key];
        queue.settings.dead_letter.is_some() || self.keeps_lost(queue.keeps_lost())
    }

    /// A move needs room for a second copy, so it waits with the publishers. Lost and found makes its own room.
    fn is_held_by_alarm(&self, key: QueueKey, fate: Fate) -> bool {
        self.alarm.is_some() && (matches!(fate, Fate::Wait { .. }) || self.queues[key].settings.dead_letter.is_some())
    }

    /// Sends a message that the queue gives up on to its dead-letter exchange, or else to lost and found.
    pub(super) fn discard(&mut self, key: QueueKey, entry: Entry, reason: DropReason) {
        if self.needs_dead_bodies(key) {
            return self.send_off(key, entry, Fate::Discard(reason));
        }
        let exit = self.drop_dead(key, None, reason, Explanation::NO_DEAD_LETTER_EXCHANGE);
        self.forget_key_of(key, entry.seq);
        self.leave(key, (&entry).into(), exit);
    }

    pub(super) fn send_off(&mut self, key: QueueKey, mut entry: Entry, fate: Fate) {
        // Dead letters keep their order. A retry has a time of its own, and need not wait for their route.
        let is_retry = matches!(fate, Fate::Wait { .. });
        let is_next = is_retry || self.queues[key].dying.is_empty();
        let may_go = (is_next && !self.is_held_by_alarm(key, fate)) || self.agenda.in_transaction;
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
        let is_held = self.is_held_by_alarm(key, self.queues[key].dying[0].1);
        let queue = &mut self.queues[key];
        if is_held {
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
                self.forget_key_of(key, entry.seq);
                self.leave(key, entry.into(), exit);
            }
        }
        true
    }

    /// For a message that `reject-publish-dlx` turned away, so that it never entered the queue.
    pub(super) fn dead_letter_overflow(&mut self, key: QueueKey, message: &Message) {
        if !self.queues.contains_key(key) {
            self.drop_unqueued(DropReason::MaxLength);
        } else if self.forward(key, message, DropReason::MaxLength) != Some(Exit::Moved) {
            self.tally(key, DropReason::MaxLength, 1);
        }
    }

    /// Offers a message to the dead-letter exchange, and returns how it then leaves its queue. `None` if it must stay
    /// for now, because the queue promises at-least-once and no route took it.
    pub(super) fn forward(&mut self, key: QueueKey, message: &Message, reason: DropReason) -> Option<Exit> {
        match self.try_forward(key, message, reason) {
            Ok(()) => Some(Exit::Moved),
            Err(Some(explanation)) => Some(self.drop_dead(key, Some(message), reason, explanation)),
            Err(None) => {
                self.queues[key].retry_at = self.now.monotonic_us + RETRY_INTERVAL_US;
                None
            }
        }
    }

    /// The error says why the message is lost, or is `None` if it must stay.
    fn try_forward(&mut self, key: QueueKey, message: &Message, reason: DropReason) -> Result<(), Option<Explanation>> {
        let queue = &self.queues[key];
        let route = queue.settings.dead_letter.as_ref().ok_or(Some(Explanation::NO_DEAD_LETTER_EXCHANGE))?;
        let at_least_once = route.at_least_once;
        let Some(&exchange) = self.vhosts[queue.vhost].exchanges.get(&route.exchange) else {
            return Err((!at_least_once).then(|| Explanation::missing_dead_letter_exchange(&route.exchange)));
        };
        let is_wanted = queue.settings.keeps_lost;
        let death =
            Death { queue: &queue.definition.name, kind: queue.definition.kind, reason, at_us: self.now.wall_us };
        let letter = DeadLetter::new(message, death, route);
        let mut targets = self.route_message(exchange, &letter.message, Passage::Move);
        targets.repliers.retain(|&channel| self.takes_reply(channel));
        let Some(first) = targets.queues.first().copied().or((!targets.is_empty()).then_some(key)) else {
            let explain = || self.explain_dead_end("the dead-letter exchange", exchange, &targets, &letter.message);
            return Err((!at_least_once).then(explain));
        };
        let would_loop = |target: &mut QueueKey| letter.would_loop(&self.queues[*target].definition.name);
        let cut = Vec::from_iter(targets.queues.extract_if(.., would_loop));
        let offer = Offer::of(self.meter.admit(letter.message));
        let full = targets.queues.iter().copied().find(|&target| self.queues[target].refuses(0, 0, offer.body_bytes));
        if at_least_once && full.is_some() {
            return Err(None);
        }
        let outcome = self.distribute(&offer, &targets, Cause::Atomic);
        self.router.recycle(targets);
        if outcome.taken || outcome.passed_on {
            // Each copy that did not arrive is kept under the queue that it was for, so a replay reaches no other.
            if outcome.refused {
                self.lose_refused(&offer.message, is_wanted);
            }
            for target in cut {
                let why = Explanation::dead_letter_loop(&self.queues[target].definition.name);
                self.lose_copy(target, reason, is_wanted, &offer.message, &why);
            }
            return Ok(());
        }
        let name = |queue: QueueKey| &self.queues[queue].definition.name;
        Err(Some(match full {
            Some(full) => Explanation::full_dead_letter_queue(name(full)),
            None => Explanation::dead_letter_loop(name(first)),
        }))
    }

    /// Tells lost and found of a message that no dead-letter route took.
    fn drop_dead(&mut self, key: QueueKey, message: Option<&Message>, reason: DropReason, why: Explanation) -> Exit {
        let queue = &self.queues[key];
        let (reason, why) = match queue.contents.and_then(|contents| contents.abandoned_for()) {
            Some(DropReason::QueueExpired) => (DropReason::QueueExpired, Explanation::QUEUE_EXPIRED),
            Some(reason) => (reason, Explanation::AUTO_DELETED),
            None => (reason, why),
        };
        match message {
            _ if !queue.is_live() => {}
            Some(message) => self.lose(self.loss_in(key, reason), queue.keeps_lost(), message, &why),
            None => self.count_losses(self.loss_in(key, reason), 1, &why),
        }
        Exit::Dropped(reason)
    }
}
