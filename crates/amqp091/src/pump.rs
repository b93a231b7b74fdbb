//! From the broker to the clients: taking its deliveries, and acting on its events.

use crate::channel::deliver::Traced;
use crate::channel::state::Channel;
use crate::channel::unacked::Allowance;
use crate::channel::{consume, deliver, publish, transaction};
use crate::connection::close;
use crate::connection::state::{Connection, Phase};
use crate::fault::{Fault, fault};
use crate::outbox::Sender;
use crate::output::{self, Size};
use crate::sessions::Sessions;
use crate::wire::method::{Arguments, BasicCancel, TxCommit};
use leveret_broker::manage::access;
use leveret_broker::{Broker, Budget, ClientKey, Event, Now, Recipient, Run, Sink, clients};
use leveret_store::Ticket;
use std::mem;
use std::rc::Rc;

/// Has the broker do the work that commands have left. Afterwards nothing is owed to any client but confirms.
#[inline]
pub(crate) fn run(sessions: &mut Sessions, broker: &mut Broker) {
    while broker.is_busy() || share_room(sessions, broker) {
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
        let unsent = self.sessions.connections[channel.connection].outbox.bytes.unsent_bytes();
        unsent < output::unsent_max(&self.budget, to.is_perishable)
    }
}

impl Sink for Deliveries<'_> {
    fn room(&self, to: &Recipient) -> u32 {
        let channel = &self.sessions.channels[to.client];
        let fits = Size::of(to.head_bytes).is_none_or(|size| size.has_room(&self.budget));
        if fits && self.is_reading(channel, to) { channel.outstanding.room(to, &self.budget) } else { 0 }
    }

    fn park(&mut self, to: &Recipient) {
        let is_reading = self.is_reading(&self.sessions.channels[to.client], to);
        let Sessions { channels, connections, attention, .. } = &mut *self.sessions;
        let channel = &mut channels[to.client];
        match Size::of(to.head_bytes).filter(|_| is_reading) {
            _ if channel.outstanding.room(to, &self.budget) == 0 => channel.outstanding.park(to),
            None => connections[channel.connection].outbox.parked.push(to.subscription),
            Some(size) => {
                attention.starved[size as usize].push_back(to.subscription);
                attention.starved_at = Some(self.now.monotonic_us);
            }
        }
    }

    fn take(&mut self, to: &Recipient, run: &mut Run) {
        let Sessions { channels, connections, attention, config, .. } = &mut *self.sessions;
        let channel = &mut channels[to.client];
        let out =
            &mut Sender { key: channel.connection, outbox: &mut connections[channel.connection].outbox, attention };
        let allowance = Allowance::new(run, config, self.now);
        deliver::to_consumer(channel, out, to, run, allowance, &self.budget, self.traced.as_mut());
    }
}

fn handle(sessions: &mut Sessions, broker: &mut Broker, event: Event) {
    // A channel may have closed in answer to an earlier event.
    let is_open =
        |sessions: &Sessions, client| sessions.channels.get(client).is_some_and(|it: &Channel| !it.is_closing);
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
        | Event::Cancelled { client, .. }
            if !is_open(sessions, client) => {}
        Event::Answered { client, receipt } => publish::answer(&mut sessions.call(broker, client), receipt),
        Event::Committed { client, outcome: Ok(commit) } => {
            transaction::finish(&mut sessions.call(broker, client), commit)
        }
        Event::Committed { client, outcome: Err(refusal) } => {
            close::channel(sessions, broker, client, &Fault::from(refusal).in_method(TxCommit::ID));
        }
        Event::Reply { client, message, hold } => deliver::reply(&mut sessions.call(broker, client), &message, hold),
        Event::Cancelled { client, tag } => cancel(sessions, broker, client, &tag),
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

/// Sends each channel one ack for all its publishes that are now safe.
pub(crate) fn release_confirms(sessions: &mut Sessions, broker: &mut Broker) {
    sessions.attention.has_due_confirms = false;
    let mut listed = mem::take(&mut sessions.attention.confirming);
    listed.retain(|&client| {
        sessions.channels.contains_key(client) && publish::release_confirms(&mut sessions.call(broker, client))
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

/// Ends a consumer that its client did not ask to end, and tells a client that can understand that.
fn cancel(sessions: &mut Sessions, broker: &mut Broker, client: ClientKey, tag: &str) {
    let is_told = sessions.connections[sessions.channels[client].connection].peer.capabilities.cancel_notify;
    let mut call = sessions.call(broker, client);
    if consume::stop(&mut call, tag) && is_told {
        call.reply(&BasicCancel { consumer_tag: tag, no_wait: true });
    }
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
        let Some(who) =
            renewed.ok().filter(|who| channels.iter().all(|&it| sessions.channels[it].is_allowed(broker, who)))
        else {
            let fault = fault!(ConnectionForced, "user '{user}' has lost a permission in vhost '{}'", old.vhost_name());
            close::connection(sessions, broker, key, &fault);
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
                cancel(sessions, broker, client, &tag);
            }
        }
    }
}
