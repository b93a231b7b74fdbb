//! Starting and stopping consumers.

use super::reply_to::REPLY_QUEUE;
use crate::access::Permission;
use crate::config::reached;
use crate::definition::QueueKind;
use crate::error::{Result, refuse};
use crate::queue::Consumer;
use crate::topology::check_consumer_arguments;
use crate::turn::micros;
use crate::{ChannelKey, Engine, QueueKey};
use leveret_wire::Value;
use leveret_wire::method::{BasicCancel, BasicCancelOk, BasicConsume, BasicConsumeOk};

/// What RabbitMQ allows a consumer of a quorum queue that has set no prefetch.
const QUORUM_PREFETCH: u16 = 2000;

impl Engine {
    pub(super) fn consume(&mut self, key: ChannelKey, consume: BasicConsume) -> Result<()> {
        let tag =
            if consume.consumer_tag.is_empty() { self.tokens.name("amq.ctag-") } else { consume.consumer_tag.into() };
        let channel = &self.channels[key];
        if channel.consumers.contains_key(tag.as_str()) || channel.has_reply_consumer(&tag) {
            refuse!(NotAllowed, "attempt to reuse consumer tag '{tag}'");
        }
        if let Some(max) = reached(self.config.limits.consumers_per_channel, channel.consumers.len()) {
            refuse!(NotAllowed, "reached maximum ({max}) of consumers per channel");
        }
        if consume.queue == REPLY_QUEUE {
            self.start_reply_consumer(key, &tag, consume.no_ack)?;
        } else {
            self.start_consumer(key, &tag, consume)?;
        }
        if !consume.no_wait {
            self.reply(key, &BasicConsumeOk { consumer_tag: &tag });
        }
        Ok(())
    }

    fn start_consumer(&mut self, key: ChannelKey, tag: &str, consume: BasicConsume) -> Result<()> {
        let queue_key = self.readable_queue(key, consume.queue)?;
        let (channel, queue) = (&self.channels[key], &self.queues[queue_key]);
        let (resource, kind) = (channel.actor.queue(&queue.definition.name), queue.definition.kind);
        check_consumer_arguments(resource, kind, consume.arguments)?;
        if kind == QueueKind::Quorum && channel.shared_prefetch != 0 {
            refuse!(NotImplemented, "{resource} does not support global qos");
        }
        // Quorum queues ignore the flag.
        let exclusive = consume.exclusive && kind == QueueKind::Classic;
        let first = queue.consumers.all().next().map(|first| &self.consumers[first]);
        if first.is_some_and(|first| first.exclusive || exclusive)
            || (exclusive && queue.settings.single_active_consumer)
        {
            refuse!(AccessRefused, "{resource} in exclusive use");
        }
        let integer = |name: &str| consume.arguments.get(name).and_then(Value::as_integer);
        let own_timeout_ms = integer("x-consumer-timeout").and_then(|ms| u64::try_from(ms).ok());
        let consumer = self.add_consumer(Consumer {
            tag: tag.into(),
            channel: key,
            queue: queue_key,
            no_ack: consume.no_ack,
            exclusive,
            priority: integer("x-priority").unwrap_or(0),
            prefetch: match channel.consumer_prefetch {
                _ if consume.no_ack => 0,
                0 if kind == QueueKind::Quorum => QUORUM_PREFETCH,
                asked => asked,
            },
            shares_prefetch: kind == QueueKind::Classic,
            unacked: 0,
            own_timeout_us: own_timeout_ms.map(|ms| ms.saturating_mul(1000)),
            arguments: consume.arguments.to_buf(),
            wait: None,
            claim: Default::default(),
        });
        self.channels[key].consumers.insert(tag.into(), consumer);
        Ok(())
    }

    /// How long a delivery may stay unacknowledged.
    #[inline]
    pub(crate) fn timeout_us(&self, queue: QueueKey, own: Option<u64>) -> u64 {
        own.or(self.queues[queue].settings.consumer_timeout_us).unwrap_or_else(|| micros(self.config.consumer_timeout))
    }

    /// Cancelling a consumer that does not exist succeeds.
    pub(super) fn cancel(&mut self, key: ChannelKey, cancel: BasicCancel) {
        let before = self.topology_ticket;
        if let Some(consumer) = self.channels[key].consumers.swap_remove(cancel.consumer_tag) {
            self.remove_consumer(consumer);
        } else if self.channels[key].has_reply_consumer(cancel.consumer_tag) {
            self.cancel_reply_consumer(key);
        }
        // The last consumer takes an auto-delete queue with it.
        let ticket = if self.topology_ticket == before { self.log.committed } else { self.topology_ticket };
        self.reply_after(key, ticket, cancel.no_wait, &BasicCancelOk { consumer_tag: cancel.consumer_tag });
    }

    /// Tells a client that can understand it that the broker has cancelled its consumer.
    pub(crate) fn announce_cancel(&mut self, key: ChannelKey, tag: &str) {
        let channel = self.channels.get(key).filter(|channel| !channel.is_closing);
        if channel.is_some_and(|channel| self.connections[channel.connection].capabilities.cancel_notify) {
            self.reply(key, &BasicCancel { consumer_tag: tag, no_wait: true });
        }
    }

    pub(super) fn readable_queue(&self, key: ChannelKey, name: &str) -> Result<QueueKey> {
        let (actor, name) = (&self.channels[key].actor, self.queue_name(key, name)?);
        actor.authorize(Permission::Read, actor.queue(&name))?;
        self.find_queue(actor, &name)
    }
}
