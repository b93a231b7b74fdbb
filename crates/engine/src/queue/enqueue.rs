//! How a message enters queues.

use super::settings::Overflow;
use super::{Entry, Queue};
use crate::channel::parse_expiration;
use crate::memory::Resident;
use crate::{Engine, QueueKey};
use leveret_wire::Properties;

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

impl Offer {
    /// For a message that the broker has checked before.
    pub fn of(message: Resident) -> Self {
        let parts = message.parts();
        let properties = Properties::parse(parts.properties).expect("checked when it was published");
        let ttl_us = properties.expiration.and_then(|expiration| parse_expiration(expiration).ok());
        Self { body_bytes: parts.body.len() as u32, priority: properties.priority.unwrap_or(0), ttl_us, message }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    /// It may be delivered before it is safe.
    Publish,
    /// Part of a move, which nobody may see until it is safe.
    Atomic,
    /// The same for a transaction, for all of which room has been found.
    Transaction,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Outcome {
    /// By at least one queue, schedule or requester.
    pub taken: bool,
    /// Its confirm must wait for the journal.
    pub is_recorded: bool,
    /// By at least one queue, and whether one of those dead-letters it.
    pub refused: bool,
    pub passed_on: bool,
    pub is_duplicate: bool,
    /// It had nowhere to go.
    pub is_unroutable: bool,
    /// It was a cancel, and found nothing to cancel.
    pub is_idle_cancel: bool,
}

impl Queue {
    /// Makes a message ready. It stays in memory if there is room.
    #[inline]
    pub(super) fn admit(&mut self, entry: Entry, cache_bytes: u64, cache_has_room: bool) {
        self.books.entered += 1;
        self.expiry.add(entry.expires_at, entry.seq);
        let goes_straight_out = self.ready.count == 0 && self.consumers.any_available();
        let share = cache_bytes / if self.consumers.is_empty() { UNCONSUMED_SHARE } else { 2 };
        self.ready.push(entry, |lane| goes_straight_out || (cache_has_room && lane.resident_bytes < share));
    }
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
            if queue.refuses(0, 0, offer.body_bytes) && cause != Cause::Transaction {
                if !std::mem::replace(&mut outcome.refused, true) {
                    self.agenda.refusers.clear();
                }
                if queue.settings.overflow == Overflow::RejectPublishAndDeadLetter {
                    outcome.passed_on = true;
                    self.agenda.overflowed.push_back((key, offer.message.clone()));
                } else {
                    self.agenda.refusers.push(key);
                }
                continue;
            }
            let expires_at = queue.settings.expires_at(offer.ttl_us, self.now.wall_us);
            let seq = queue.ready.next_seq(queue.settings.lane_for(offer.priority));
            let is_copy = std::mem::replace(&mut recorded[usize::from(queue.id.is_durable())], true);
            self.log.enqueue(queue.id, seq, expires_at, &offer.message, is_copy);
            queue.traffic.publish += 1;
            if cause != Cause::Publish {
                queue.hold_until = self.log.latest_ticket();
            }
            let message = Some(offer.message.clone());
            let entry = Entry { seq, expires_at, body_bytes: offer.body_bytes, requeues: 0, message };
            if queue.ready.count == 0 {
                self.ages.note_change(key, queue, self.now.monotonic_us);
            }
            queue.admit(entry, cache_bytes, cache_has_room);
            self.agenda.add(key, queue);
        }
        outcome.is_recorded = recorded[1];
        outcome.taken = recorded.contains(&true);
        outcome
    }
}
