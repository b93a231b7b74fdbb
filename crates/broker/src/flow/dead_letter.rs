//! Dead-lettering: leaving one queue and entering others in the same batch.

use crate::batch::steps;
use crate::catalog::routing::detours::Passage;
use crate::catalog::routing::queue_list::QueueList;
use crate::catalog::routing::router::{self, route_held};
use crate::catalog::state::Catalog;
use crate::flow::context::Flow;
use crate::flow::distribute::{Cause, Reach};
use crate::flow::history::record::{Actor, Story};
use crate::flow::lost::cause::Explanation;
use crate::flow::rations::Rehearsal;
use crate::flow::{distribute, history, losses};
use crate::keys::QueueKey;
use crate::message::dead_letter::{DeadLetter, Death};
use crate::message::new::NewMessage;
use crate::message::note::Witness;
use crate::queues::entry::Leaving;
use crate::queues::table::QueuesMut;
use crate::queues::work::departures::Timing;
use crate::queues::work::line::{Departure, Fate};
use crate::queues::work::state::{Load, Work};
use crate::settings::queue::{DeadLetterRoute, QueueSettings};
use leveret_codec::Message;
use leveret_store::{DropReason, Exit};

/// Sends a message that its queue has given up on, or sets aside, on its way: now if it can go, and otherwise in turn.
pub(crate) fn send_off(flow: &mut Flow, key: QueueKey, departure: Departure, timing: Timing) {
    flow.steps().take(steps::MOVE);
    let queue = flow.queues.open::<Work>(key);
    if let (Fate::Discard(reason), false) = (departure.fate, queue.needs_dead_bodies()) {
        losses::dead(flow, key, None, reason, &Explanation::NO_DEAD_LETTER_EXCHANGE);
        discard(flow, key, &departure, reason, &End::Counted);
    } else if !(queue.may_depart(&departure, timing) && depart(flow, key, &departure, timing)) {
        flow.queues.open::<Work>(key).hold_back(departure);
    }
}

/// Tries the first departure in a queue's line, and returns whether it went.
pub(crate) fn try_next(flow: &mut Flow, key: QueueKey) -> bool {
    let Some(departure) = flow.queues.open::<Work>(key).next_departure() else { return false };
    flow.steps().take(steps::MOVE);
    let has_gone = depart(flow, key, &departure, Timing::InOrder);
    if !has_gone {
        flow.queues.open::<Work>(key).keep_first(departure);
    }
    has_gone
}

/// For a message that `reject-publish-dlx` turned away, so that it never entered the queue.
pub(crate) fn turned_away(flow: &mut Flow, key: QueueKey, message: &Message) {
    const REASON: DropReason = DropReason::MaxLength;
    if flow.queues.get(key).is_none() {
        return flow.queues.drop_unqueued(REASON);
    }
    if flow.overflow.has_had_its_share(flow.queues.batch.records.pipeline_bytes()) {
        let mut keys = vec![key];
        keys.extend(flow.overflow.take_copies(message, |key| flow.queues.get(key).is_some()));
        return losses::copies(flow, &keys, Some(message), REASON, &Explanation::TOO_MANY_TURNED_AWAY);
    }
    match forward(flow, key, message, REASON) {
        Some(End::Moved(to)) => {
            history::record::turned_away(flow, key, message, Story::moved(REASON.name(), &to, None))
        }
        _ => flow.queues.open::<Work>(key).tally(REASON, 1),
    }
}

/// The departure must have its body. Returns false if the message must stay.
fn depart(
    flow: &mut Flow,
    key: QueueKey,
    departure @ Departure { entry, fate, .. }: &Departure,
    timing: Timing,
) -> bool {
    match *fate {
        Fate::Wait { until } => flow.queues.open::<Work>(key).begin_wait(entry, until),
        Fate::Discard(reason) => {
            let message = flow.queues.open::<Work>(key).departing(entry);
            if timing == Timing::InOrder && !has_room(flow, key, &message, reason) {
                return false;
            }
            let Some(end) = forward(flow, key, &message, reason) else { return false };
            discard(flow, key, departure, reason, &end);
        }
    }
    true
}

fn discard(flow: &mut Flow, key: QueueKey, Departure { entry, by, .. }: &Departure, reason: DropReason, end: &End) {
    end.remember(flow, key, entry.leaving(reason == DropReason::Rejected), reason, by.as_deref());
    flow.queues.open::<Work>(key).discard(entry, end.exit(reason));
}

/// Where a message has ended that its queue gave up on.
pub(crate) enum End {
    Moved(QueueList),
    /// In lost and found.
    Kept,
    Counted,
}

impl End {
    pub fn exit(&self, reason: DropReason) -> Exit {
        if matches!(self, Self::Moved(_)) { Exit::Moved } else { Exit::Dropped(reason) }
    }

    /// Tells history, unless lost and found has the message.
    pub fn remember(&self, flow: &mut Flow, key: QueueKey, message: Leaving, reason: DropReason, by: Option<&Witness>) {
        let story = match self {
            Self::Moved(to) => Story::moved(reason.name(), to, None),
            Self::Counted => Story::dropped(reason, None),
            Self::Kept => return,
        };
        history::record::one(flow, key, message, Story { by: by.map(Actor::of_witness).unwrap_or_default(), ..story });
    }
}

/// Offers a message to its queue's dead-letter exchange, and returns where it has ended. `None` if it must
/// stay for now, because the queue promises at-least-once and no route took it.
pub(crate) fn forward(flow: &mut Flow, key: QueueKey, message: &Message, reason: DropReason) -> Option<End> {
    let settings = flow.queues.open::<Work>(key).settings().clone();
    let is_dead_letter = !matches!(reason, DropReason::Deleted | DropReason::QueueExpired);
    let why = match settings.dead_letter.as_ref().filter(|_| is_dead_letter) {
        None => Explanation::NO_DEAD_LETTER_EXCHANGE,
        // A removed queue does not wait for space, since removing it may be what frees the disk.
        Some(_) if flow.holds_moves() && flow.queues.open::<Work>(key).abandoned_for().is_some() => {
            Explanation::REMOVED_ON_FULL_DISK
        }
        Some(route) => match follow(flow, key, &settings, route, message, reason) {
            Ok(to) => return Some(End::Moved(to)),
            Err(Failure::Passing(_)) if route.at_least_once => {
                flow.queues.open::<Work>(key).postpone_departures();
                // An answer may be waiting for the line to move.
                flow.clients.events.note_progress();
                return None;
            }
            Err(Failure::Passing(why) | Failure::Final(why)) => why,
        },
    };
    Some(if losses::dead(flow, key, Some(message), reason, &why) { End::Kept } else { End::Counted })
}

/// Whether the store lets the message be dead-lettered now. A removed queue does not wait for disk space.
pub(crate) fn has_room(flow: &mut Flow, key: QueueKey, message: &Message, reason: DropReason) -> bool {
    let is_tight =
        flow.queues.is_tight_for(message.footprint()) && flow.queues.open::<Work>(key).abandoned_for().is_none();
    let Flow { catalog, queues, rations, .. } = flow;
    rations.has_room(catalog, queues, (key, is_tight), |queues| rehearse(catalog, queues, key, message, reason))
}

/// How many queues the message would reach as a dead letter.
pub(crate) fn width(flow: &Flow, key: QueueKey, message: &Message, reason: DropReason) -> usize {
    rehearse(flow.catalog, &flow.queues, key, message, reason).map_or(0, |it| it.targets.queues.len())
}

fn rehearse(
    catalog: &Catalog,
    queues: &QueuesMut,
    key: QueueKey,
    message: &Message,
    reason: DropReason,
) -> Option<Rehearsal> {
    let (source, settings) = (&queues[key].common, queues.body::<Work>(key)?.settings());
    let route = settings.dead_letter.as_ref()?;
    let &exchange = catalog[source.vhost()].exchanges.get(&route.exchange)?;
    let death = Death { queue: &source.name().name, kind: settings.kind, reason, at_us: queues.conditions.now.wall_us };
    let head = DeadLetter::new(&message.without_body(), death, route).message;
    let targets = route_held(catalog, exchange, &head, Passage::Move);
    Some(Rehearsal { head, body_bytes: message.parts().body.len() as u32, targets })
}

/// Why a dead letter reached no queue.
enum Failure {
    /// Somebody could yet mend the route, or make room at its end.
    Passing(Explanation),
    Final(Explanation),
}

/// Returns the queues that the message has entered.
fn follow(
    flow: &mut Flow,
    key: QueueKey,
    settings: &QueueSettings,
    route: &DeadLetterRoute,
    message: &Message,
    reason: DropReason,
) -> std::result::Result<QueueList, Failure> {
    // The queue itself may have left the catalog.
    let (catalog, source) = (flow.catalog, &flow.queues[key].common);
    let vhost = source.vhost();
    let Some(&exchange) = catalog[vhost].exchanges.get(&route.exchange) else {
        return Err(Failure::Passing(Explanation::missing_dead_letter_exchange(&route.exchange)));
    };
    let death = Death { queue: &source.name().name, kind: settings.kind, reason, at_us: flow.wall_us() };
    let letter = DeadLetter::new(message, death, route);
    let mut targets = router::forward(catalog, exchange, &letter.message, Passage::Move, false);
    targets.retain_repliers(|client| flow.clients.takes_reply(client));
    if targets.is_empty() {
        let why = Explanation::dead_end(
            catalog,
            &flow.lost.deletions,
            "the dead-letter exchange",
            exchange,
            &targets,
            &letter.message,
        );
        return Err(Failure::Passing(why));
    }

    let name = |queue: QueueKey| &catalog[queue].definition.name;
    // A stream ends every way, even if it has the name of a queue that the message has been through.
    let would_loop = |&queue: &QueueKey| letter.would_loop(name(queue)) && flow.queues.body::<Work>(queue).is_some();
    let looping = Vec::from_iter(targets.queues.iter().copied().filter(would_loop));
    flow.steps().take(steps::MOVE * looping.len() as u64);
    targets.retain_queues(|queue| !looping.contains(&queue));
    let new = &NewMessage::of(letter.message);
    let is_full = |&queue: &QueueKey| {
        flow.queues.body::<Work>(queue).is_some_and(|it| it.refuses(Load::default(), new.body_bytes))
    };
    let full =
        targets.queues.iter().copied().find(is_full).map(|queue| Explanation::full_dead_letter_queue(name(queue)));
    let full = match full {
        Some(why) if route.at_least_once => return Err(Failure::Passing(why)),
        full => full,
    };

    let distribution = distribute::to(flow, vhost, new, &targets, Cause::Move);
    if distribution.reach == Reach::Nowhere && !distribution.is_passed_on {
        let looped = || {
            Explanation::dead_letter_loop(looping.first().map_or(&flow.queues[key].common.name().name, |&it| name(it)))
        };
        return Err(Failure::Final(full.unwrap_or_else(looped)));
    }
    // Each copy that did not arrive is kept under the queue that it was for, so a replay reaches no other.
    let kept = Some(&new.message).filter(|_| settings.keeps_lost);
    losses::refused(flow, &distribution.refused_by, kept);
    if let Some(&first) = looping.first() {
        losses::copies(flow, &looping, kept, reason, &Explanation::dead_letter_loop(name(first)));
    }
    targets.retain_queues(|queue| !distribution.refused_by.contains(&queue));
    Ok(targets.queues)
}
