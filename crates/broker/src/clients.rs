//! The life of a client, which is whatever publishes in order and gets receipts in order: a channel, or a session.

use crate::access::principal::{Permission, Principal};
use crate::broker::Broker;
use crate::definition::QueueKind;
use crate::flow::clients::Receipts;
use crate::flow::commit::Transaction;
use crate::flow::lost::cause::Explanation;
use crate::flow::route::{self, Publish, check_message_size, find_writable};
use crate::flow::{history, losses};
use crate::keys::{ClientKey, Owner, QueueKey, Subscription, VhostKey};
use crate::names::REPLY_ADDRESS_PREFIX;
use crate::queues::body::{Body, Queue};
use crate::queues::work::state::Work;
use crate::refusal::Result;
use crate::traffic::{Group, Traffic};
use std::rc::Rc;

pub fn attach(broker: &mut Broker, principal: Rc<Principal>, group: Group) -> ClientKey {
    broker.clients.attach(principal, group)
}

/// A further client with the principal and the group of `other`.
pub fn attach_beside(broker: &mut Broker, other: ClientKey) -> ClientKey {
    broker.clients.attach_beside(other)
}

/// From now on the client hears of nothing. Its pending publishes go on, and its pending commits are rolled back.
pub fn close(broker: &mut Broker, client: ClientKey) {
    close_replies(broker, client);
    broker.clients.set_receipts(client, None);
}

/// The client's counts live on in those of its virtual host.
pub fn detach(broker: &mut Broker, client: ClientKey) {
    close_replies(broker, client);
    broker.clients.detach(client);
}

/// Unless a connection ends with a close handshake, what it has lately been sent without owing an answer is in doubt.
pub fn end_connection(broker: &mut Broker, owner: Owner, has_shaken_hands: bool) {
    history::trim::end_connection(&mut broker.flow(), owner, has_shaken_hands);
}

/// After [`Event::UserChanged`](crate::Event::UserChanged).
pub fn set_principal(broker: &mut Broker, client: ClientKey, principal: Rc<Principal>) {
    broker.clients.set_principal(client, principal);
}

pub fn set_receipts(broker: &mut Broker, client: ClientKey, receipts: Receipts) {
    broker.clients.set_receipts(client, Some(receipts));
}

/// Whether a publish or a commit of the client has yet to be answered by an event.
#[inline]
pub fn has_pending(broker: &Broker, client: ClientKey) -> bool {
    broker.clients.has_pending(client)
}

/// Whether the publish, as the bindings are now, could end as a return or as a direct reply. Its body does not matter.
pub fn may_come_back(broker: &Broker, client: ClientKey, publish: Publish) -> bool {
    let targets = route::look_ahead(&broker.catalog, broker.clients.principal(client), publish);
    targets.is_some_and(|targets| targets.may_come_back(publish.is_mandatory))
}

pub fn traffic(broker: &Broker, client: ClientKey) -> Traffic {
    broker.clients.traffic(client)
}

/// Gives the client an address for direct replies, which come as [`Event::Reply`](crate::Event::Reply).
pub fn open_replies(broker: &mut Broker, client: ClientKey) -> String {
    let address = broker.tokens.name(REPLY_ADDRESS_PREFIX);
    broker.catalog.add_replier(broker.clients.principal(client).vhost(), &address, client);
    broker.clients.set_reply_address(client, Some(address.as_str().into()));
    address
}

pub fn close_replies(broker: &mut Broker, client: ClientKey) {
    if let Some(address) = broker.clients.set_reply_address(client, None) {
        broker.catalog.remove_replier(broker.clients.principal(client).vhost(), &address);
    }
}

/// While a client is not reading, its direct replies are dropped, since they have no queue to wait in.
pub fn set_reading(broker: &mut Broker, client: ClientKey, is_reading: bool) {
    broker.clients.set_reading(client, is_reading);
}

/// Whether a client of the virtual host waits for direct replies at this address.
pub fn awaits_replies(broker: &Broker, who: &Principal, address: &str) -> bool {
    broker.catalog[who.vhost()].repliers.contains_key(address)
}

/// Counts a direct reply that its session had no credit for, and now never will.
pub fn count_undelivered_reply(broker: &mut Broker, client: ClientKey) {
    let vhost = broker.clients.principal(client).vhost();
    if broker.catalog.get_vhost(vhost).is_some() {
        losses::undelivered(&mut broker.flow(), vhost, "", &Explanation::UNDELIVERED);
    }
}

/// Counts a publish that its session had to discard, since its client had just closed.
pub fn count_late_publish(broker: &mut Broker, who: &Principal, exchange: &str) {
    count_discarded(broker, who, exchange, &Explanation::AFTER_CLOSE);
}

/// As [`count_late_publish`], if it is not known where the message was to go, or there is no such exchange.
pub fn count_late_at(broker: &mut Broker, vhost: VhostKey) {
    losses::undelivered(&mut broker.flow(), vhost, "", &Explanation::AFTER_CLOSE);
}

/// As [`count_late_publish`], for one whose client has gone while it was blocked.
pub fn count_unread_publish(broker: &mut Broker, who: &Principal, exchange: &str) {
    count_discarded(broker, who, exchange, &Explanation::UNREAD);
}

/// As [`count_unread_publish`], if it is not known where the message was to go.
pub fn count_unread_at(broker: &mut Broker, vhost: VhostKey) {
    losses::undelivered(&mut broker.flow(), vhost, "", &Explanation::UNREAD);
}

fn count_discarded(broker: &mut Broker, who: &Principal, exchange: &str, why: &Explanation) {
    if who.authorize(Permission::Write, who.exchange(exchange)).is_ok()
        && broker.catalog.find_exchange(who, exchange).is_ok()
    {
        losses::undelivered(&mut broker.flow(), who.vhost(), exchange, why);
    }
}

/// Refuses what every publish to this exchange would be refused for.
pub fn check_writable(broker: &Broker, who: &Principal, exchange: &str) -> Result<()> {
    find_writable(&broker.catalog, who, exchange.as_bytes()).map(drop)
}

/// For a session that learns the size of a message before it has the body.
pub fn check_size(broker: &Broker, body_bytes: u64) -> Result<()> {
    check_message_size(body_bytes, broker.config.message_bytes_max)
}

/// A name that nobody can guess.
pub fn unique_name(broker: &mut Broker, prefix: &str) -> String {
    broker.tokens.name(prefix)
}

/// What a session must know of a queue before it takes messages from it.
#[derive(Debug, Clone, Copy)]
pub struct Readable {
    pub key: QueueKey,
    pub kind: QueueKind,
    pub has_single_active_consumer: bool,
    /// About the size of the next message.
    pub head_bytes: u64,
}

/// The queue of this name, if the client may read it.
pub fn readable_queue(broker: &Broker, client: ClientKey, name: &str) -> Result<Readable> {
    let key = broker.catalog.readable_queue(broker.clients.principal(client), name)?;
    let settings = &broker.catalog[key].settings;
    let head_bytes = broker.queues.body::<Work>(key).map_or(0, Work::head_bytes);
    Ok(Readable { key, kind: settings.kind, has_single_active_consumer: settings.single_active_consumer, head_bytes })
}

/// Whether the subscriber's queue has a message that it would get soon if it had room, perhaps after a read from the store.
pub fn has_more_for(broker: &Broker, Subscription { queue, subscriber }: Subscription) -> bool {
    match broker.queues.get(queue) {
        Some(Queue { common, body: Body::Work(work) }) => common.damage().is_none() && work.has_more_for(subscriber),
        Some(Queue { common, body: Body::Stream(stream) }) => stream.has_more_for(subscriber, common.next_number()),
        _ => false,
    }
}

/// How many messages a work queue has ready.
pub fn ready_count(broker: &Broker, queue: QueueKey) -> u64 {
    broker.queues.get(queue).map_or(0, |queue| queue.body.depth().ready)
}

/// Whether messages are on their way back to the queue of this name, so that it cannot be counted or purged yet.
pub fn awaits_return(broker: &Broker, who: &Principal, queue: &str) -> bool {
    let key = broker.catalog.find_queue(who, queue).ok();
    key.and_then(|key| broker.queues.body::<Work>(key)).is_some_and(Work::has_return_under_way)
}

/// Whether `who` may read a queue, which is taken for granted if the queue is gone.
pub fn may_read(broker: &Broker, who: &Principal, queue: QueueKey) -> bool {
    let queue = broker.queues.get(queue);
    queue.is_none_or(|queue| who.may(Permission::Read, queue.common.name()))
}

/// Whether `who` could have made each of a transaction's publishes.
pub fn may_commit(broker: &Broker, who: &Principal, transaction: &Transaction) -> bool {
    transaction.is_allowed(&broker.catalog, who)
}
