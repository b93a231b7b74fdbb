//! Carrying out what a client has said of the messages that it was given.

use crate::access::principal::Principal;
use crate::batch::steps;
use crate::flow::context::Flow;
use crate::flow::history::record::{Actor, Story};
use crate::flow::{dead_letter, history};
use crate::keys::{ClientKey, QueueKey, Subscription};
use crate::message::note::HistoryExit;
use crate::queues::body::Body;
use crate::queues::entry::Lease;
use crate::queues::stream::state::Stream;
use crate::queues::work::departures::Timing;
use crate::queues::work::line::{Departure, Fate};
use crate::queues::work::state::Work;
use crate::settings::retry::Requeue;
use crate::traffic::Traffic;
use std::iter::{self, Peekable};
use std::rc::Rc;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Acknowledge,
    Requeue(Requeue),
    /// Dead-letter or drop.
    Reject,
    /// Back to its place, flagged as redelivered. That never counts toward a delivery limit.
    PutBack,
}

/// Who ends a lease.
#[derive(Clone, Copy)]
pub(crate) enum Answerer<'a> {
    Client(ClientKey),
    /// The socket has taken a message that needs no answer.
    Socket {
        who: &'a Principal,
        consumer_tag: &'a str,
    },
    Operator(&'a Principal),
    Nobody,
}

impl<'a> Answerer<'a> {
    /// As far as the client and its subscriber are still there.
    fn actor(self, flow: &'a Flow, key: QueueKey, subscription: Option<Subscription>) -> Actor<'a> {
        match self {
            Self::Client(client) => {
                let queue = flow.queues.body::<Work>(key);
                let subscriber = queue.zip(subscription).and_then(|(queue, it)| queue.subscribers().get(it.subscriber));
                Actor::of(flow.clients.find_principal(client), subscriber.map_or("", |it| &it.terms.tag))
            }
            Self::Socket { who, consumer_tag } => Actor::of(Some(who), consumer_tag),
            Self::Operator(who) => Actor::of(Some(who), ""),
            Self::Nobody => Actor::default(),
        }
    }
}

/// If a lease's queue has been deleted, the message went with it, and nothing is left to do.
#[inline]
pub(crate) fn run(
    flow: &mut Flow,
    by: Answerer,
    verdict: Verdict,
    leases: impl Iterator<Item = Lease>,
    timing: Timing,
) {
    let (mut leases, client) = (leases.peekable(), if let Answerer::Client(client) = by { Some(client) } else { None });
    while let Some(lease) = leases.next() {
        let (key, subscription) = (lease.queue(), lease.subscription());
        if verdict == Verdict::Acknowledge {
            let traffic = Traffic { ack: acknowledge(flow, by, lease, &mut leases), ..Traffic::default() };
            client.into_iter().for_each(|client| count(flow, client, key, traffic));
            continue;
        }
        // In a stream, any answer only returns credit.
        let Some(mut queue) = flow.queues.try_open::<Work>(key) else { continue };
        let departure = match verdict {
            Verdict::Requeue(how) => queue.requeue(lease, how),
            Verdict::Reject => Some(queue.reject(lease)),
            Verdict::PutBack | Verdict::Acknowledge => queue.put_back(lease),
        };
        match departure {
            Some(departure) => {
                let is_told =
                    matches!(departure.fate, Fate::Discard(_)) && history::record::is_wanted(flow, key, false);
                let by = is_told.then(|| Rc::new(by.actor(flow, key, subscription).to_witness()));
                dead_letter::send_off(flow, key, Departure { by, ..departure }, timing);
            }
            None => flow.steps().take(steps::MOVE),
        }
    }
}

/// Ends `first`, and the leases of the same subscriber that follow it in `rest`. Returns how many that was.
#[inline]
fn acknowledge(flow: &mut Flow, by: Answerer, first: Lease, rest: &mut Peekable<impl Iterator<Item = Lease>>) -> u64 {
    let (key, subscription) = (first.queue(), first.subscription());
    let is_alike = |next: &Lease| next.queue() == key && next.subscription() == subscription;
    match flow.queues.get(key).map(|queue| &queue.body) {
        Some(Body::Work(_)) if history::record::is_wanted(flow, key, matches!(by, Answerer::Socket { .. })) => {
            let others = Vec::from_iter(iter::from_fn(|| rest.next_if(is_alike)));
            remember(flow, by, &first, &others);
            flow.queues.open::<Work>(key).acknowledge(first, &mut others.into_iter().peekable())
        }
        Some(Body::Work(_)) => flow.queues.open::<Work>(key).acknowledge(first, rest),
        Some(_) => 1 + iter::from_fn(|| rest.next_if(is_alike)).count() as u64,
        None => 0,
    }
}

#[inline(never)]
fn remember(flow: &mut Flow, by: Answerer, first: &Lease, others: &[Lease]) {
    let exit = if let Answerer::Socket { .. } = by { HistoryExit::AutoAcknowledged } else { HistoryExit::Acknowledged };
    let story = Story { exit, by: by.actor(flow, first.queue(), first.subscription()), ..Story::default() };
    let (account, all) = (story.account(flow), iter::once(first).chain(others).map(Lease::leaving));
    history::record::several(flow, first.queue(), &mut Vec::from_iter(all), account);
}

#[inline]
fn count(flow: &mut Flow, client: ClientKey, key: QueueKey, traffic: Traffic) {
    flow.clients.count(client, traffic);
    if let Some(mut queue) = flow.queues.try_open::<Work>(key) {
        queue.count(traffic);
    } else if let Some(mut stream) = flow.queues.try_open::<Stream>(key) {
        stream.count(traffic);
    }
}
