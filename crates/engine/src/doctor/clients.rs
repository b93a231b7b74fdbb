//! What clients do that loses messages, or keeps them going round.

use super::{Chart, Check};
use crate::channel::Routed;
use crate::queue::Queue;
use crate::topology::Exchange;
use crate::{ChannelKey, Engine};
use leveret_store::Seq;

/// A message is in a loop once it has been requeued this often, and until it has been left alone this long.
const LOOP_REQUEUES_MIN: u32 = 10;
const LOOP_PAUSE_US_MAX: u64 = 60_000_000;

/// Finds a message that keeps coming back, in a queue that counts no requeues. As in Brent's search for a cycle, it
/// watches one message, and gives each next one twice as long to return.
#[derive(Default)]
pub(crate) struct LoopWatch {
    suspect: Option<Seq>,
    requeues: u32,
    /// On the monotonic clock.
    seen_at: u64,
    /// Requeues of other messages since then, and how many of those it waits for.
    others: u16,
    patience: u16,
}

impl LoopWatch {
    pub fn note_requeue(&mut self, seq: Seq, now_us: u64) {
        let is_stale = now_us - self.seen_at > LOOP_PAUSE_US_MAX;
        if self.suspect == Some(seq) {
            *self = Self { requeues: self.requeues.saturating_add(1), seen_at: now_us, others: 0, ..*self };
        } else if is_stale || self.others >= self.patience {
            let patience = if is_stale { 1 } else { self.patience.saturating_mul(2).max(1) };
            *self = Self { suspect: Some(seq), requeues: 1, seen_at: now_us, others: 0, patience };
        } else {
            self.others += 1;
        }
    }
}

impl Engine {
    /// A reply needs no confirm: whoever asked for it notices that it is missing.
    pub(crate) fn note_unconfirmed(&mut self, channel: ChannelKey, Routed { exchange, targets, .. }: &Routed) {
        let exchange = &mut self.exchanges[*exchange];
        let is_reply = || {
            exchange.definition.name.is_empty()
                && !targets.is_empty()
                && targets.queues.iter().all(|&queue| self.queues[queue].is_temporary())
        };
        if exchange.unconfirmed_publisher != Some(channel) && !is_reply() {
            exchange.unconfirmed_publisher = Some(channel);
        }
    }

    pub(super) fn check_publisher(&self, exchange: &Exchange, chart: &mut Chart) {
        let channel = exchange.unconfirmed_publisher.and_then(|key| self.channels.get(key));
        if channel.is_some_and(|channel| !channel.gives_receipts()) {
            chart.note(
                Check::PublisherWithoutConfirms,
                "a client publishes here without confirms, so it cannot know which messages a failure has lost",
                "turn on publisher confirms, and wait for them",
            );
        }
    }

    pub(super) fn check_consumers(&self, queue: &Queue, chart: &mut Chart) {
        let consumers = queue.consumers.all().map(|key| &self.consumers[key]);
        if let Some(consumer) = consumers.inspect(|_| chart.work += 1).find(|consumer| consumer.no_ack) {
            let tag = &consumer.tag;
            let problem = format!("consumer '{tag}' uses auto-ack, so what it has been sent is lost if it fails");
            chart.note(Check::AutoAckConsumer, problem, "acknowledge each message once it has been handled");
        }
    }

    pub(super) fn check_redelivery(&self, queue: &Queue, chart: &mut Chart) {
        let LoopWatch { requeues, seen_at, .. } = queue.loop_watch;
        let is_going_on = self.now.monotonic_us - seen_at <= LOOP_PAUSE_US_MAX && queue.books.held() > 0;
        if requeues >= LOOP_REQUEUES_MIN && is_going_on && queue.settings.delivery_limit.is_none() {
            chart.note(
                Check::RedeliveryLoop,
                format!("one message has been requeued at least {requeues} times, with no wait and no limit"),
                "set a delivery limit with a dead-letter exchange, and x-delayed-retry-type to wait between tries",
            );
        }
    }
}
