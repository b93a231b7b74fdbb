//! From an exchange and a message to the queues that get it.

mod detours;
mod hash;
mod headers;
mod matcher;
mod topic;

pub(crate) use detours::{Detours, Passage};
pub(crate) use matcher::Matcher;
pub(crate) use topic::words;

use crate::channel::REPLY_ADDRESS_PREFIX;
use crate::queue::Annotations;
use crate::{ChannelKey, Engine, ExchangeKey, Map, QueueKey};
use leveret_store::Message;
use leveret_wire::{Array, Properties, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Destination {
    Queue(QueueKey),
    Exchange(ExchangeKey),
}

/// The destinations of one key or pattern, each with its number of bindings, which may differ in their arguments.
#[derive(Default)]
pub(crate) struct Destinations {
    bindings: Map<Destination, u32>,
    /// Of the last message that matched.
    stamp: u64,
}

impl Destinations {
    fn add(&mut self, destination: Destination) {
        *self.bindings.entry(destination).or_default() += 1;
    }

    fn remove(&mut self, destination: Destination) {
        let bindings = self.bindings.get_mut(&destination).expect("it was added");
        *bindings -= 1;
        if *bindings == 0 {
            self.bindings.swap_remove(&destination);
        }
    }

    fn is_empty(&self) -> bool {
        self.bindings.is_empty()
    }

    /// Once for a message, however many of its keys lead here.
    #[inline]
    fn append_to(&mut self, found: &mut Vec<Destination>, stamp: u64) {
        if std::mem::replace(&mut self.stamp, stamp) != stamp {
            found.extend(self.bindings.keys());
        }
    }
}

/// The parts of a message that routing looks at.
pub(crate) struct Envelope<'a> {
    pub routing_key: &'a [u8],
    pub cc: Array<'a>,
    pub bcc: Array<'a>,
    pub properties: &'a Properties<'a>,
}

impl<'a> Envelope<'a> {
    #[inline]
    pub fn for_each_key(&self, mut visit: impl FnMut(&'a [u8])) {
        visit(self.routing_key);
        if !(self.cc.is_empty() && self.bcc.is_empty()) {
            self.cc.iter().chain(self.bcc.iter()).filter_map(Value::as_string).for_each(visit);
        }
    }
}

/// For a message that the broker already holds.
pub(crate) fn with_envelope<T>(message: &Message, look: impl FnOnce(&Envelope) -> T) -> T {
    let parts = message.parts();
    let properties = Properties::parse(parts.properties).expect("checked when it was published");
    let Annotations { bcc, rerouted, .. } = Annotations::parse(parts.annotations);
    let cc = properties.headers.and_then(|headers| headers.get("CC")).and_then(Value::as_array);
    let cc = cc.filter(|_| !rerouted).unwrap_or_default();
    look(&Envelope { routing_key: parts.routing_key, cc, bcc, properties: &properties })
}

/// Where a message goes. Each place appears once.
#[derive(Default)]
pub(crate) struct Targets {
    pub queues: Vec<QueueKey>,
    /// Channels that wait for a direct reply.
    pub repliers: Vec<ChannelKey>,
    /// `None` for most messages, which thus pay nothing for them.
    pub detours: Option<Box<Detours>>,
    /// An exchange in which nothing matched, and that had no alternate to try.
    pub dead_end: Option<ExchangeKey>,
}

impl Targets {
    pub fn is_empty(&self) -> bool {
        self.queues.is_empty() && self.repliers.is_empty() && self.schedules().is_empty()
    }

    #[inline]
    pub fn schedules(&self) -> &[ExchangeKey] {
        self.detours.as_ref().map_or(&[], |detours| &detours.schedules)
    }
}

/// Buffers kept from one message to the next, so that routing allocates nothing.
#[derive(Default)]
pub(crate) struct Router {
    /// Rises with each message. A queue or an exchange that carries it has been reached already.
    stamp: u64,
    pending: Vec<ExchangeKey>,
    matched: Vec<Destination>,
    spare: Targets,
}

impl Router {
    #[inline]
    pub fn recycle(&mut self, mut targets: Targets) {
        targets.queues.clear();
        targets.repliers.clear();
        (targets.detours, targets.dead_end) = (None, None);
        self.spare = targets;
    }
}

impl Engine {
    /// Routes a message that the broker already holds.
    pub(crate) fn route_message(&mut self, first: ExchangeKey, message: &Message, passage: Passage) -> Targets {
        with_envelope(message, |envelope| self.route(first, envelope, passage))
    }

    #[inline]
    pub(crate) fn route(&mut self, first: ExchangeKey, envelope: &Envelope, passage: Passage) -> Targets {
        self.route_observed(first, envelope, passage, |_, _| {})
    }

    /// Visits each exchange once, so loops of bindings or alternates end. `observe` is told what matched in each.
    pub(crate) fn route_observed(
        &mut self,
        first: ExchangeKey,
        envelope: &Envelope,
        passage: Passage,
        mut observe: impl FnMut(ExchangeKey, &[Destination]),
    ) -> Targets {
        let Router { stamp, pending, matched, spare } = &mut self.router;
        let mut targets = std::mem::take(spare);
        *stamp += 1;
        pending.push(first);
        while let Some(key) = pending.pop() {
            let exchange = &mut self.exchanges[key];
            if std::mem::replace(&mut exchange.route_stamp, *stamp) == *stamp {
                continue;
            }
            if (exchange.is_delayed || exchange.deduplication.is_some())
                && !passage.passes(key, exchange, envelope, &mut targets.detours)
            {
                continue;
            }
            let vhost = &self.vhosts[exchange.vhost];
            if exchange.definition.name.is_empty() {
                envelope.for_each_key(|key| match str::from_utf8(key) {
                    Ok(address) if address.starts_with(REPLY_ADDRESS_PREFIX) => {
                        let channel = self.reply_addresses.get(address).filter(|channel| {
                            self.channels[**channel].actor.vhost == exchange.vhost
                                && !targets.repliers.contains(channel)
                        });
                        targets.repliers.extend(channel);
                    }
                    Ok(name) => matched.extend(vhost.queues.get(name).map(|&queue| Destination::Queue(queue))),
                    Err(_) => {}
                });
            } else {
                exchange.matcher.find(envelope, *stamp, matched);
            }
            observe(key, matched);
            if matched.is_empty() {
                match exchange.alternate.as_deref().and_then(|name| vhost.exchanges.get(name)) {
                    Some(&alternate) => pending.push(alternate),
                    None => targets.dead_end = Some(key),
                }
            }
            for destination in matched.drain(..) {
                match destination {
                    Destination::Exchange(next) => pending.push(next),
                    Destination::Queue(key) => {
                        let queue = &mut self.queues[key];
                        if std::mem::replace(&mut queue.route_stamp, *stamp) != *stamp {
                            targets.queues.push(key);
                            if queue.settings.deduplication.is_some() {
                                passage.note_filter(destination, &mut targets.detours);
                            }
                        }
                    }
                }
            }
        }
        targets
    }
}
