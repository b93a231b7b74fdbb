//! Changing queues, exchanges, bindings and connections from outside any channel.

use super::{BindingDefinition, Caller, DeleteConditions, ExchangeDefinition, QueueRequest};
use crate::access::Permission;
use crate::error::{Result, refuse};
use crate::{ConnectionKey, Engine, names};

impl Engine {
    /// Returns whether the exchange is new.
    pub fn put_exchange(&mut self, caller: &Caller, vhost: &str, mut exchange: ExchangeDefinition) -> Result<bool> {
        exchange.name = names::without_line_breaks(&exchange.name).into();
        names::check_length("exchange", &exchange.name)?;
        self.declare_exchange(&self.acting(caller, vhost)?, exchange)
    }

    pub fn drop_exchange(&mut self, caller: &Caller, vhost: &str, name: &str, if_unused: bool) -> Result<()> {
        let actor = self.acting(caller, vhost)?;
        self.find_exchange(&actor, name)?;
        self.delete_exchange(&actor, name, if_unused)
    }

    /// Returns whether the queue is new. It cannot be exclusive.
    pub fn put_queue(&mut self, caller: &Caller, vhost: &str, request: QueueRequest) -> Result<bool> {
        let (actor, name) = (self.acting(caller, vhost)?, &names::without_line_breaks(request.name));
        names::check_name("queue", name)?;
        let is_new = !self.vhosts[actor.vhost].queues.contains_key(name.as_ref());
        let key = self.declare_queue(&actor, QueueRequest { name, exclusive: false, ..request })?;
        self.touch_queue(key);
        Ok(is_new)
    }

    /// Returns how many messages were ready.
    pub fn drop_queue(
        &mut self,
        caller: &Caller,
        vhost: &str,
        name: &str,
        conditions: DeleteConditions,
    ) -> Result<u64> {
        let actor = self.acting(caller, vhost)?;
        self.find_queue(&actor, name)?;
        self.delete_queue(&actor, name, conditions)
    }

    /// Returns how many messages were ready.
    pub fn purge_queue(&mut self, caller: &Caller, vhost: &str, name: &str) -> Result<u64> {
        let actor = self.acting(caller, vhost)?;
        actor.authorize(Permission::Read, actor.queue(name))?;
        Ok(self.purge(self.find_queue(&actor, name)?))
    }

    pub fn put_binding(&mut self, caller: &Caller, vhost: &str, binding: BindingDefinition) -> Result<()> {
        names::check_length("routing key", &binding.routing_key)?;
        self.bind(&self.acting(caller, vhost)?, binding)
    }

    /// Succeeds if there is no such binding.
    pub fn drop_binding(&mut self, caller: &Caller, vhost: &str, binding: &BindingDefinition) -> Result<()> {
        self.unbind(&self.acting(caller, vhost)?, binding)
    }

    /// The client sees 320, with `reason` as the text.
    pub fn close_connection(&mut self, key: ConnectionKey, reason: &str) -> Result<()> {
        if !self.connections.contains_key(key) {
            refuse!(NotFound, "no such connection");
        }
        self.force_close_one(key, reason);
        Ok(())
    }
}
