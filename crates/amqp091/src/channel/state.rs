//! What only this protocol keeps for a channel.

use crate::channel::confirms::Confirms;
use crate::channel::incoming::Incoming;
use crate::fault::{Result, fail, fault};
use crate::send::SendMethod;
use crate::wire::method::{Arguments, Method};
use leveret_broker::{Broker, ClientKey, Principal, Transaction, clients};
use leveret_session::AmqpConfig;
use leveret_session::channel::state::Channel;
use leveret_session::channel::unacked::Stub;
use leveret_session::intake::{Account, Holding};
use leveret_store::Ticket;

#[derive(Default)]
pub(crate) enum Mode {
    #[default]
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

#[derive(Default)]
pub(crate) struct Own {
    /// A publish whose content is still arriving.
    pub incoming: Option<Box<Incoming>>,
    pub mode: Mode,
    /// The prefetch of consumers that start from now on, or 0 for no limit.
    pub consumer_prefetch: u16,
    /// The tag of the consumer of direct replies.
    pub(super) reply_tag: Option<Box<str>>,
    /// What an empty queue name stands for.
    pub last_declared_queue: Option<Box<str>>,
}

impl Own {
    #[inline]
    pub fn transaction(&self) -> Option<&OpenTransaction> {
        if let Mode::Transaction(open) = &self.mode { Some(open) } else { None }
    }

    /// Whether the publish that is arriving, or one in the open transaction, could end as a return or a direct reply.
    pub fn may_come_back(&self, broker: &Broker, client: ClientKey) -> bool {
        let arriving = self.incoming.as_ref().and_then(|incoming| incoming.head());
        self.transaction().is_some_and(|open| open.work.may_come_back())
            || arriving.is_some_and(|head| clients::may_come_back(broker, client, head))
    }

    /// Whether a method must wait for the channel's pending publishes. Later publishes line up behind those, and answers
    /// to deliveries do not depend on them, unless a transaction holds both.
    #[inline]
    pub fn must_wait(&self, channel: &Channel, broker: &Broker, method: &Method) -> bool {
        let may_pass = matches!(
            method,
            Method::BasicPublish(_) | Method::BasicAck(_) | Method::BasicNack(_) | Method::BasicReject(_)
        );
        (!may_pass || self.transaction().is_some()) && channel.is_pending(broker)
    }

    /// An empty name stands for the queue last declared on the channel.
    pub fn queue_name<'a>(&'a self, name: &'a str) -> Result<&'a str> {
        let name = if name.is_empty() { self.last_declared_queue.as_deref() } else { Some(name) };
        name.ok_or_else(|| fault!(NotFound, "no previously declared queue"))
    }

    /// A publisher that waits for confirms or commits knows by itself that a publish has not arrived.
    pub fn count_unread(&self, who: &Principal, broker: &mut Broker, exchange: &[u8]) {
        if matches!(self.mode, Mode::Plain) {
            clients::count_unread_publish(broker, who, &String::from_utf8_lossy(exchange));
        }
    }
}

pub(crate) type Call<'a> = leveret_session::channel::state::Call<'a, &'a mut Own>;

pub(crate) trait Reply {
    fn reply(&mut self, method: &impl Arguments);

    /// Replies once `ticket` is committed, unless the client asked for no reply.
    fn reply_after(&mut self, ticket: Ticket, no_wait: bool, method: &impl Arguments);
}

impl Reply for Call<'_> {
    #[inline]
    fn reply(&mut self, method: &impl Arguments) {
        self.out.send(self.channel.number, method);
    }

    fn reply_after(&mut self, ticket: Ticket, no_wait: bool, method: &impl Arguments) {
        if !no_wait {
            self.out.hold_unless_committed(ticket, self.broker);
            self.reply(method);
        }
    }
}

/// Counts on the wire have 32 bits.
pub(super) fn wire_count(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}
