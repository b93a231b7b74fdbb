//! Each way to lose a message, and how it reaches the books and lost and found.

use crate::access::principal::Principal;
use crate::flow::context::Flow;
use crate::flow::history::{self, record::Story};
use crate::flow::lost::cause::Explanation;
use crate::flow::lost::index::Loss;
use crate::flow::route::Routed;
use crate::keys::{ExchangeKey, QueueKey, VhostKey};
use crate::names::ObjectName;
use crate::queues::work::state::Work;
use leveret_codec::Message;
use leveret_store::DropReason;

/// Keeps a message that is being dropped or, with `None`, only counts it. Returns whether it is kept.
fn record(flow: &mut Flow, loss: Loss, kept: Option<&Message>, why: &Explanation) -> bool {
    let Some(message) = kept else {
        flow.lost.count(flow.catalog, &mut flow.queues, loss, 1, why);
        return false;
    };
    flow.lost.keep(flow.catalog, &mut flow.queues, &[loss], message, why)
}

fn loss_in(flow: &Flow, key: QueueKey, reason: DropReason) -> Loss {
    let common = &flow.queues[key].common;
    Loss { vhost: common.vhost(), source: common.name().clone(), reason }
}

/// For a message that a work queue gives up on, and that no dead-letter route took. Returns whether it is kept.
pub(crate) fn dead(
    flow: &mut Flow,
    key: QueueKey,
    message: Option<&Message>,
    reason: DropReason,
    why: &Explanation,
) -> bool {
    let queue = flow.queues.open::<Work>(key);
    let why = match reason {
        DropReason::QueueExpired => &Explanation::QUEUE_EXPIRED,
        DropReason::Deleted => &Explanation::REMOVED,
        _ => why,
    };
    let kept = message.filter(|_| queue.wants_lost_kept());
    record(flow, loss_in(flow, key, reason), kept, why)
}

/// For the copies that were routed to these work queues and never entered them. With `None` they are only counted.
pub(crate) fn copies(
    flow: &mut Flow,
    keys: &[QueueKey],
    message: Option<&Message>,
    reason: DropReason,
    why: &Explanation,
) {
    let mut kept = Vec::new();
    for &key in keys {
        let mut queue = flow.queues.open::<Work>(key);
        queue.tally(reason, 1);
        if message.is_some() && queue.wants_lost_kept() {
            kept.push(loss_in(flow, key, reason));
        } else {
            record(flow, loss_in(flow, key, reason), None, why);
        }
    }
    if let Some(message) = message.filter(|_| !kept.is_empty()) {
        flow.lost.keep(flow.catalog, &mut flow.queues, &kept, message, why);
    }
}

/// For a message that these full queues turned away, if its publisher does not hear of that.
pub(crate) fn refused(flow: &mut Flow, queues: &[QueueKey], message: Option<&Message>) {
    copies(flow, queues, message, DropReason::MaxLength, &Explanation::REFUSED);
}

/// For a message that `first` routed nowhere. The caller enters it in the books. Returns whether it is kept.
pub(crate) fn unroutable(
    flow: &mut Flow,
    vhost: VhostKey,
    first: ExchangeKey,
    message: &Message,
    why: &Explanation,
) -> bool {
    let exchange = flow.catalog.get_exchange(first);
    let published_to = || String::from_utf8_lossy(message.parts().exchange);
    let source = ObjectName::exchange(&exchange.map_or_else(published_to, |it| it.definition.name.as_str().into()));
    let kept = Some(message).filter(|_| exchange.is_none_or(|exchange| exchange.settings.keeps_lost));
    record(flow, Loss { vhost, source, reason: DropReason::Unroutable }, kept, why)
}

/// As [`unroutable`], explained by the route itself.
pub(crate) fn dead_end(flow: &mut Flow, Routed { vhost, exchange, new, targets, .. }: &Routed) -> bool {
    let why = Explanation::dead_end(flow.catalog, &flow.lost.deletions, "exchange", *exchange, targets, &new.message);
    unroutable(flow, *vhost, *exchange, &new.message, &why)
}

/// For a message that had no client to go to, or no client to come from.
pub(crate) fn undelivered(flow: &mut Flow, vhost: VhostKey, exchange: &str, why: &Explanation) {
    record(flow, Loss { vhost, source: ObjectName::exchange(exchange), reason: DropReason::Undelivered }, None, why);
    flow.queues.drop_unqueued(DropReason::Undelivered);
}

/// Drops all that is ready or retrying in a work queue.
pub(crate) fn purge(flow: &mut Flow, key: QueueKey, reason: DropReason, by: Option<&Principal>) {
    let all = flow.queues.open::<Work>(key).take_all();
    let is_in_history = history::record::in_bulk(flow, key, Some(&all), Story::dropped(reason, by));
    let count = flow.queues.open::<Work>(key).drop_taken(&all, reason);
    wholesale(flow, key, (reason, count), by, is_in_history);
}

/// For all that a queue holds, as it is about to go.
pub(crate) fn remains(flow: &mut Flow, key: QueueKey, reason: DropReason, by: Option<&Principal>) {
    if flow.queues[key].body.is_live() {
        let is_in_history = history::record::in_bulk(flow, key, None, Story::dropped(reason, by));
        wholesale(flow, key, (reason, flow.queues[key].common.books().held()), by, is_in_history);
    }
}

/// For messages that a queue has dropped all at once, because it was purged or removed.
fn wholesale(
    flow: &mut Flow,
    key: QueueKey,
    (reason, count): (DropReason, u64),
    by: Option<&Principal>,
    is_in_history: bool,
) {
    let why = match (reason, by) {
        (_, Some(who)) => Explanation::asked_for(who.user(), reason, is_in_history),
        (DropReason::QueueExpired, _) => Explanation { is_in_history, ..Explanation::QUEUE_EXPIRED },
        _ => Explanation { is_in_history, ..Explanation::DELETED },
    };
    let loss = loss_in(flow, key, reason);
    flow.lost.count(flow.catalog, &mut flow.queues, loss, count, &why);
}
