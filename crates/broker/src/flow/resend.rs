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

/// Why a message has not gone on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    NoQueue,
    NoRoute,
    NotPermitted,
    Full,
    /// History has only its trail.
    NoBody,
    /// It has been trimmed or discarded since it was chosen.
    Gone,
}

impl Obstacle {
    pub fn name(self) -> &'static str {
        ["no_queue", "no_route", "not_permitted", "full", "no_body", "gone"][self as usize]
    }
}

/// What a message does at a full queue that drops its head.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AtLimit {
    PushesOut,
    Stays,
}

/// Returns the queues that the message went to, or in a dry run would go to. It goes to all of them or to none.
pub(crate) fn resend(
    flow: &mut Flow,
    who: &Principal,
    message: &Message,
    way: Way,
    at_limit: AtLimit,
    dry_run: Option<&mut DryRun>,
) -> Result<QueueList, Obstacle> {
    let message = way.afresh(message, flow.wall_us());
    let mut targets = find_targets(flow.catalog, who, &message, &way)?;
    targets.retain_repliers(|client| flow.clients.takes_reply(client));
    let new = NewMessage::of(message);
    let is_full = |&key: &QueueKey| {
        let load = dry_run.as_ref().and_then(|DryRun(loads)| loads.get(&key)).copied().unwrap_or_default();
        flow.queues.body::<Work>(key).is_some_and(|queue| match at_limit {
            AtLimit::PushesOut => queue.refuses(load, new.body_bytes),
            AtLimit::Stays => queue.is_full_for(load, new.body_bytes),
        })
    };
    if targets.is_empty() {
        return Err(Obstacle::NoRoute);
    }
    if targets.queues.iter().any(is_full) {
        return Err(Obstacle::Full);
    }
    match dry_run {
        Some(DryRun(loads)) => targets.queues.iter().for_each(|&key| loads.entry(key).or_default().add(new.body_bytes)),
        None => drop(distribute::to(flow, who.vhost(), &new, &targets, Cause::Move)),
    }
    Ok(targets.queues)
}

fn find_targets(catalog: &Catalog, who: &Principal, message: &Message, way: &Way) -> Result<Targets, Obstacle> {
    if !who.may(Permission::Write, &way.to) {
        return Err(Obstacle::NotPermitted);
    }
    match catalog.get_vhost(who.vhost()).and_then(|vhost| vhost.find(way.to.kind, &way.to.name)) {
        None => Err(Obstacle::NoQueue),
        Some(Destination::Queue(key)) => Ok(Targets { queues: QueueList::One(key), ..Targets::default() }),
        Some(Destination::Exchange(key)) => {
            let exchange = &catalog[key].definition;
            // A header is a publisher's word, and opens no way that a publisher does not have.
            let is_open = !(way.address.is_some() && exchange.internal) && who.may_publish(exchange, message);
            is_open.then(|| route_held(catalog, key, message, Passage::Move)).ok_or(Obstacle::NotPermitted)
        }
    }
}
