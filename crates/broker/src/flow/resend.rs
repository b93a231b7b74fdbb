//! Replay, move and rewind: sending a message on that the broker has. It goes to all of its queues or to none, and
//! pushes nothing out of a full one.

use crate::access::principal::{Permission, Principal};
use crate::catalog::routing::detours::Passage;
use crate::catalog::routing::queue_list::QueueList;
use crate::catalog::routing::router::{Targets, route_held};
use crate::catalog::state::Catalog;
use crate::definition::DestinationKind;
use crate::flow::context::Flow;
use crate::flow::distribute::{self, Cause};
use crate::keys::{Destination, QueueKey};
use crate::message::new::NewMessage;
use crate::message::resend::{Origin, Past, renewed};
use crate::names::ObjectName;
use crate::queues::work::state::{Load, Work};
use leveret_codec::Message;
use std::collections::BTreeMap;

/// An ambiguity names at most this many queues.
const CANDIDATES_MAX: usize = 20;

/// What a dry run would have put in each queue so far, so that it sees a queue fill up.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct DryRun(BTreeMap<QueueKey, Load>);

/// Why a message has not gone on.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    /// It failed in one of these queues.
    Ambiguous(Vec<String>),
    NoOrigin,
    NoQueue,
    NoRoute,
    NotPermitted,
    Full,
    /// History has only its trail.
    NoBody,
    /// It has left its place since it was chosen.
    Gone,
}

impl Obstacle {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Ambiguous(_) => "ambiguous",
            Self::NoOrigin => "no_origin",
            Self::NoQueue => "no_queue",
            Self::NoRoute => "no_route",
            Self::NotPermitted => "not_permitted",
            Self::Full => "full",
            Self::NoBody => "no_body",
            Self::Gone => "gone",
        }
    }
}

/// A message as it will arrive, and where.
pub(crate) struct Resending {
    message: Message,
    targets: Targets,
}

impl Resending {
    /// A queue takes the message directly, and an exchange routes it.
    pub fn to(flow: &Flow, who: &Principal, message: &Message, to: &ObjectName, past: Past) -> Result<Self, Obstacle> {
        let message = renewed(message, None, past, flow.wall_us());
        Ok(Self { targets: find_targets(flow.catalog, who, &message, to)?, message })
    }

    /// For a message in the queue `from`: back to the one queue where it failed, or to `to_queue`. If that may be
    /// where it failed, it counts as sent back.
    pub fn out_of(
        flow: &Flow,
        who: &Principal,
        from: QueueKey,
        message: &Message,
        to_queue: Option<&str>,
    ) -> Result<Self, Obstacle> {
        let (catalog, origin) = (flow.catalog, Origin::of(message).ok_or(Obstacle::NoOrigin));
        let back = origin.and_then(|origin| {
            let message = renewed(message, origin.address(), Past::Nothing, flow.wall_us());
            Ok((where_failed(catalog, who, from, &message, origin)?, message))
        });
        let Some(name) = to_queue else {
            return match back? {
                (queues, message) if queues.len() == 1 => Ok(Self { message, targets: only(queues[0]) }),
                (queues, _) => {
                    let names = queues.iter().take(CANDIDATES_MAX).map(|&key| catalog[key].definition.name.clone());
                    let mut names = Vec::from_iter(names);
                    names.sort_unstable();
                    Err(if names.is_empty() { Obstacle::NoRoute } else { Obstacle::Ambiguous(names) })
                }
            };
        };
        let targets = find_targets(catalog, who, message, &ObjectName::queue(name))?;
        let message = match back {
            Ok((queues, message)) if queues.contains(&targets.queues[0]) => message,
            _ => renewed(message, None, Past::FailuresAndTimer, flow.wall_us()),
        };
        Ok(Self { message, targets })
    }

    /// Returns the queues that the message went to, or in a dry run would go to.
    pub fn send(self, flow: &mut Flow, who: &Principal, dry_run: Option<&mut DryRun>) -> Result<QueueList, Obstacle> {
        let (new, mut targets) = (NewMessage::of(self.message), self.targets);
        targets.retain_repliers(|client| flow.clients.takes_reply(client));
        let is_full = |&key: &QueueKey| {
            let load = dry_run.as_ref().and_then(|DryRun(loads)| loads.get(&key)).copied().unwrap_or_default();
            flow.queues.body::<Work>(key).is_some_and(|queue| queue.is_full_for(load, new.body_bytes))
        };
        if targets.is_empty() {
            return Err(Obstacle::NoRoute);
        }
        if targets.queues.iter().any(is_full) {
            return Err(Obstacle::Full);
        }
        match dry_run {
            Some(DryRun(loads)) => {
                targets.queues.iter().for_each(|&key| loads.entry(key).or_default().add(new.body_bytes))
            }
            None => drop(distribute::to(flow, who.vhost(), &new, &targets, Cause::Move)),
        }
        Ok(targets.queues)
    }
}

/// The queues in which a message may have failed. `message` has the address that it had there.
fn where_failed(
    catalog: &Catalog,
    who: &Principal,
    from: QueueKey,
    message: &Message,
    origin: Origin,
) -> Result<Vec<QueueKey>, Obstacle> {
    let exchange = match origin {
        Origin::Queue { name, .. } => {
            return Ok(find_targets(catalog, who, message, &ObjectName::queue(name))?.queues.to_vec());
        }
        Origin::Consumer(address) => str::from_utf8(address.exchange).map_err(|_| Obstacle::NoRoute)?,
    };
    // A header is a publisher's word, and opens no way that a publisher does not have.
    if catalog.find_exchange(who, exchange).is_ok_and(|key| catalog[key].definition.internal) {
        return Err(Obstacle::NotPermitted);
    }
    let reached = find_targets(catalog, who, message, &ObjectName::exchange(exchange))?.queues;
    Ok(reached.iter().copied().filter(|&queue| queue != from).collect())
}

fn only(queue: QueueKey) -> Targets {
    Targets { queues: QueueList::One(queue), ..Targets::default() }
}

fn find_targets(catalog: &Catalog, who: &Principal, message: &Message, to: &ObjectName) -> Result<Targets, Obstacle> {
    if !who.may(Permission::Write, to) {
        return Err(Obstacle::NotPermitted);
    }
    match catalog.get_vhost(who.vhost()).and_then(|vhost| vhost.find(to.kind, &to.name)) {
        None if to.kind == DestinationKind::Queue => Err(Obstacle::NoQueue),
        None => Err(Obstacle::NoRoute),
        Some(Destination::Queue(key)) => Ok(only(key)),
        Some(Destination::Exchange(key)) if who.may_publish(&catalog[key].definition, message) => {
            Ok(route_held(catalog, key, message, Passage::Move))
        }
        Some(Destination::Exchange(_)) => Err(Obstacle::NotPermitted),
    }
}
