//! Sending a publish on once its checks are answered: wherever it is no duplicate, and recording its key there.

use crate::catalog::routing::detours::Passage;
use crate::catalog::routing::router::route_held;
use crate::flow::context::Flow;
use crate::flow::distribute::{Cause, Distribution, Outcome, Reach};
use crate::flow::history::record::Story;
use crate::flow::lookups::added::{Added, Found};
use crate::flow::lookups::check::KeyCheck;
use crate::flow::route::Routed;
use crate::flow::{distribute, history};
use crate::keys::Destination;
use crate::message::identity::{key_counts_until, key_digest, own_key_ttl_us};
use crate::message::new::{NewMessage, properties_of};
use crate::queues::body::{Body, Queue};
use crate::queues::entry::WAITING_LANE;
use crate::queues::key_memory::Keys;
use leveret_store::{DropReason, Ids, Seq};

pub(super) fn pass(
    flow: &mut Flow,
    added: &mut Added,
    routed: &mut Routed,
    checks: &mut [KeyCheck],
    cause: Cause,
) -> Outcome {
    let (mut is_cancel, mut has_cancelled) = (false, false);
    for check in checks.iter_mut().filter(|check| check.filter.is_none()) {
        check.found.extend(added.under(check.queue, check.digest));
        check.cancel_found(flow, routed);
        (is_cancel, has_cancelled) = (true, has_cancelled || check.has_cancelled);
    }
    let Filtered { is_duplicate, unseen } = filter(flow, added, routed, checks);

    // A message and its key must be safe together before anybody sees the message.
    let cause = if unseen.is_empty() || cause == Cause::Commit { cause } else { Cause::Move };
    let next_number = |flow: &Flow, check: &KeyCheck| flow.queues[check.queue].common.next_number();
    let numbers = Vec::from_iter(unseen.iter().map(|check| next_number(flow, check)));
    let mut distribution = match distribute::publish(flow, routed, cause) {
        Outcome::Distributed(distribution) => distribution,
        _ if is_cancel && !has_cancelled => return Outcome::IdleCancel,
        _ if is_cancel || is_duplicate => Distribution::default(),
        outcome => return outcome,
    };
    for (check, number) in unseen.into_iter().zip(numbers) {
        if let Some(found) = record_key(flow, check, number, &routed.new, &distribution) {
            added.insert(flow.queues.batch.reads.asked(), check.queue, check.digest, found);
        }
    }
    if added.has_cancels() {
        note_scheduled(flow, added, routed);
    }
    // The receipt of a duplicate waits until the original is safe.
    if !checks.is_empty() {
        distribution.reach = Reach::Disk;
    }
    Outcome::Distributed(Distribution { is_duplicate, ..distribution })
}

struct Filtered<'a> {
    is_duplicate: bool,
    /// The checks of the filters that the message reaches, and that have not seen it.
    unseen: Vec<&'a KeyCheck>,
}

/// Takes away the targets that have seen the message, or lie only behind an exchange that has.
fn filter<'a>(flow: &mut Flow, added: &Added, routed: &mut Routed, checks: &'a [KeyCheck]) -> Filtered<'a> {
    let filters = checks.iter().filter(|check| check.filter.is_some() && flow.queues.get(check.queue).is_some());
    let (mut seen, mut unseen): (Vec<_>, Vec<_>) = filters.partition(|check| check.is_duplicate(&flow.queues, added));
    let is_exchange = |check: &&KeyCheck| matches!(check.filter, Some(Destination::Exchange(_)));
    if flow.catalog.get_exchange(routed.exchange).is_none() {
        // With its first exchange gone, the way cannot be traced again, and a duplicate is better than a loss.
        seen.retain(|check| !is_exchange(check));
    } else if seen.iter().any(is_exchange) {
        let seen_by = &Vec::from_iter(seen.iter().filter_map(|check| check.filter));
        routed.targets = route_held(flow.catalog, routed.exchange, &routed.new.message, Passage::Filtered { seen_by });
        let reached = routed.targets.detours.as_ref().map_or(&[][..], |detours| &detours.filters);
        let is_reached = |check: &&KeyCheck| check.filter.is_some_and(|filter| reached.contains(&filter));
        seen.retain(is_reached);
        unseen.retain(is_reached);
    }
    routed.targets.retain_queues(|queue| !seen.iter().any(|check| check.filter == Some(Destination::Queue(queue))));
    for check in &seen {
        // A queue counts duplicates in its own books, and an exchange in those of its keys.
        let counter = if let Some(Destination::Queue(queue)) = check.filter { queue } else { check.queue };
        flow.queues.open::<Body>(counter).tally(DropReason::Duplicate, 1);
        history::record::turned_away(flow, counter, &routed.new.message, Story::dropped(DropReason::Duplicate, None));
    }
    Filtered { is_duplicate: !seen.is_empty(), unseen }
}

/// `number` is the one that the check's queue had next before the message was distributed. Returns what a later look-up
/// would find, unless the message left no key there.
fn record_key(
    flow: &mut Flow,
    check: &KeyCheck,
    number: u64,
    new: &NewMessage,
    distribution: &Distribution,
) -> Option<Found> {
    let Queue { common, body } = &flow.queues[check.queue];
    let (lane, counts_until) = match body {
        Body::Work(work) if common.next_number() > number => {
            let expires_at = work.settings().expires_at(new.ttl_us, flow.wall_us());
            (work.settings().lane_for(new.priority), key_counts_until(&new.message, expires_at))
        }
        Body::Keys(_) if distribution.reach > Reach::Nowhere && !distribution.is_refused() => {
            let ttl_us =
                own_key_ttl_us(&new.message).or_else(|| flow.catalog.deduplication(check.filter?)?.memory?.ttl_us);
            (0, flow.queues.open::<Keys>(check.queue).remember(check.digest, ttl_us))
        }
        _ => return None,
    };
    Some(Found { seq: Seq::new(lane, number), counts_until, ..Found::default() })
}

/// So that a cancel behind the message in the line finds it.
fn note_scheduled(flow: &Flow, added: &mut Added, Routed { new, targets, .. }: &Routed) {
    for schedule in targets.schedules().iter().filter_map(|&exchange| flow.queues.schedule_of(exchange)) {
        let digest = Ids::of(&properties_of(&new.message)).message_id().map(key_digest);
        let Some(digest) = digest.filter(|&digest| added.has_cancel_of(schedule, digest)) else { continue };
        let seq = Seq::new(WAITING_LANE, flow.queues[schedule].common.next_number() - 1);
        let routing_key = Some(new.message.parts().routing_key.into());
        let found = Found { seq, counts_until: 0, body_bytes: new.body_bytes, routing_key };
        added.insert(flow.queues.batch.reads.asked(), schedule, digest, found);
    }
}
