//! The `exchange` and `queue` classes of methods.

use crate::access::Permission;
use crate::definition::{BindingDefinition, DestinationKind, ExchangeDefinition, QueueKind};
use crate::error::{Result, refusal};
use crate::names::without_line_breaks;
use crate::topology::{DeleteConditions, QueueRequest};
use crate::{ChannelKey, Engine};
use leveret_wire::Table;
use leveret_wire::method::*;

/// Counts on the wire have 32 bits.
pub(super) fn wire_count(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

fn binding(
    source: &str,
    destination: (DestinationKind, &str),
    routing_key: &str,
    arguments: Table,
) -> BindingDefinition {
    BindingDefinition {
        source: without_line_breaks(source).into(),
        destination: without_line_breaks(destination.1).into(),
        destination_kind: destination.0,
        routing_key: routing_key.into(),
        arguments: arguments.to_buf(),
    }
}

impl Engine {
    fn reply_when_defined(&mut self, key: ChannelKey, no_wait: bool, method: &impl Arguments) -> Result<()> {
        self.reply_after(key, self.topology_ticket, no_wait, method);
        Ok(())
    }

    /// An empty name stands for the queue last declared on the channel.
    pub(super) fn queue_name(&self, key: ChannelKey, name: &str) -> Result<String> {
        let name = if name.is_empty() { self.channels[key].last_declared_queue.as_deref() } else { Some(name) };
        name.map(Into::into).ok_or_else(|| refusal!(NotFound, "no previously declared queue"))
    }

    pub(super) fn exchange_declare(&mut self, key: ChannelKey, declare: ExchangeDeclare) -> Result<()> {
        let (actor, name) = (self.channels[key].actor.clone(), without_line_breaks(declare.exchange));
        let ExchangeDeclare { kind, durable, auto_delete, internal, arguments, .. } = declare;
        if declare.passive {
            self.check_exchange_exists(&actor, &name)?;
        } else {
            let (name, kind, arguments) = (name.into(), kind.into(), arguments.to_buf());
            self.declare_exchange(
                &actor,
                ExchangeDefinition { name, kind, durable, auto_delete, internal, arguments },
            )?;
        }
        self.reply_when_defined(key, declare.no_wait, &ExchangeDeclareOk {})
    }

    pub(super) fn exchange_delete(&mut self, key: ChannelKey, delete: ExchangeDelete) -> Result<()> {
        let actor = self.channels[key].actor.clone();
        self.delete_exchange(&actor, &without_line_breaks(delete.exchange), delete.if_unused)?;
        self.reply_when_defined(key, delete.no_wait, &ExchangeDeleteOk {})
    }

    pub(super) fn exchange_bind(&mut self, key: ChannelKey, bind: ExchangeBind) -> Result<()> {
        let (actor, destination) = (self.channels[key].actor.clone(), (DestinationKind::Exchange, bind.destination));
        self.bind(&actor, binding(bind.source, destination, bind.routing_key, bind.arguments))?;
        self.reply_when_defined(key, bind.no_wait, &ExchangeBindOk {})
    }

    pub(super) fn exchange_unbind(&mut self, key: ChannelKey, unbind: ExchangeUnbind) -> Result<()> {
        let (actor, destination) = (self.channels[key].actor.clone(), (DestinationKind::Exchange, unbind.destination));
        self.unbind(&actor, &binding(unbind.source, destination, unbind.routing_key, unbind.arguments))?;
        self.reply_when_defined(key, unbind.no_wait, &ExchangeUnbindOk {})
    }

    pub(super) fn queue_declare(&mut self, key: ChannelKey, declare: QueueDeclare) -> Result<()> {
        let (actor, name) = (self.channels[key].actor.clone(), without_line_breaks(declare.queue));
        let QueueDeclare { durable, exclusive, auto_delete, arguments, .. } = declare;
        let (name, message_count, consumer_count) = if self.is_reply_queue(&actor, &name)? {
            (name.into_owned(), 0, 1)
        } else {
            let queue = match declare.passive {
                true => self.find_queue(&actor, &name)?,
                false => self
                    .declare_queue(&actor, QueueRequest { name: &name, durable, exclusive, auto_delete, arguments })?,
            };
            self.touch_queue(queue);
            let queue = &self.queues[queue];
            let counts_only_active =
                queue.definition.kind == QueueKind::Quorum && queue.settings.single_active_consumer;
            let consumers = queue.consumers.all().len().min(if counts_only_active { 1 } else { usize::MAX });
            (queue.definition.name.clone(), wire_count(queue.depth()), wire_count(consumers as u64))
        };
        self.channels[key].last_declared_queue = Some(name.as_str().into());
        self.reply_when_defined(key, declare.no_wait, &QueueDeclareOk { queue: &name, message_count, consumer_count })
    }

    pub(super) fn queue_delete(&mut self, key: ChannelKey, delete: QueueDelete) -> Result<()> {
        let (actor, name) =
            (self.channels[key].actor.clone(), self.queue_name(key, &without_line_breaks(delete.queue))?);
        let conditions = DeleteConditions { if_unused: delete.if_unused, if_empty: delete.if_empty };
        let message_count = wire_count(self.delete_queue(&actor, &name, conditions)?);
        self.reply_when_defined(key, delete.no_wait, &QueueDeleteOk { message_count })
    }

    pub(super) fn queue_purge(&mut self, key: ChannelKey, purge: QueuePurge) -> Result<()> {
        let (actor, name) = (self.channels[key].actor.clone(), self.queue_name(key, purge.queue)?);
        actor.authorize(Permission::Read, actor.queue(&name))?;
        let message_count = wire_count(self.purge(self.find_queue(&actor, &name)?));
        self.reply_after(key, self.log.durable_ticket(), purge.no_wait, &QueuePurgeOk { message_count });
        Ok(())
    }

    pub(super) fn queue_bind(&mut self, key: ChannelKey, bind: QueueBind) -> Result<()> {
        let binding = self.queue_binding(key, bind.queue, bind.exchange, bind.routing_key, bind.arguments)?;
        self.bind(&self.channels[key].actor.clone(), binding)?;
        self.reply_when_defined(key, bind.no_wait, &QueueBindOk {})
    }

    pub(super) fn queue_unbind(&mut self, key: ChannelKey, unbind: QueueUnbind) -> Result<()> {
        let binding = self.queue_binding(key, unbind.queue, unbind.exchange, unbind.routing_key, unbind.arguments)?;
        self.unbind(&self.channels[key].actor.clone(), &binding)?;
        self.reply_when_defined(key, false, &QueueUnbindOk {})
    }

    /// With both the queue and the key empty, the last declared queue's name is the key too.
    fn queue_binding(
        &self,
        key: ChannelKey,
        queue: &str,
        exchange: &str,
        routing_key: &str,
        arguments: Table,
    ) -> Result<BindingDefinition> {
        let name = self.queue_name(key, queue)?;
        let routing_key = if queue.is_empty() && routing_key.is_empty() { &name } else { routing_key };
        Ok(binding(exchange, (DestinationKind::Queue, &name), routing_key, arguments))
    }
}
