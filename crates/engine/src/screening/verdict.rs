//! What becomes of a publish once its look-ups are answered.

use super::{Case, Check, Found, Origin};
use crate::access::Permission;
use crate::channel::Routed;
use crate::deduplication::{self, Digest, digest};
use crate::definition::Contents;
use crate::queue::{Cause, Outcome, WAITING_LANE};
use crate::routing::{Destination, Passage};
use crate::{Engine, QueueKey};
use leveret_store::{DropReason, Exit, Seq};
use leveret_wire::Properties;

impl Engine {
    pub(super) fn decide(&mut self, Case { origin, mut publishes, mut checks, .. }: Case) {
        self.may_resume |= !self.paused.is_empty();
        publishes.iter_mut().for_each(|routed| self.forget_deleted_targets(&mut routed.targets));
        let channel = match origin {
            Origin::Channel(key) | Origin::Commit(key) => self.channels.get_mut(key).and_then(|channel| {
                channel.screened -= 1;
                (!channel.is_closing).then_some(key)
            }),
            _ => None,
        };
        let has_failed = checks.iter().any(|check| check.has_failed);
        if let Origin::Commit(_) = origin {
            // A channel that has closed meanwhile has rolled back.
            let Some(channel) = channel else { return };
            return self.finish_screened_commit(channel, publishes, has_failed, |engine, index, routed| {
                let own =
                    checks.partition_point(|it| it.publish < index)..checks.partition_point(|it| it.publish <= index);
                engine.pass(routed, &mut checks[own], Cause::Transaction)
            });
        }

        let mut routed = publishes.pop().expect("only a transaction has several");
        match origin {
            Origin::Due { annex, seq } if self.still_holds(annex, seq) => {
                // It has been confirmed, so if it cannot be told from a duplicate, it goes on.
                let outcome = self.pass(&mut routed, &mut checks, Cause::Atomic);
                if outcome.is_unroutable {
                    self.lose_unroutable(&routed);
                } else if outcome.refused {
                    self.lose_refused(&routed.offer.message, true);
                }
                let exit = if outcome.is_unroutable { Exit::Dropped(DropReason::Unroutable) } else { Exit::Moved };
                self.take(annex, seq, routed.offer.body_bytes, exit);
            }
            Origin::Due { .. } => {}
            _ => {
                // Only a publisher that hears of it can be turned away for a look-up that failed.
                let is_heard =
                    matches!(origin, Origin::Admin(_)) || channel.is_some_and(|key| self.channels[key].is_confirming());
                let outcome = match has_failed && is_heard {
                    true => Outcome { refused: true, ..Outcome::default() },
                    false => self.pass(&mut routed, &mut checks, Cause::Publish),
                };
                if let Origin::Admin(key) = origin {
                    self.publications[key] = Some(outcome);
                    self.answer_publish(None, &routed, Outcome { refused: false, ..outcome });
                } else {
                    self.answer_publish(channel, &routed, outcome);
                }
            }
        }
        self.router.recycle(routed.targets);
        // The next case must find the queues as a publish of its own would.
        if channel.is_some() {
            self.serve_urgent_queues();
        }
    }

    /// Sends a publish wherever it is not a duplicate, and records its key there.
    fn pass(&mut self, routed: &mut Routed, checks: &mut [Check], cause: Cause) -> Outcome {
        let (mut is_cancel, mut has_cancelled) = (false, false);
        for check in checks.iter_mut().filter(|check| check.filter.is_none()) {
            check.found.extend(self.added(check));
            self.cancel_found(check, routed);
            (is_cancel, has_cancelled) = (true, has_cancelled || check.has_cancelled);
        }
        let (seen, mut unseen): (Vec<_>, Vec<_>) =
            checks.iter().filter(|check| check.filter.is_some()).partition(|check| self.is_duplicate(check));
        let mut seen_by: Vec<_> = seen.iter().filter_map(|check| check.filter).collect();
        // With its first exchange gone, the way cannot be traced again, and a duplicate is better than a loss.
        let can_reroute = self.exchanges.contains_key(routed.exchange);
        seen_by.retain(|filter| can_reroute || matches!(filter, Destination::Queue(_)));
        if seen_by.iter().any(|filter| matches!(filter, Destination::Exchange(_))) {
            // What lies only behind those exchanges is not reached after all.
            let passage = Passage::Screened { seen_by: &seen_by };
            routed.targets = self.route_message(routed.exchange, &routed.offer.message, passage);
            let reached = routed.targets.detours.as_ref().map_or(&[][..], |detours| &detours.filters);
            seen_by.retain(|filter| reached.contains(filter));
            unseen.retain(|check| check.filter.is_some_and(|filter| reached.contains(&filter)));
        }
        routed.targets.queues.retain(|&queue| !seen_by.contains(&Destination::Queue(queue)));
        for check in seen {
            if let (Some(filter), Some(memory)) = (check.filter.filter(|it| seen_by.contains(it)), check.memory) {
                self.count_duplicate(filter, memory);
            }
        }

        let entered = |check: &Check| Some(self.queues.get(check.memory?)?.books.entered);
        let unseen = Vec::from_iter(unseen.into_iter().filter_map(|check| Some((check, entered(check)?))));
        let cause = if unseen.is_empty() || cause == Cause::Transaction { cause } else { Cause::Atomic };
        let mut outcome = self.distribute(&routed.offer, &routed.targets, cause);
        for (&Check { filter, memory, digest, .. }, entered) in unseen {
            let (Some(filter), Some(memory), offer) = (filter, memory, &routed.offer) else { continue };
            let queue = &self.queues[memory];
            if queue.contents != Some(Contents::DeduplicationKeys) {
                if queue.books.entered > entered {
                    let expires_at = queue.settings.expires_at(offer.ttl_us, self.now.wall_us);
                    let counts_until = deduplication::counts_until(&offer.message, expires_at);
                    let lane = queue.settings.lane_for(offer.priority);
                    self.note_added(memory, digest, lane, Found { counts_until, ..Found::default() });
                }
            } else if outcome.taken && !outcome.refused {
                let counts_until = self.remember(filter, memory, digest, &offer.message);
                self.note_added(memory, digest, 0, Found { counts_until, ..Found::default() });
            }
        }
        self.note_scheduled(routed);

        outcome.is_duplicate = !seen_by.is_empty();
        outcome.is_idle_cancel = outcome.is_unroutable && is_cancel && !has_cancelled;
        outcome.is_unroutable &= !is_cancel && !outcome.is_duplicate;
        // For a duplicate, this waits until the original is safe.
        outcome.is_recorded |= !checks.is_empty();
        outcome
    }

    pub(super) fn is_duplicate(&self, check: &Check) -> bool {
        let Some(memory) = check.memory.filter(|&memory| self.queues.contains_key(memory)) else { return false };
        let mut candidates = check.found.iter().cloned().chain(self.added(check));
        candidates.any(|found| self.is_remembered(memory, found.seq, found.counts_until))
    }

    /// A cancel leaves alone the topics that its publisher may not write.
    pub(super) fn cancel_found(&mut self, check: &mut Check, cancel: &Routed) {
        let Some(annex) = check.memory else { return };
        let canceller = cancel.targets.detours.as_ref().and_then(|detours| detours.canceller.as_ref());
        for Found { seq, body_bytes, routing_key, .. } in check.found.drain(..) {
            let routing_key = routing_key.unwrap_or_default();
            let may_cancel =
                |name| canceller.is_none_or(|actor| actor.may_use_topic(Permission::Write, name, &routing_key));
            if self.still_holds(annex, seq) && may_cancel(&self.queues[annex].definition.name) {
                self.take(annex, seq, body_bytes, Exit::Dropped(DropReason::Cancelled));
                check.has_cancelled = true;
            }
        }
    }

    fn added(&self, &Check { memory, digest, .. }: &Check) -> impl Iterator<Item = Found> + use<'_> {
        let bound = move |memory, seq| (memory, digest, Found { seq, ..Found::default() });
        let under = move |memory| self.screening.added.range(bound(memory, Seq::MIN)..=bound(memory, Seq::MAX));
        memory.into_iter().flat_map(under).map(|(_, _, found)| found.clone())
    }

    /// For the message that has just entered `lane` of `memory`.
    fn note_added(&mut self, memory: QueueKey, digest: Digest, lane: u16, found: Found) {
        let seq = Seq::new(lane, self.queues[memory].ready.next_number - 1);
        self.screening.added.insert(self.reads.asked, (memory, digest, Found { seq, ..found }));
    }

    /// So that a cancel behind it in the line finds it.
    fn note_scheduled(&mut self, routed: &Routed) {
        for &exchange in routed.targets.schedules() {
            let properties =
                Properties::parse(routed.offer.message.parts().properties).expect("checked when published");
            if let Some(id) = properties.message_id {
                let annex = self.delayed_annex(exchange);
                let routing_key = Some(routed.offer.message.parts().routing_key.into());
                let found = Found { body_bytes: routed.offer.body_bytes, routing_key, ..Found::default() };
                self.note_added(annex, digest(id), WAITING_LANE, found);
            }
        }
    }
}
