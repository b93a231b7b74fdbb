//! Channels: the methods that clients call on them, and the state that those leave behind.

mod confirm;
mod consume;
mod declare;
mod deliver;
mod dispatch;
mod get;
mod manage;
mod publish;
mod reply_to;
mod transaction;
mod unacked;

pub(crate) use deliver::Recipient;
pub(crate) use publish::{Routed, copy_keys, parse_expiration};
pub(crate) use reply_to::REPLY_ADDRESS_PREFIX;

use crate::access::Actor;
use crate::error::Refusal;
use crate::queue::{Requeue, Verdict};
use crate::traffic::Traffic;
use crate::{ChannelKey, ConnectionKey, ConsumerKey, Engine, Map};
use leveret_store::Ticket;
use leveret_wire::method::{Arguments, ChannelClose};
use leveret_wire::{Method, MethodId};
use std::rc::Rc;

/// Each unacknowledged message costs memory, even without its body. Past this many, deliveries wait as at a prefetch.
pub(crate) const UNACKED_MAX: u32 = 1_000_000;

pub(crate) struct Channel {
    pub connection: ConnectionKey,
    pub number: u16,
    pub actor: Rc<Actor>,
    /// The broker has sent `channel.close`, and ignores all but the answer.
    pub is_closing: bool,
    /// A publish whose content is still arriving.
    pub incoming: Option<Box<publish::Incoming>>,
    /// How many of its publishes and commits wait for a look-up.
    pub screened: u32,
    mode: Mode,

    consumers: Map<Box<str>, ConsumerKey>,
    reply_consumer: Option<Box<reply_to::ReplyConsumer>>,
    /// What an empty queue name stands for.
    last_declared_queue: Option<Box<str>>,

    last_delivery_tag: u64,
    unacked: unacked::Unacked,
    /// No open delivery times out before this.
    first_deadline: u64,
    /// The prefetch of consumers started from now on, and the one that all share. 0 means no limit.
    consumer_prefetch: u16,
    shared_prefetch: u16,
    /// Open deliveries to consumers, and those of them that count toward `shared_prefetch`.
    consumer_unacked: u32,
    shared_unacked: u32,
    /// Consumers that wait for the channel to have room.
    pub waiting: Vec<ConsumerKey>,
    pub traffic: Traffic,
}

enum Mode {
    Plain,
    Confirm(confirm::Confirms),
    Transaction(Box<transaction::Transaction>),
}

/// Whether a method was carried out, or must be tried again with its connection's input paused until then.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    Done,
    Wait,
}

impl Channel {
    pub fn new(connection: ConnectionKey, number: u16, actor: Rc<Actor>) -> Self {
        Self {
            connection,
            number,
            actor,
            is_closing: false,
            incoming: None,
            screened: 0,
            mode: Mode::Plain,
            consumers: Map::default(),
            reply_consumer: None,
            last_declared_queue: None,
            last_delivery_tag: 0,
            unacked: Default::default(),
            first_deadline: u64::MAX,
            consumer_prefetch: 0,
            shared_prefetch: 0,
            consumer_unacked: 0,
            shared_unacked: 0,
            waiting: Vec::new(),
            traffic: Traffic::default(),
        }
    }

    /// Whether a method must wait for the publishes that are being screened. Later publishes line up behind those,
    /// and answers to deliveries do not depend on them, unless a transaction holds both.
    #[inline]
    pub fn must_wait(&self, method: &Method) -> bool {
        use Method::{BasicAck, BasicNack, BasicPublish, BasicReject};
        self.screened > 0
            && (matches!(self.mode, Mode::Transaction(_))
                || !matches!(method, BasicPublish(_) | BasicAck(_) | BasicNack(_) | BasicReject(_)))
    }

    #[inline]
    pub fn is_confirming(&self) -> bool {
        matches!(self.mode, Mode::Confirm(_))
    }

    /// Whether its publisher can learn that a message is safe.
    #[inline]
    pub fn gives_receipts(&self) -> bool {
        !matches!(self.mode, Mode::Plain)
    }

    /// How many more deliveries a consumer may leave unacknowledged here.
    #[inline]
    pub fn room(&self, shares_prefetch: bool) -> u32 {
        match self.shared_prefetch {
            shared @ 1.. if shares_prefetch => u32::from(shared).saturating_sub(self.shared_unacked),
            _ => UNACKED_MAX.saturating_sub(self.consumer_unacked),
        }
    }

    pub fn forget_consumer(&mut self, tag: &str) {
        self.consumers.swap_remove(tag);
    }
}

impl Engine {
    #[inline]
    fn reply(&mut self, key: ChannelKey, method: &impl Arguments) {
        let Channel { connection, number, .. } = self.channels[key];
        self.send(connection, number, method);
    }

    /// Replies once `ticket` is committed, unless the client asked for no reply.
    fn reply_after(&mut self, key: ChannelKey, ticket: Ticket, no_wait: bool, method: &impl Arguments) {
        if !no_wait {
            self.hold_output(self.channels[key].connection, ticket);
            self.reply(key, method);
        }
    }

    /// Closes the channel over a client's mistake, or the whole connection if the code calls for that.
    pub(crate) fn fail_channel(&mut self, key: ChannelKey, refusal: &Refusal, cause: MethodId) {
        let Channel { connection, number, .. } = self.channels[key];
        if refusal.code.closes_connection() {
            return self.fail_connection(connection, refusal, cause);
        }
        tracing::warn!("closing channel {number} of {}: {:?}", self.connections[connection], refusal.to_string());
        self.vacate_channels(&[key], Requeue::Failed);
        self.channels[key].is_closing = true;
        let (text, MethodId { class, method }) = (refusal.reply_text(), cause);
        self.reply(key, &ChannelClose { code: refusal.code as u16, text: text.as_bytes(), class, method });
    }

    /// Sends the confirms that these channels are owed, cancels their consumers and requeues what they hold.
    pub(crate) fn vacate_channels(&mut self, keys: &[ChannelKey], how: Requeue) {
        for &key in keys {
            self.flush_confirms(key);
            self.roll_back(key);
            self.cancel_reply_consumer(key);
            self.channels[key].incoming = None;
            for consumer in std::mem::take(&mut self.channels[key].consumers).into_values() {
                self.remove_consumer(consumer);
            }
        }
        keys.iter().for_each(|&key| self.requeue_unacked(key, how));
    }

    fn requeue_unacked(&mut self, key: ChannelKey, how: Requeue) {
        while let Some(delivery) = self.channels[key].unacked.take_oldest(u64::MAX) {
            self.finish_delivery(key, delivery, Verdict::Requeue(how));
        }
    }
}
