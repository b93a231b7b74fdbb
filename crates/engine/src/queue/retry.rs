//! Retry with back-off: a requeued message waits aside, and then goes before all others.

use super::{Annotations, Entry, RETRIED_LANE};
use crate::topology::TTL_MS_MAX;
use crate::{Engine, QueueKey};
use leveret_store::{Exit, Message, MessageParts, Stored};
use leveret_wire::{Table, Value};

pub(crate) const RETRY_TYPES: &[&str] = &["disabled", "all", "failed", "returned"];
const FIRST_WAIT_MS: i64 = 1000;
/// Where a multiplier stops, unless the queue says otherwise.
const MULTIPLIED_WAIT_MS_MAX: i64 = 3_600_000;

/// How a consumer gave a message back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Requeue {
    /// By `basic.reject`, or by going away.
    Failed,
    /// By `basic.nack` or `basic.recover`, or by running out of time.
    Returned,
}

#[derive(Debug)]
pub(crate) struct Retry {
    /// `None` if every requeue waits.
    only: Option<Requeue>,
    first_ms: f64,
    longest_ms: f64,
    multiplier: Option<f64>,
}

impl Retry {
    /// The arguments have been checked.
    pub fn new(arguments: Table) -> Option<Self> {
        let only = match arguments.get("x-delayed-retry-type")?.as_str()? {
            "all" => None,
            "failed" => Some(Requeue::Failed),
            "returned" => Some(Requeue::Returned),
            _ => return None,
        };
        let wait_ms = |name| arguments.get(name).and_then(Value::as_integer).map(|ms| ms.min(TTL_MS_MAX));
        let multiplier = arguments.get("x-delayed-retry-multiplier").and_then(Value::as_number);
        let longest_ms = wait_ms("x-delayed-retry-max");
        let first_ms = wait_ms("x-delayed-retry-min").unwrap_or(FIRST_WAIT_MS.min(longest_ms.unwrap_or(i64::MAX)));
        let longest_ms = longest_ms.or(multiplier.map(|_| MULTIPLIED_WAIT_MS_MAX)).unwrap_or(0).max(first_ms);
        Some(Self { only, first_ms: first_ms as f64, longest_ms: longest_ms as f64, multiplier })
    }

    /// How long to wait after requeue number `count`, if at all.
    pub fn wait_us(&self, how: Requeue, count: u32) -> Option<u64> {
        let factor = self.multiplier.map_or(count.into(), |multiplier| multiplier.powf(f64::from(count - 1)));
        let wait_us = ((self.first_ms * factor.min(f64::MAX)).min(self.longest_ms) * 1000.0).round() as u64;
        (self.only.is_none_or(|only| only == how) && wait_us > 0).then_some(wait_us)
    }
}

impl Engine {
    /// The entry must have its body.
    pub(super) fn begin_wait(&mut self, key: QueueKey, entry: &Entry, until: u64) {
        let parts = entry.message.as_ref().expect("the caller has the body").parts();
        let (requeues, expires_at) = (entry.requeues, entry.expires_at);
        let annotations = Annotations { requeues, expires_at, ..Annotations::parse(parts.annotations) }.encode();
        let message = Message::new(MessageParts { annotations: annotations.view().as_bytes(), ..parts });
        // One that expires sooner stops waiting then, and is found expired.
        self.put_waiting(key, if entry.has_expired(until) { expires_at } else { until }, &message);
        self.leave(key, entry.into(), Exit::ChangedLane);
    }

    pub(super) fn end_wait(&mut self, key: QueueKey, Stored { seq, body_bytes, message, .. }: Stored) {
        let Annotations { requeues, expires_at, .. } = Annotations::parse(message.parts().annotations);
        let queue = &mut self.queues[key];
        let new_seq = queue.ready.next_seq(RETRIED_LANE);
        self.log.enqueue(queue.id, new_seq, expires_at, &message, false);
        let message = Some(self.meter.admit(message));
        let entry = Entry { seq: new_seq, expires_at, body_bytes, requeues, message };
        queue.admit(entry, self.config.cache_bytes, self.meter.bytes() < self.config.cache_bytes);
        self.take(key, seq, body_bytes, Exit::ChangedLane);
    }
}
