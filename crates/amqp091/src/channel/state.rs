//! What is kept for one channel, and all that one of its methods may touch.

use crate::channel::confirms::Confirms;
use crate::channel::incoming::Incoming;
use crate::channel::outstanding::Outstanding;
use crate::channel::unacked::{Stub, queues_of};
use crate::config::AmqpConfig;
use crate::fault::{Result, fail, fault};
use crate::intake::{Account, Holding};
use crate::outbox::Sender;
use crate::peer::ConnectionKey;
use crate::wire::method::{Arguments, Method};
use leveret_broker::{Broker, Charge, ClientKey, Lease, Map, Principal, Subscription, Tap, Transaction, clients};
use leveret_store::Ticket;
use std::rc::Rc;

pub(crate) enum Mode {
    Plain,
    Confirm(Confirms),
    Transaction(Box<OpenTransaction>),
}

#[derive(Default)]
pub(crate) struct OpenTransaction {
    pub work: Transaction,
    pub holding: Holding,
    /// For each lease in `work`, in the same order. They stay here while the broker decides a commit.
    pub(super) stubs: Vec<Stub>,
}

impl OpenTransaction {
    /// The connection that holds most is never paused, so all its transactions together need a limit too.
    pub fn check_beside_others(&self, account: &Account, broker: &Broker, config: &AmqpConfig) -> Result<()> {
        let max = config.unfinished_bytes_max.max(broker.config().transaction_bytes_max);
        if account.transaction_bytes_beside(&self.holding) + self.work.bytes() > max {
            fail!(
                PreconditionFailed,
                "the open transactions of this connection are larger than the limit of {max} bytes"
            );
        }
        Ok(())
    }
}

pub(crate) struct Consumer {
    pub subscription: Subscription,
    /// 0 for no limit.
    pub prefetch: u16,
    pub _charge: Charge,
}

pub(crate) struct Channel {
    pub client: ClientKey,
    pub connection: ConnectionKey,
    pub number: u16,
    pub principal: Rc<Principal>,
    /// The channel has given up all that it held. If the broker closed it, it ignores all but the answer.
    pub is_closing: bool,
    /// A publish whose content is still arriving.
    pub incoming: Option<Box<Incoming>>,
    pub mode: Mode,
    /// By tag.
    pub consumers: Map<Box<str>, Consumer>,
    /// The prefetch of consumers that start from now on, or 0 for no limit.
    pub consumer_prefetch: u16,
    /// The tag of the consumer of direct replies.
    pub(super) reply_tag: Option<Box<str>>,
    /// What an empty queue name stands for.
    pub(super) last_declared_queue: Option<Box<str>>,
    pub outstanding: Outstanding,
    _charge: Charge,
}

impl Channel {
    pub fn new(
        client: ClientKey,
        connection: ConnectionKey,
        number: u16,
        principal: Rc<Principal>,
        charge: Charge,
    ) -> Self {
        Self {
            client,
            connection,
            number,
            principal,
            is_closing: false,
            incoming: None,
            mode: Mode::Plain,
            consumers: Map::default(),
            consumer_prefetch: 0,
            reply_tag: None,
            last_declared_queue: None,
            outstanding: Outstanding::default(),
            _charge: charge,
        }
    }

    pub fn tap(&self) -> Tap<'_> {
        Tap { who: &self.principal, channel: self.number }
    }

    #[inline]
    pub fn transaction(&self) -> Option<&OpenTransaction> {
        if let Mode::Transaction(open) = &self.mode { Some(open) } else { None }
    }

    /// Whether a method must wait for the channel's pending publishes. Later publishes line up behind those, and answers
    /// to deliveries do not depend on them, unless a transaction holds both.
    #[inline]
    pub fn must_wait(&self, broker: &Broker, method: &Method) -> bool {
        let may_pass = matches!(
            method,
            Method::BasicPublish(_) | Method::BasicAck(_) | Method::BasicNack(_) | Method::BasicReject(_)
        );
        (!may_pass || self.transaction().is_some()) && self.is_pending(broker)
    }

    /// Whether a publish, a commit or an answer has yet to take effect.
    #[inline]
    pub fn is_pending(&self, broker: &Broker) -> bool {
        clients::has_pending(broker, self.client) || self.outstanding.settlements > 0
    }

    /// An empty name stands for the queue last declared on the channel.
    pub fn queue_name<'a>(&'a self, name: &'a str) -> Result<&'a str> {
        let name = if name.is_empty() { self.last_declared_queue.as_deref() } else { Some(name) };
        name.ok_or_else(|| fault!(NotFound, "no previously declared queue"))
    }

    /// Whether `who` may read each delivery that the channel holds, and could have made each uncommitted publish.
    pub fn is_allowed(&self, broker: &Broker, who: &Principal) -> bool {
        let transaction = self.transaction().map(|open| &open.work);
        let mut queues = queues_of(&self.outstanding.unacked);
        queues.extend(transaction.into_iter().flat_map(Transaction::leases).map(Lease::queue));
        queues.into_iter().all(|queue| clients::may_read(broker, who, queue))
            && transaction.is_none_or(|transaction| clients::may_commit(broker, who, transaction))
    }

    /// The time that a delivery was allowed, if it has gone unanswered for longer.
    pub fn overdue(&mut self, now_us: u64) -> Option<u64> {
        let uncommitted = if let Mode::Transaction(open) = &self.mode { open.stubs.as_slice() } else { &[] };
        self.outstanding.overdue(uncommitted, now_us).filter(|_| !self.is_closing)
    }
}

/// One channel at work.
pub(crate) struct Call<'a> {
    pub channel: &'a mut Channel,
    pub out: Sender<'a>,
    pub account: &'a Account,
    pub broker: &'a mut Broker,
    pub config: &'a AmqpConfig,
}

impl Call<'_> {
    #[inline]
    pub fn reply(&mut self, method: &impl Arguments) {
        self.out.send(self.channel.number, method);
    }

    /// After answers or a new prefetch: has the consumers that wait for the shared prefetch served, while it has room.
    #[inline]
    pub fn offer_room(&mut self) {
        let with_room = &mut self.out.attention.with_room;
        if self.channel.outstanding.has_room_to_share() && with_room.last() != Some(&self.channel.client) {
            with_room.push(self.channel.client);
        }
    }

    /// Replies once `ticket` is committed, unless the client asked for no reply.
    pub(super) fn reply_after(&mut self, ticket: Ticket, no_wait: bool, method: &impl Arguments) {
        if !no_wait {
            self.out.hold_unless_committed(ticket, self.broker);
            self.reply(method);
        }
    }
}

/// What came of a frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    /// The frame was handled, and the broker must be served before the next.
    Done,
    /// The frame was handled, and serving may wait for the end of its run.
    Gathered,
    /// The frame must be tried again once the broker has been served.
    ServeFirst,
    /// The frame must be tried again later, with its connection's input paused until then.
    Wait,
}

/// Counts on the wire have 32 bits.
pub(super) fn wire_count(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}
