//! Which dead letters and delays go on while the disk is tight, or the memory for the store's index.
//!
//! A move can take more room than it frees, and its message may need further moves before a consumer can take it. If
//! all went on at once, the first moves would use up the room that the later ones need. So a small ration of messages
//! goes all the way before the next one starts, and the room that this takes depends only on the length of the way.
//!
//! Each length of [`Stay`] has a ration of its own, so that a long one holds up no short one. A ration's last stage may
//! always move on, or else waits for a slower ration. So all get on, but for those that lead where nobody reads.

use crate::catalog::routing::router::Targets;
use crate::catalog::state::Catalog;
use crate::flow::internal::schedule_for;
use crate::keys::{Map, QueueKey};
use crate::message::new::NewMessage;
use crate::queues::body::Body;
use crate::queues::stay::Stay;
use crate::queues::table::QueuesMut;
use crate::queues::turnover::{Marker, Timers};
use crate::queues::work::state::Work;
use crate::settings::queue::OverflowPolicy;
use leveret_codec::{BOOKKEEPING_BYTES, Message};
use std::mem;

/// A ration ends with the message that brings it to this size.
const RATION_BYTES: u64 = 256 << 10;
const REVIEW_INTERVAL_US: u64 = 50_000;
/// After this long a queue that waits tries again, since its route or the consumers at its end may have changed.
const WAIT_US_MAX: u64 = 2_000_000;

/// A move that has been routed, but not made.
pub(crate) struct Rehearsal {
    /// The message as it would arrive, without its body.
    pub head: Message,
    pub body_bytes: u32,
    pub targets: Targets,
}

impl Rehearsal {
    /// Whether the move could leave several copies. A full queue may dead-letter it at once, to any number of others.
    fn may_fan_out(&self, queues: &QueuesMut) -> bool {
        let passes_on = |work: &Work| work.settings().overflow == OverflowPolicy::RejectPublishAndDeadLetter;
        self.targets.queues.len() + self.targets.schedules().len() > 1
            || self.targets.queues.iter().any(|&key| queues.body::<Work>(key).is_some_and(passes_on))
    }
}

/// The queues that a ration has reached with the same number of moves.
#[derive(Default)]
struct Stage {
    /// With the last of its messages in each.
    queues: Map<QueueKey, (Marker, Timers)>,
    bytes: u64,
}

/// Its stages, first to last. No queue is in two.
#[derive(Default)]
struct Ration(Vec<Stage>);

struct Waiter {
    queue: QueueKey,
    stay: Stay,
    message_bytes: u64,
    until: u64,
}

#[derive(Default)]
pub(crate) struct Rations {
    by_stay: [Ration; Stay::ALL.len()],
    /// In order of arrival.
    waiters: Vec<Waiter>,
    /// On the monotonic clock.
    review_at: u64,
}

impl Ration {
    /// The stage that a move out of `source` would add to.
    fn stage_after(&self, source: QueueKey) -> usize {
        self.0.iter().position(|stage| stage.queues.contains_key(&source)).map_or(0, |own| own + 1)
    }

    /// The last stage may always move on, and the one before it until the last has its fill.
    fn lets_go(&self, source: QueueKey) -> bool {
        match &self.0[self.stage_after(source)..] {
            [] => true,
            [last] => last.bytes < RATION_BYTES,
            _ => false,
        }
    }

    fn add(&mut self, queues: &QueuesMut, source: QueueKey, destinations: &[QueueKey], timers: Timers, bytes: u64) {
        if self.stage_after(source) == self.0.len() {
            self.0.push(Stage::default());
        }
        let (last, earlier) = self.0.split_last_mut().expect("there is one now");
        last.bytes += bytes + destinations.len() as u64 * BOOKKEEPING_BYTES;
        for &key in destinations {
            earlier.iter_mut().for_each(|stage| _ = stage.queues.swap_remove(&key));
            last.queues.insert(key, (queues[key].marker(timers, queues.conditions.now.wall_us), timers));
        }
    }

    fn forget(&mut self, is_over: impl Fn(QueueKey, &(Marker, Timers)) -> bool) {
        self.0.retain_mut(|Stage { queues, .. }| {
            while queues.last().is_some_and(|(&key, last)| is_over(key, last)) {
                queues.pop();
            }
            !queues.is_empty()
        });
    }
}

impl Rations {
    /// Whether the store has room for a move from `source`. If it is only behind, the caller reads the message again.
    pub fn has_room(
        &mut self,
        catalog: &Catalog,
        queues: &mut QueuesMut,
        (source, is_tight): (QueueKey, bool),
        rehearse: impl FnOnce(&QueuesMut) -> Option<Rehearsal>,
    ) -> bool {
        let holds_fan_outs = queues.batch.holds_fan_outs();
        match (is_tight || holds_fan_outs).then(|| rehearse(queues)).flatten() {
            Some(rehearsal) if holds_fan_outs && rehearsal.may_fan_out(queues) => {
                queues.batch.steps.take(rehearsal.targets.queues.len() as u64);
                false
            }
            Some(rehearsal) if is_tight => self.admit(catalog, queues, source, rehearsal),
            _ => true,
        }
    }

    /// Whether a message may move from `source` now. If not, that queue's moves wait for a review.
    fn admit(
        &mut self,
        catalog: &Catalog,
        queues: &mut QueuesMut,
        source: QueueKey,
        Rehearsal { head, body_bytes, targets }: Rehearsal,
    ) -> bool {
        let (message_bytes, now_us) = (head.footprint() + u64::from(body_bytes), queues.conditions.now.monotonic_us);
        let delay_us = targets.detours.as_ref().map_or(0, |detours| detours.delay_us);
        let timers = Timers { ttl_us: NewMessage::of(head).ttl_us, delay_us };
        let mut destinations = targets.queues.to_vec();
        destinations.extend(targets.schedules().iter().map(|&exchange| schedule_for(catalog, queues, exchange)));
        self.forget_passed(queues);
        queues.open::<Body>(source).end_hold_up();
        // What reaches no queue goes to lost and found, which makes its own room.
        let Some(stay) = destinations.iter().map(|&key| queues[key].stay(timers, now_us)).max() else { return true };

        // A consumer that keeps up leaves no backlog that could need more room.
        let is_awaited =
            stay == Stay::Brief && destinations.iter().all(|&key| queues[key].backlog_bytes() < RATION_BYTES);
        if (is_awaited && self.is_plain(queues, source)) || self.needs_no_ration(queues, source, stay, message_bytes) {
            return true;
        }
        // A start forgets the rations. What lies unread counts as one, or each start would add another to it.
        if stay == Stay::Endless && self.by_stay[stay as usize].0.is_empty() {
            let unread_bytes = destinations.iter().map(|&key| queues[key].backlog_bytes()).sum();
            if unread_bytes >= RATION_BYTES {
                self.by_stay[stay as usize].add(queues, source, &destinations, timers, unread_bytes);
            }
        }
        let ration = self.ration_for(source, stay);
        match ration {
            Some(ration) => self.by_stay[ration as usize].add(queues, source, &destinations, timers, message_bytes),
            None => {
                self.waiters.push(Waiter { queue: source, stay, message_bytes, until: now_us + WAIT_US_MAX });
                queues.open::<Body>(source).await_ration(stay);
            }
        }
        ration.is_some()
    }

    /// Lets the queues try again that have room or a ration now, and no more of them than are likely to succeed.
    pub fn review(&mut self, queues: &mut QueuesMut) {
        let now_us = queues.conditions.now.monotonic_us;
        if self.deadline().is_none_or(|at| now_us < at) {
            return;
        }
        self.review_at = now_us + REVIEW_INTERVAL_US;
        self.forget_passed(queues);
        let mut given_bytes = Stay::ALL.map(|_| 0);
        for waiter @ Waiter { queue, stay, message_bytes, until } in mem::take(&mut self.waiters) {
            let ration = self.ration_for(queue, stay).filter(|&ration| given_bytes[ration as usize] < RATION_BYTES);
            let has_room =
                !queues.is_tight_for(message_bytes) || self.needs_no_ration(queues, queue, stay, message_bytes);
            if ration.is_none() && now_us < until && !has_room {
                self.waiters.push(waiter);
            } else if let Some(mut queue) = queues.try_open::<Body>(queue) {
                queue.end_wait_for_ration();
                ration.into_iter().for_each(|ration| given_bytes[ration as usize] += message_bytes);
            }
        }
    }

    /// When [`Self::review`] is next due, on the monotonic clock.
    pub fn deadline(&self) -> Option<u64> {
        (!self.waiters.is_empty()).then_some(self.review_at)
    }

    /// Whether a move out of `source` frees its original, and is no step of a ration.
    fn is_plain(&self, queues: &QueuesMut, source: QueueKey) -> bool {
        queues.get(source).is_some_and(|queue| !queue.common.may_share())
            && self.carrying(source, Stay::Brief).next().is_none()
    }

    /// A plain move takes only what its headers grow by, and one that leads no further needs no room for a way.
    fn needs_no_ration(&self, queues: &QueuesMut, source: QueueKey, stay: Stay, message_bytes: u64) -> bool {
        match (self.is_plain(queues, source), stay) {
            _ if queues.batch.is_index_full(queues.conditions.alarm) => false,
            (true, Stay::Endless) => queues.batch.disk().has_room_for_plain_moves(),
            (true, _) => !queues.batch.is_tight_after(0),
            (false, Stay::Endless) => !queues.batch.is_tight_after(message_bytes),
            (false, _) => false,
        }
    }

    /// The ration with which a message may now leave `source` for such a stay. It joins that stay's own only if no
    /// other carries it.
    fn ration_for(&self, source: QueueKey, stay: Stay) -> Option<Stay> {
        let own = self.carrying(source, stay).next().is_none().then_some(stay);
        self.carrying(source, stay).chain(own).find(|&ration| self.by_stay[ration as usize].lets_go(source))
    }

    /// The rations that have reached `source`, and would not be slowed by such a stay. The endless one gets nowhere.
    fn carrying(&self, source: QueueKey, stay: Stay) -> impl Iterator<Item = Stay> {
        let fitting = Stay::ALL.into_iter().filter(move |ration| (stay..Stay::Endless).contains(ration));
        fitting.filter(move |&ration| self.by_stay[ration as usize].stage_after(source) > 0)
    }

    /// A ration also leaves behind the queues that have become too slow for it, as when their consumer has gone.
    fn forget_passed(&mut self, queues: &QueuesMut) {
        let now_us = queues.conditions.now.monotonic_us;
        for (own, ration) in Stay::ALL.into_iter().zip(&mut self.by_stay) {
            ration.forget(|key, &(marker, timers)| {
                queues.get(key).is_none_or(|queue| queue.has_passed(marker) || queue.stay(timers, now_us) > own)
            });
        }
    }
}
