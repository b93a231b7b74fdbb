//! From what a publisher sent to a message that has been checked and knows its targets. Nothing is queued here.

use crate::access::principal::{Permission, Principal};
use crate::catalog::routing::detours::{Detours, Passage};
use crate::catalog::routing::router::{Targets, forward, route};
use crate::catalog::state::Catalog;
use crate::conditions::Now;
use crate::flow::route_cache::{Hop, KnownExchange, Publisher};
use crate::keys::{ClientKey, ExchangeKey, QueueKey, VhostKey};
use crate::message::annotations::Annotations;
use crate::message::envelope::Envelope;
use crate::message::new::{NewMessage, Traits, parse_expiration};
use crate::names::REPLY_QUEUE;
use crate::refusal::{Result, refuse};
use crate::traffic::ExchangeTraffic;
use leveret_codec::{Array, Message, MessageParts, Properties, TableBuf};
use std::mem;
use std::rc::Rc;

/// A message as its publisher sent it.
#[derive(Clone, Copy)]
pub struct Publish<'a> {
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
    /// As [`Properties::parse`] reads them.
    pub properties: &'a [u8],
    pub body: &'a [u8],
    /// What its protocol needs to deliver the message as it came. The broker keeps it, and never reads it.
    pub original: &'a [u8],
    /// Whether the publisher wants the message back if it reaches nothing.
    pub is_mandatory: bool,
}

impl<'a> Publish<'a> {
    /// With no properties and no body.
    pub fn bare(exchange: &'a [u8], routing_key: &'a [u8]) -> Self {
        Self { exchange, routing_key, properties: &[0, 0], body: &[], original: &[], is_mandatory: false }
    }
}

/// A message that has been checked and routed.
pub struct Routed {
    pub(crate) vhost: VhostKey,
    pub(crate) exchange: ExchangeKey,
    pub(crate) new: NewMessage,
    pub(crate) targets: Targets,
    pub(crate) is_mandatory: bool,
    /// Of the catalog, when the targets were last known to exist.
    version: u64,
}

impl Routed {
    /// For a message that the broker already holds.
    pub(crate) fn held(catalog: &Catalog, exchange: ExchangeKey, message: Message, passage: Passage) -> Self {
        // A delayed message was counted when it was published, unless another exchange passed it on.
        let is_counted_in = matches!(passage, Passage::Publish)
            && message.parts().exchange == catalog[exchange].definition.name.as_bytes();
        let (vhost, targets) = (catalog[exchange].vhost, forward(catalog, exchange, &message, passage, is_counted_in));
        Self { vhost, exchange, new: NewMessage::of(message), targets, is_mandatory: false, version: catalog.version() }
    }

    #[inline]
    pub fn is_unroutable(&self) -> bool {
        self.targets.is_empty()
    }

    /// The memory that holding this takes.
    pub(crate) fn footprint(&self) -> u64 {
        let detours_bytes = if self.targets.detours.is_some() { Detours::BYTES } else { 0 };
        self.new.message.footprint() + size_of::<Self>() as u64 + detours_bytes
    }

    /// `None` unless it reaches exactly one.
    #[inline]
    pub fn sole_queue(&self) -> Option<QueueKey> {
        if let [only] = *self.targets.queues { Some(only) } else { None }
    }

    /// Forgets the targets that have been deleted since the message was routed.
    #[inline]
    pub(crate) fn refresh(&mut self, catalog: &Catalog) {
        if mem::replace(&mut self.version, catalog.version()) != self.version {
            self.targets.forget_deleted(catalog);
        }
    }

    /// Whether the message goes to the end of ordinary queues, so that its fate does not depend on their being served first.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.targets.detours.is_none()
            && !self.targets.has_tight_queue
            && self.new.priority == 0
            && self.new.ttl_us != Some(0)
    }

    /// Marks the exchange as used without confirms, for the doctor to warn of. A reply to a temporary queue is exempt,
    /// since its requester notices a loss.
    #[inline]
    pub(crate) fn note_unconfirmed(&self, catalog: &Catalog, client: ClientKey) {
        let Some(exchange) = catalog.get_exchange(self.exchange) else { return };
        let is_reply = || {
            let is_temporary = |&queue: &QueueKey| catalog[queue].is_temporary();
            exchange.is_default() && !self.targets.is_empty() && self.targets.queues.iter().all(is_temporary)
        };
        if exchange.unconfirmed_publisher.get() != Some(client) && !is_reply() {
            exchange.unconfirmed_publisher.set(Some(client));
        }
    }
}

#[inline]
pub(crate) fn check_message_size(body_bytes: u64, max: u64) -> Result<()> {
    if body_bytes > max {
        refuse!(PreconditionFailed, "message size {body_bytes} is larger than configured max size {max}");
    }
    Ok(())
}

#[inline(always)]
pub(crate) fn publish(
    catalog: &Catalog,
    publisher: Publisher,
    publish: Publish,
    bytes_max: u64,
    now: Now,
) -> Result<Routed> {
    let Publish { exchange, routing_key, properties, body, original, is_mandatory } = publish;
    let (who, parsed) = (publisher.principal, Properties::parse(properties)?);
    let (Properties { headers, priority, reply_to, expiration, user_id, .. }, traits) = (parsed, Traits::of(&parsed));
    check_message_size(body.len() as u64, bytes_max)?;
    let known = publisher.routes.exchange(catalog.version(), exchange, || find_writable(catalog, who, exchange))?;
    let (first, cached) = (&catalog[known.key], known.targets(routing_key));
    if cached.is_none() {
        who.authorize_topic(Permission::Write, &first.definition, routing_key)?;
    }
    who.authorize_user_id(user_id)?;
    let ttl_us = expiration.map(parse_expiration).transpose()?;

    let parts = MessageParts { received_at: now.wall_us, exchange, routing_key, annotations: &[], properties, body };
    let has_copies = headers.is_some_and(|headers| headers.iter().any(|(name, _)| matches!(name, b"CC" | b"BCC")));
    let (message, targets) = match cached {
        Some(targets) if !has_copies && reply_to != Some(REPLY_QUEUE.as_bytes()) => {
            count_hops(catalog, known.hops());
            (with_original(parts, original), targets)
        }
        _ => route_afresh(catalog, who, known, publish, now, publisher.reply_address)?,
    };
    first.count(ExchangeTraffic { publish_in: 1, publish_out: targets.queues.len() as u64, ..Default::default() });
    let new = NewMessage { message, body_bytes: body.len() as u32, priority: priority.unwrap_or(0), ttl_us, traits };
    Ok(Routed { vhost: who.vhost(), exchange: known.key, new, targets, is_mandatory, version: catalog.version() })
}

/// Where a publish would go. It counts nothing. `None` if the publish would be refused.
pub(crate) fn look_ahead(catalog: &Catalog, who: &Principal, publish: Publish) -> Option<Targets> {
    let (exchange, properties) =
        (find_writable(catalog, who, publish.exchange).ok()?, &Properties::parse(publish.properties).ok()?);
    let envelope = &Envelope::parse(publish.routing_key, properties).ok()?;
    Some(route(catalog, exchange, envelope, Passage::Publish, &mut |_, _| {}))
}

/// For a message whose route is not cached, or that must be rewritten.
#[inline(never)]
fn route_afresh(
    catalog: &Catalog,
    who: &Rc<Principal>,
    known: &mut KnownExchange,
    Publish { exchange, routing_key, properties, body, original, is_mandatory }: Publish,
    now: Now,
    reply_address: Option<&str>,
) -> Result<(Message, Targets)> {
    let (parsed, first) = (&Properties::parse(properties)?, &catalog[known.key].definition);
    let envelope = &Envelope::parse(routing_key, parsed)?;
    // Unchecked, a copy would reach whatever topic its publisher may not write.
    envelope.further_keys().try_for_each(|key| who.authorize_topic(Permission::Write, first, key))?;
    let bcc = parsed.headers.and_then(|headers| headers.get("BCC")).map(|_| envelope.bcc);
    let parts = MessageParts { received_at: now.wall_us, exchange, routing_key, annotations: &[], properties, body };
    let message = for_queues(parts, original, parsed, bcc, reply_address)?;
    Ok((message, find_targets(catalog, who, known, envelope, is_mandatory)?))
}

#[inline(always)]
fn with_original(parts: MessageParts, original: &[u8]) -> Message {
    if original.is_empty() {
        Message::new(parts)
    } else {
        Annotations { original, ..Annotations::default() }.attach(parts)
    }
}

#[inline]
fn count_hops(catalog: &Catalog, hops: &[Hop]) {
    hops.iter().for_each(|hop| catalog[hop.exchange].count_forwarded(1, hop.matches.into()));
}

pub(crate) fn find_writable(catalog: &Catalog, who: &Principal, name: &[u8]) -> Result<ExchangeKey> {
    let name = str::from_utf8(name).map_err(|_| who.exchange(&String::from_utf8_lossy(name)).not_found())?;
    who.authorize(Permission::Write, who.exchange(name))?;
    let key = catalog.find_exchange(who, name)?;
    if catalog[key].definition.internal {
        refuse!(AccessRefused, "cannot publish to internal {}", who.exchange(name));
    }
    Ok(key)
}

/// The message as consumers may see it: with no `BCC` header, and with its publisher's address for a direct reply.
#[inline]
fn for_queues(
    parts: MessageParts,
    original: &[u8],
    parsed: &Properties,
    bcc: Option<Array>,
    reply_address: Option<&str>,
) -> Result<Message> {
    let wants_reply = parsed.reply_to == Some(REPLY_QUEUE.as_bytes());
    if !wants_reply && bcc.is_none() {
        return Ok(with_original(parts, original));
    }
    let reply_to = match reply_address {
        _ if !wants_reply => parsed.reply_to,
        Some(address) => Some(address.as_bytes()),
        None => refuse!(PreconditionFailed, "fast reply consumer does not exist"),
    };
    let headers = parsed.headers.map(|headers| headers.without(&["BCC"]));
    let properties = &Properties { headers: headers.as_ref().map(TableBuf::view), reply_to, ..*parsed }.encode();
    Ok(Annotations { bcc: bcc.unwrap_or_default(), original, ..Annotations::default() }
        .attach(MessageParts { properties, ..parts }))
}

/// Routes a message, and has `known` remember the route if the routing key alone decided it.
fn find_targets(
    catalog: &Catalog,
    who: &Rc<Principal>,
    known: &mut KnownExchange,
    envelope: &Envelope,
    is_mandatory: bool,
) -> Result<Targets> {
    let mut goes_by_key = envelope.cc.is_empty() && envelope.bcc.is_empty();
    let mut hops = Vec::new();
    let mut targets = route(catalog, known.key, envelope, Passage::Publish, &mut |key, matched| {
        hops.extend((key != known.key).then_some(Hop { exchange: key, matches: matched.len() as u32 }));
        // The next message may have a delay, although this one has none.
        goes_by_key &= catalog[key].matcher.goes_by_key() && !catalog[key].settings.is_delayed;
    });
    count_hops(catalog, &hops);
    let Some(detours) = &mut targets.detours else {
        if goes_by_key {
            known.remember(envelope.routing_key, &targets, hops);
        }
        return Ok(targets);
    };
    detours.fault.take().map_or(Ok(()), Err)?;
    detours.canceller = (!detours.cancels.is_empty()).then(|| who.clone());
    if is_mandatory && targets.queues.is_empty() && !detours.schedules.is_empty() {
        let later = route(catalog, known.key, envelope, Passage::Probe, &mut |_, _| {});
        if later.is_empty() {
            detours.schedules.clear();
            (detours.is_turned_back, targets.dead_end) = (true, later.dead_end);
        }
    }
    Ok(targets)
}
