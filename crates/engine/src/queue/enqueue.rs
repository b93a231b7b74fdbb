//! How a message enters queues.

use super::Entry;
use super::settings::Overflow;
use crate::memory::Resident;
use crate::{Engine, QueueKey};

/// Of the cache, one part in this many is the most that a queue with no consumer keeps.
const UNCONSUMED_SHARE: u64 = 128;

/// A message on its way in, with the properties that queues act on.
#[derive(Clone)]
pub(crate) struct Offer {
    pub message: Resident,
    pub body_bytes: u32,
    pub priority: u8,
    pub ttl_us: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    /// It may be delivered before it is safe.
    Publish,
    /// Part of a move or a transaction, which nobody may see until it is safe.
    Atomic,
}

#[derive(Default)]
pub(crate) struct Outcome {
    pub taken: bool,
    pub taken_durably: bool,
    pub refused: bool,
}

impl Engine {
    /// Offers a message to each of `queues`, which must exist. They are served once the current command is done.
    #[inline]
    pub(crate) fn enqueue(&mut self, queues: &[QueueKey], offer: &Offer, cause: Cause) -> Outcome {
        let mut outcome = Outcome::default();
        // Whether the message is in the scratch records already, and in the durable ones.
        let mut recorded = [false; 2];
        let (cache_bytes, cache_has_room) = (self.config.cache_bytes, self.meter.bytes() < self.config.cache_bytes);
        for &key in queues {
            let queue = &mut self.queues[key];
            if queue.refuses(0, 0, offer.body_bytes) {
                outcome.refused = true;
                if queue.settings.overflow == Overflow::RejectPublishAndDeadLetter {
                    self.agenda.overflowed.push_back((key, offer.message.clone()));
                }
                continue;
            }
            let ttl_us = offer.ttl_us.into_iter().chain(queue.settings.message_ttl_us).min();
            let expires_at = ttl_us.map_or(0, |ttl_us| (self.now.wall_us + ttl_us).max(1));
            let seq = queue.ready.next_seq(queue.settings.lane_for(offer.priority));
            let is_copy = std::mem::replace(&mut recorded[usize::from(queue.id.is_durable())], true);
            self.log.enqueue(queue.id, seq, expires_at, &offer.message, is_copy);
            queue.books.entered += 1;
            queue.traffic.publish += 1;
            if cause == Cause::Atomic {
                queue.hold_until = self.log.latest_ticket();
            }

            let goes_straight_out = queue.ready.count == 0 && queue.consumers.any_available();
            let share = cache_bytes / if queue.consumers.is_empty() { UNCONSUMED_SHARE } else { 2 };
            let message = Some(offer.message.clone());
            let entry = Entry { seq, expires_at, body_bytes: offer.body_bytes, requeues: 0, message };
            queue.ready.push(entry, |lane| goes_straight_out || (cache_has_room && lane.resident_bytes < share));
            self.agenda.add(key, queue);
        }
        outcome.taken_durably = recorded[1];
        outcome.taken = recorded.contains(&true);
        outcome
    }
}
