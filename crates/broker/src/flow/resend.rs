//! Replay and move: sending a held message on afresh.

use crate::access::principal::{Permission, Principal};
use crate::catalog::routing::detours::Passage;
use crate::catalog::routing::queue_list::QueueList;
use crate::catalog::routing::router::{Targets, route_held};
use crate::catalog::state::Catalog;
use crate::flow::context::Flow;
use crate::flow::distribute;
use crate::flow::distribute::Cause;
use crate::keys::{Destination, QueueKey};
use crate::message::new::NewMessage;
use crate::message::resend::Way;
use crate::queues::work::state::{Load, Work};
use leveret_codec::Message;
use std::collections::BTreeMap;

/// What a dry run would have put in each queue so far, so that it sees a queue fill up.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct DryRun(BTreeMap<QueueKey, Load>);

/// Returns whether the message went, or in a dry run would go. It goes to all of its queues or to none.
pub(crate) fn resend(
    flow: &mut Flow,
    who: &Principal,
    message: &Message,
    way: Way,
    dry_run: Option<&mut DryRun>,
) -> bool {
    let message = way.afresh(message, flow.wall_us());
    let Some(mut targets) = find_targets(flow.catalog, who, &message, &way) else { return false };
    targets.retain_repliers(|client| flow.clients.takes_reply(client));
    let new = NewMessage::of(message);
    let is_full = |&key: &QueueKey| {
        let load = dry_run.as_ref().and_then(|DryRun(loads)| loads.get(&key)).copied().unwrap_or_default();
        flow.queues.body::<Work>(key).is_some_and(|queue| queue.refuses(load, new.body_bytes))
    };
    if targets.is_empty() || targets.queues.iter().any(is_full) {
        return false;
    }
    match dry_run {
        Some(DryRun(loads)) => targets.queues.iter().for_each(|&key| loads.entry(key).or_default().add(new.body_bytes)),
        None => drop(distribute::to(flow, who.vhost(), &new, &targets, Cause::Move)),
    }
    true
}

/// `None` if the way does not exist, or `who` may not use it.
fn find_targets(catalog: &Catalog, who: &Principal, message: &Message, way: &Way) -> Option<Targets> {
    let to = catalog.get_vhost(who.vhost())?.find(way.to.kind, &way.to.name);
    match to.filter(|_| who.may(Permission::Write, &way.to))? {
        Destination::Queue(key) => Some(Targets { queues: QueueList::One(key), ..Targets::default() }),
        Destination::Exchange(key) => {
            let exchange = &catalog[key].definition;
            // A header is a publisher's word, and opens no way that a publisher does not have.
            let is_closed = way.address.is_some() && exchange.internal;
            (!is_closed && who.may_publish(exchange, message)).then(|| route_held(catalog, key, message, Passage::Move))
        }
    }
}
