//! From the broker to the clients: taking its deliveries, and acting on its events.

use crate::channel::state::{Channel, Offer, Traced};
use crate::channel::unacked::{Allowance, queues_of};
use crate::connection::close;
use crate::connection::state::{Connection, Phase};
use crate::outbox::Sender;
use crate::output::Size;
use crate::sessions::Sessions;
use leveret_broker::manage::access;
use leveret_broker::{
    Broker, Budget, ClientKey, Event, Lease, Now, Principal, Recipient, Run, Sink, Transaction, clients,
};
use leveret_store::Ticket;
use std::mem;
use std::rc::Rc;

/// Has the broker do the work that commands have left. Afterwards nothing is owed to any client but confirms.
#[inline]
pub fn run(sessions: &mut Sessions, broker: &mut Broker) {
    while broker.is_busy() || share_room(sessions, broker) || share_output(sessions, broker) {
        match broker.poll_event() {
            Some(event) => handle(sessions, broker, event),
            None => serve(sessions, broker),
        }
    }
}

#[inline]
fn serve(sessions: &mut Sessions, broker: &mut Broker) {
    let (budget, traced) = (broker.budget().clone(), broker.is_tracing().then(Vec::new));
    let mut sink = Deliveries { sessions, now: broker.now(), budget, traced };
    broker.serve(&mut sink);
    if let Some(traced) = sink.traced {
        for delivery in traced {
            let channel = &sessions.channels[delivery.client];
            delivery.report(channel, broker);
        }
    }
}

/// Resumes one consumer that waits for a shared prefetch, and returns whether it did. They go one at a time, since most
/// would find the room taken again.
#[inline]
fn share_room(sessions: &mut Sessions, broker: &mut Broker) -> bool {
    while let Some(&client) = sessions.attention.with_room.last() {
        if let Some(subscription) = sessions.channels.get_mut(client).and_then(|it| it.outstanding.next_to_share()) {
            broker.resume(subscription);
            return true;
        }
        sessions.attention.with_room.pop();
    }
    false
}

/// The same for one that waits for its connection's output to drain.
#[inline]
fn share_output(sessions: &mut Sessions, broker: &mut Broker) -> bool {
    while let Some(&key) = sessions.attention.drained.last() {
        if let Some(subscription) = sessions.connections.get_mut(key).and_then(|it| it.outbox.unpark(broker.budget())) {
            broker.resume(subscription);
            return true;
        }
        sessions.attention.drained.pop();
    }
    false
}

/// The size of the messages for which subscriptions wait, if the budget of output now has room for one.
pub(crate) fn relieved(sessions: &Sessions, broker: &Broker) -> Option<Size> {
    let is_awaited = |size: &Size| !sessions.attention.starved[*size as usize].is_empty();
    Size::ALL.into_iter().filter(is_awaited).find(|size| size.has_room(broker.budget()))
}

/// Resumes the subscriptions that wait for the budget of output, longest waiting first, for as long as it has room.
pub(crate) fn feed_starved(sessions: &mut Sessions, broker: &mut Broker) {
    while let Some(size) = relieved(sessions, broker).filter(|_| !broker.steps().is_spent()) {
        broker.resume(sessions.attention.starved[size as usize].pop_front().expect("one waits"));
        run(sessions, broker);
    }
}

struct Deliveries<'a> {
    sessions: &'a mut Sessions,
    now: Now,
    budget: Budget,
    /// `None` while no virtual host is traced.
    traced: Option<Vec<Traced>>,
}

impl Deliveries<'_> {
    #[inline]
    fn is_reading(&self, channel: &Channel, to: &Recipient) -> bool {
        self.sessions.connections[channel.connection].outbox.takes_delivery(&self.budget, to.is_perishable)
    }
}

impl Sink for Deliveries<'_> {
    fn room(&self, to: &Recipient) -> u32 {
        let channel = &self.sessions.channels[to.client];
        let account = || &self.sessions.connections[channel.connection].account;
        let fits = Size::of(to.head_bytes).is_none_or(|size| size.has_room_for(&self.budget, account()));
        let room = || channel.outstanding.room(to, &self.budget).min(self.sessions.dialects[to.client].room(to));
        if fits && self.is_reading(channel, to) { room() } else { 0 }
    }

    fn park(&mut self, to: &Recipient) {
        let is_reading = self.is_reading(&self.sessions.channels[to.client], to);
        let Sessions { channels, dialects, connections, attention, .. } = &mut *self.sessions;
        let channel = &mut channels[to.client];
        match Size::of(to.head_bytes).filter(|_| is_reading) {
            _ if dialects[to.client].room(to) == 0 => {}
            _ if channel.outstanding.room(to, &self.budget) == 0 => channel.outstanding.park(to),
            None => connections[channel.connection].outbox.parked.push_back(to.subscription),
            Some(size) => {
                attention.starved[size as usize].push_back(to.subscription);
                attention.starved_at = Some(self.now.monotonic_us);
            }
        }
    }

    fn take(&mut self, to: &Recipient, run: &mut Run) {
        let Sessions { channels, dialects, connections, attention, config, .. } = &mut *self.sessions;
        let (channel, budget) = (&mut channels[to.client], &self.budget);
        let (key, outbox) = (channel.connection, &mut connections[channel.connection].outbox);
        let mut out = Sender { key, outbox, attention };
        run.hold().into_iter().for_each(|ticket| out.hold(ticket));
        out.notice();
        if to.terms.is_auto_ack {
            out.outbox.address(Some(to.subscription), &channel.principal, &to.terms.tag);
        }
        channel.outstanding.note_source(to.subscription.queue);
        let (allowance, traced) = (Allowance::new(run, config, self.now), self.traced.as_mut());
        dialects[to.client].deliver(Offer { channel, out, to, allowance, budget, traced }, run);
        outbox.bytes.mark_delivery();
        outbox.recharge(budget);
        channel.outstanding.recharge(budget);
    }
}

fn handle(sessions: &mut Sessions, broker: &mut Broker, event: Event) {
    match event {
        Event::Durable => {
            release_confirms(sessions, broker);
            release_holds(sessions, broker.committed());
            sessions.attention.may_resume |= !sessions.attention.paused.is_empty();
        }
        Event::Progress => sessions.attention.may_resume |= !sessions.attention.paused.is_empty(),
        Event::Answered { client, .. }
        | Event::Committed { client, .. }
        | Event::Reply { client, .. }
        | Event::Cancelled { client, .. } => {
            let client = sessions.deputies.get(client).copied().unwrap_or(client);
            // A channel may have closed in answer to an earlier event.
            if sessions.is_open(client) {
                sessions.protocol_of_channel(client).handle_event(sessions, broker, client, event);
            }
        }
        Event::UserChanged(user) => renew_principals(sessions, broker, &user),
        Event::UserDeleted(user) => {
            close::each(
                sessions,
                broker,
                |connection| connection.user() == Some(&user),
                &format!("user '{user}' is deleted"),
            );
        }
        Event::VhostDeleted { key, name } => {
            let is_in_it = |connection: &Connection| connection.principal().is_some_and(|who| who.vhost() == key);
            close::each(sessions, broker, is_in_it, &format!("vhost '{name}' is deleted"));
            sessions.usage.forget_vhost(key);
        }
    }
}

/// Answers all the publishes that are now safe.
pub(crate) fn release_confirms(sessions: &mut Sessions, broker: &mut Broker) {
    sessions.attention.has_due_confirms = false;
    let mut listed = mem::take(&mut sessions.attention.confirming);
    listed.retain(|&client| {
        sessions.channels.contains_key(client) && {
            let (call, dialect) = sessions.call_any(broker, client);
            dialect.release_confirms(call)
        }
    });
    sessions.attention.confirming = listed;
}

fn release_holds(sessions: &mut Sessions, committed: Ticket) {
    let mut holding = mem::take(&mut sessions.attention.holding);
    holding.retain(|&key| {
        sessions.connections.contains_key(key) && {
            let mut out = sessions.sender(key);
            out.outbox.bytes.release(committed);
            out.notice();
            out.outbox.bytes.is_held()
        }
    });
    sessions.attention.holding = holding;
}

/// Asks after the channels that wait, which must find the queues served.
pub(crate) fn poll_waiting(sessions: &mut Sessions, broker: &mut Broker) {
    for client in mem::take(&mut sessions.attention.waiting) {
        run(sessions, broker);
        if sessions.is_open(client) && sessions.protocol_of_channel(client).poll(sessions, broker, client) {
            sessions.attention.waiting.push(client);
        }
    }
}

/// Whether `who` may read each delivery that the channel holds, and could have made each uncommitted publish.
fn is_allowed(sessions: &Sessions, broker: &Broker, client: ClientKey, who: &Principal) -> bool {
    let transaction = sessions.dialects[client].transaction().map(|(work, _)| work);
    let mut queues = queues_of(&sessions.channels[client].outstanding.unacked);
    queues.extend(transaction.into_iter().flat_map(Transaction::leases).map(Lease::queue));
    queues.into_iter().all(|queue| clients::may_read(broker, who, queue))
        && transaction.is_none_or(|transaction| clients::may_commit(broker, who, transaction))
}

/// Gives a user's open connections the permissions that the user has now. A connection that may no longer be in its
/// virtual host, or holds what it may no longer have, is closed, which requeues its deliveries.
fn renew_principals(sessions: &mut Sessions, broker: &mut Broker, user: &str) {
    for key in Vec::from_iter(sessions.connections.keys()) {
        let connection = &sessions.connections[key];
        let Some(old) = connection.principal().filter(|who| who.user() == user) else { continue };
        let channels = Vec::from_iter(connection.channels.values().copied());
        let renewed = access::principal(broker, user, old.vhost_name());
        let renewed = renewed.map(|who| Rc::new(who.connected(key.into(), connection.peer.endpoints.to_string())));
        let Some(who) = renewed.ok().filter(|who| channels.iter().all(|&it| is_allowed(sessions, broker, it, who)))
        else {
            let reason = format!("user '{user}' has lost a permission in vhost '{}'", old.vhost_name());
            close::force(sessions, broker, key, &reason);
            continue;
        };
        sessions.connections[key].phase = Phase::Open(who.clone());
        for client in channels {
            clients::set_principal(broker, client, who.clone());
            let channel = &mut sessions.channels[client];
            channel.principal = who.clone();
            let forbidden =
                channel.consumers.iter().filter(|(_, it)| !clients::may_read(broker, &who, it.subscription.queue));
            for tag in Vec::from_iter(forbidden.map(|(tag, _)| tag.clone())) {
                handle(sessions, broker, Event::Cancelled { client, tag });
            }
        }
    }
}
