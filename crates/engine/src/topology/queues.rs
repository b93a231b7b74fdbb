use super::exchanges::check_exchange_argument;
use super::{RESERVED_PREFIX, arguments, equivalence};
use crate::access::{Actor, Permission};
use crate::config::reached;
use crate::definition::{Definition, QueueDefinition, QueueKind};
use crate::error::{Refusal, Resource, Result, refusal, refuse};
use crate::queue::Queue;
use crate::routing::Destination;
use crate::{ConnectionKey, Engine, QueueKey, VhostKey};
use leveret_store::{DropReason, QueueId, QueueSummary, Record};
use leveret_wire::Table;

#[derive(Debug, Clone, Copy)]
pub struct QueueRequest<'a> {
    /// Empty to have the broker choose.
    pub name: &'a str,
    pub durable: bool,
    pub exclusive: bool,
    pub auto_delete: bool,
    pub arguments: Table<'a>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct DeleteConditions {
    pub if_unused: bool,
    pub if_empty: bool,
}

fn locked(queue: Resource) -> Refusal {
    refusal!(
        ResourceLocked,
        "cannot obtain exclusive access to locked {queue}. It could be originally declared on another connection or \
         the exclusive property value does not match that of the original declaration."
    )
}

impl Engine {
    /// A queue that exists, and is not another connection's exclusive one.
    pub(crate) fn find_queue(&self, actor: &Actor, name: &str) -> Result<QueueKey> {
        let key = *self.vhosts[actor.vhost].queues.get(name).ok_or_else(|| actor.queue(name).not_found())?;
        self.check_owner(actor, key).map(|()| key)
    }

    /// Annexes do not count.
    pub(crate) fn queue_count(&self) -> usize {
        self.queues.len() - self.annex_count
    }

    pub(crate) fn check_owner(&self, actor: &Actor, key: QueueKey) -> Result<()> {
        let queue = &self.queues[key];
        if queue.owner.is_some() && queue.owner != actor.connection {
            return Err(locked(actor.queue(&queue.definition.name)));
        }
        Ok(())
    }

    pub(crate) fn declare_queue(&mut self, actor: &Actor, request: QueueRequest) -> Result<QueueKey> {
        let name = if request.name.is_empty() { self.tokens.name("amq.gen-") } else { request.name.to_owned() };
        let resource = actor.queue(&name);
        if request.name.starts_with(RESERVED_PREFIX) {
            refuse!(AccessRefused, "queue name '{name}' contains reserved prefix 'amq.*'");
        }
        actor.authorize(Permission::Configure, resource)?;
        // An exclusive queue ends with its connection, so it cannot be durable.
        let durable = request.durable && !request.exclusive;
        let default_kind = match self.vhosts[actor.vhost].definition.default_queue_kind {
            _ if !durable || request.auto_delete || request.name.is_empty() => QueueKind::Classic,
            own => own.unwrap_or(self.config.default_queue_kind),
        };
        let kind = arguments::requested_kind(resource, request.arguments)?.unwrap_or(default_kind);
        self.churn.queue_declared += 1;

        if let Some(&key) = self.vhosts[actor.vhost].queues.get(name.as_str()) {
            let Queue { owner, definition: current, .. } = &self.queues[key];
            if *owner != actor.connection.filter(|_| request.exclusive) {
                return Err(locked(resource));
            }
            equivalence::check_field(resource, "durable", durable, current.durable)?;
            equivalence::check_field(resource, "auto_delete", request.auto_delete, current.auto_delete)?;
            equivalence::check_field(resource, "x-queue-type", kind.name(), current.kind.name())?;
            arguments::check_equivalence(resource, kind, request.arguments, current.arguments.view())?;
            return Ok(key);
        }

        check_exchange_argument(actor, resource, request.arguments, "x-dead-letter-exchange")?;
        arguments::check_queue_arguments(resource, kind, request.arguments)?;
        if kind == QueueKind::Quorum {
            check_quorum_properties(resource, request)?;
        }
        let vhost = &self.vhosts[actor.vhost];
        if let Some(max) = vhost.definition.limits.max_queues.filter(|&max| vhost.queues.len() as u64 >= max) {
            let vhost = &actor.vhost_name;
            refuse!(
                PreconditionFailed,
                "cannot declare queue '{name}': queue limit in vhost '{vhost}' ({max}) is reached"
            );
        }
        if let Some(max) = reached(self.config.limits.queues, self.queue_count()) {
            refuse!(PreconditionFailed, "cannot declare queue '{name}': queue limit in cluster ({max}) is reached");
        }
        self.churn.queue_created += 1;
        let id = QueueId::new(self.log.allocate_id(), durable);
        let QueueRequest { auto_delete, arguments, .. } = request;
        let queue = QueueDefinition { name, kind, durable, auto_delete, arguments: arguments.to_buf() };
        if durable {
            self.define(id.definition(), &Definition::Queue { vhost: actor.vhost_name.clone(), queue: queue.clone() });
        }
        let owner = actor.connection.filter(|_| request.exclusive);
        Ok(self.install_queue(actor.vhost, id, queue, owner, QueueSummary::default()))
    }

    pub(crate) fn install_queue(
        &mut self,
        vhost: VhostKey,
        id: QueueId,
        definition: QueueDefinition,
        owner: Option<ConnectionKey>,
        stored: QueueSummary,
    ) -> QueueKey {
        let (name, is_recovered) = (definition.name.as_str().into(), !stored.lanes.is_empty());
        let key = self.queues.insert(Queue::new(id, vhost, definition, owner, stored));
        self.vhosts[vhost].queues.insert(name, key);
        if let Some(owner) = owner {
            self.connections[owner].exclusive_queues.insert(key);
        }
        if is_recovered {
            // Until `Started` is safe, a crash would still look like a clean stop, with these messages unseen.
            self.queues[key].hold_until = self.log.durable_ticket();
            self.agenda.defer(key, &mut self.queues[key]);
            self.ages.note_change(key, &mut self.queues[key], self.now.monotonic_us);
        }
        self.match_queue(key);
        self.touch_queue(key);
        key
    }

    /// Returns how many messages were ready or retrying. Deleting a queue that does not exist succeeds.
    pub(crate) fn delete_queue(&mut self, actor: &Actor, name: &str, conditions: DeleteConditions) -> Result<u64> {
        let resource = actor.queue(name);
        actor.authorize(Permission::Configure, resource)?;
        let Some(&key) = self.vhosts[actor.vhost].queues.get(name) else { return Ok(0) };
        self.check_owner(actor, key)?;
        let queue = &self.queues[key];
        let flags = [(conditions.if_unused, "if-unused"), (conditions.if_empty, "if-empty")];
        if let (QueueKind::Quorum, Some((_, flag))) = (queue.definition.kind, flags.iter().find(|(is_set, _)| *is_set))
        {
            refuse!(
                NotImplemented,
                "cannot delete {resource}. queue.delete operations with {flag} flag set are not supported by quorum queues"
            );
        }
        if conditions.if_empty && queue.depth() + queue.waiting.count > 0 {
            refuse!(PreconditionFailed, "{resource} not empty");
        }
        if conditions.if_unused && !queue.consumers.is_empty() {
            refuse!(PreconditionFailed, "{resource} in use");
        }
        let depth = queue.depth() + queue.waiting.count;
        self.remove_queue(key, DropReason::Deleted);
        Ok(depth)
    }

    /// Drops all that the queue holds, unacknowledged messages included, for `reason`.
    pub(crate) fn remove_queue(&mut self, key: QueueKey, reason: DropReason) {
        self.detach_queue(key);
        if self.close_queue(key, Some(reason)).id.is_durable() {
            self.topology_ticket = self.log.durable_ticket();
        }
    }

    /// Takes away its name, its consumers, its bindings and its annexes.
    pub(crate) fn detach_queue(&mut self, key: QueueKey) {
        self.cancel_consumers_of(key);
        let spent = self.remove_bindings_to(Destination::Queue(key));
        self.remove_spent_exchanges(spent);
        let annexes = std::mem::take(&mut self.queues[key].annexes);
        self.remove_annexes(annexes);

        let queue = &self.queues[key];
        self.vhosts[queue.vhost].queues.swap_remove(queue.definition.name.as_str());
        if let Some(owner) = queue.owner.and_then(|owner| self.connections.get_mut(owner)) {
            owner.exclusive_queues.remove(&key);
        }
        self.churn.queue_deleted += 1;
    }

    /// Deletes a queue or an annex from the store. With no `reason`, its books are not kept either.
    pub(crate) fn close_queue(&mut self, key: QueueKey, reason: Option<DropReason>) -> Queue {
        if let Some(reason) = reason {
            self.count_remains(key, reason);
        }
        let queue = self.queues.remove(key).expect("only a live queue is removed");
        self.annex_count -= usize::from(queue.contents.is_some());
        self.queue_timers.remove(&(queue.timer_at, key));
        self.log.push(queue.id, Record::DeleteQueue { queue: queue.id, reason });
        if let Some(reason) = reason {
            self.closed_books.absorb(queue.books.clone(), reason);
        }
        queue
    }
}

fn check_quorum_properties(queue: Resource, request: QueueRequest) -> Result<()> {
    let properties = [
        (request.auto_delete, "auto-delete"),
        (request.exclusive, "exclusive-owner"),
        (!request.durable, "non-durable"),
    ];
    if request.name.is_empty() {
        refuse!(PreconditionFailed, "Cannot declare a server-named queue for type rabbit_quorum_queue");
    }
    match properties.into_iter().find(|(is_set, _)| *is_set) {
        Some((_, property)) => refuse!(PreconditionFailed, "invalid property '{property}' for {queue}"),
        None => Ok(()),
    }
}
