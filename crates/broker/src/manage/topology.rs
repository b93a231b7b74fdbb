//! Declaring, binding, purging and deleting, for a client or an operator.

use crate::access::principal::{Permission, Principal};
use crate::batch::budget::Use;
use crate::broker::Broker;
use crate::catalog::footprint;
use crate::catalog::objects::{DeclaredQueue, Vhost};
use crate::catalog::rules::{
    NewQueue, QueueLimits, QueueRequest, authorize_binding, check_exchange, check_not_default,
};
use crate::catalog::state::Catalog;
use crate::config::reached;
use crate::definition::{BindingDefinition, Contents, Definition, ExchangeDefinition, QueueKind};
use crate::flow::context::Flow;
use crate::flow::{losses, serve};
use crate::keys::{Destination, Owner, QueueKey, VhostKey};
use crate::manage::{access, removal};
use crate::names::{ObjectName, RESERVED_PREFIX, without_line_breaks};
use crate::queues::body::Body;
use crate::queues::common::Common;
use crate::queues::stream::state::Stream;
use crate::queues::table::QueuesMut;
use crate::queues::work::state::{Depth, Work};
use crate::refusal::{Code, Refusal, Result, refuse};
use leveret_store::{DropReason, QueueId, QueueSummary, Ticket};

/// This many of an owner's queues go with it even if the phase has no steps left.
const RELEASED_MIN: usize = 16;

#[derive(Debug, Clone, Copy, Default)]
pub struct DeleteConditions {
    pub if_unused: bool,
    pub if_empty: bool,
}

/// What a declaration tells of its queue.
#[derive(Debug, Clone)]
pub struct Declared {
    pub key: QueueKey,
    pub name: String,
    pub is_new: bool,
    pub ready: u64,
    pub consumers: usize,
}

/// The batch that must be safe before a client is told anything about the topology, even if its own request changed
/// nothing.
pub fn topology_ticket(broker: &Broker) -> Ticket {
    broker.batch.records.topology_ticket()
}

/// Returns whether the exchange is new.
pub fn declare_exchange(broker: &mut Broker, who: &Principal, mut wanted: ExchangeDefinition) -> Result<bool> {
    wanted.name = without_line_breaks(&wanted.name).into();
    let catalog = &broker.catalog;
    let current = catalog.find_exchange(who, &wanted.name).ok().map(|key| &catalog[key].definition);
    check_exchange(who, &wanted, current, reached(broker.config.limits.exchanges, catalog.census().exchanges))?;
    let is_new = current.is_none();
    if is_new {
        let extras = catalog[who.vhost()].policies.extras_for(&wanted.name, None);
        broker.budget().check_room(Use::Topology, footprint::of_exchange(&wanted, extras), "another exchange")?;
        add_exchange(broker, who.vhost(), wanted);
    }
    Ok(is_new)
}

/// As in RabbitMQ 4.2, an exchange is stored whatever `durable` says. Several clients leave that unset, and count on
/// their bindings.
pub(super) fn add_exchange(broker: &mut Broker, vhost: VhostKey, exchange: ExchangeDefinition) {
    let (id, name) = (broker.batch.records.allocate_id(), broker.catalog[vhost].definition.name.clone());
    broker.batch.records.define(id, &Definition::Exchange { vhost: name, exchange: exchange.clone() });
    broker.catalog.add_exchange(vhost, Some(id), exchange).expect("it was checked");
}

/// A passive declaration.
pub fn check_exchange_exists(broker: &Broker, who: &Principal, name: &str) -> Result<()> {
    check_not_default(name)?;
    broker.catalog.find_exchange(who, name).map(drop)
}

/// Deleting an exchange that does not exist succeeds.
pub fn delete_exchange(broker: &mut Broker, who: &Principal, name: &str, if_unused: bool) -> Result<()> {
    let resource = who.exchange(name);
    check_not_default(name)?;
    if name.starts_with(RESERVED_PREFIX) {
        refuse!(AccessRefused, "deletion of system {resource} not allowed");
    }
    who.authorize(Permission::Configure, resource)?;
    let Ok(key) = broker.catalog.find_exchange(who, name) else { return Ok(()) };
    if if_unused && !broker.catalog[key].bindings.is_empty() {
        refuse!(PreconditionFailed, "{resource} in use");
    }
    let spent = removal::remove_exchange(broker, key, Some(who));
    access::audit(broker, who.act("delete", resource));
    broker.batch.records.note_topology_change();
    removal::remove_spent_exchanges(broker, spent);
    Ok(())
}

pub fn declare_queue(broker: &mut Broker, who: &Principal, request: QueueRequest) -> Result<Declared> {
    let request = QueueRequest { name: &without_line_breaks(request.name), ..request };
    let name = if request.name.is_empty() { broker.tokens.name("amq.gen-") } else { request.name.into() };
    if let Some(key) = broker.catalog.orphan(who.vhost(), &name) {
        removal::remove_queue(broker, key, Contents::Deleted, None);
    }
    let Vhost { definition, queues, .. } = &broker.catalog[who.vhost()];
    let wanted =
        NewQueue::new(who, request, name, definition.default_queue_kind.unwrap_or(broker.config.default_queue_kind))?;
    let (existing, vhost) =
        (queues.get(wanted.definition.name.as_str()).copied(), reached(definition.limits.max_queues, queues.len()));
    broker.catalog.count_declaration();
    let key = match existing {
        Some(key) => {
            wanted.check_same(who, &broker.catalog[key].definition, broker.catalog[key].owner).map(|()| key)?
        }
        None => {
            let cluster = reached(broker.config.limits.queues, broker.catalog.census().queues);
            wanted.check_new(who, QueueLimits { vhost, cluster })?;
            let (queue, policies) = (&wanted.definition, &broker.catalog[who.vhost()].policies);
            let bytes = footprint::of_queue(queue, policies.extras_for(&queue.name, Some(queue.kind)));
            broker.budget().check_room(Use::Topology, bytes, "another queue")?;
            add_queue(broker, who.vhost(), wanted)
        }
    };
    Ok(Declared { is_new: existing.is_none(), ..describe(broker, key) })
}

/// A passive declaration.
pub fn find_queue(broker: &mut Broker, who: &Principal, name: &str) -> Result<Declared> {
    let key = broker.catalog.find_queue(who, name)?;
    Ok(describe(broker, key))
}

/// Any declaration counts as a use of its queue.
fn describe(broker: &mut Broker, key: QueueKey) -> Declared {
    let mut queues = broker.queues_mut();
    let Some(mut queue) = queues.try_open::<Work>(key) else {
        // As in RabbitMQ, a stream's readers are not counted here.
        let (name, ready) = (queues[key].common.name().name.clone(), queues[key].body.depth().ready);
        return Declared { key, name, is_new: false, ready, consumers: 0 };
    };
    queue.touch();
    let counts_only_active = queue.settings().kind == QueueKind::Quorum && queue.settings().single_active_consumer;
    let consumers = queue.subscribers().len().min(if counts_only_active { 1 } else { usize::MAX });
    Declared { key, name: queue.common().name().name.clone(), is_new: false, ready: queue.depth().ready, consumers }
}

pub(super) fn add_queue(broker: &mut Broker, vhost: VhostKey, new: NewQueue) -> QueueKey {
    let id = QueueId::new(broker.batch.records.allocate_id(), new.definition.durable);
    if id.is_durable() {
        let (vhost, queue) = (broker.catalog[vhost].definition.name.clone(), new.definition.clone());
        broker.batch.records.define(id.definition(), &Definition::Queue { vhost, queue });
    }
    broker.catalog.count_creation();
    install_queue(broker, vhost, id, new, &QueueSummary::default())
}

/// Enters a queue in the catalog, and gives it a place for its messages.
pub(super) fn install_queue(
    broker: &mut Broker,
    vhost: VhostKey,
    id: QueueId,
    new: NewQueue,
    stored: &QueueSummary,
) -> QueueKey {
    let mut queues = QueuesMut::new(&mut broker.queues, &mut broker.batch, &broker.conditions);
    broker.catalog.add_queue(vhost, id, new, |DeclaredQueue { definition, settings, .. }| {
        let common = Common::new(id, vhost, ObjectName::queue(&definition.name), stored);
        let body = match definition.kind {
            QueueKind::Stream => Body::Stream(Stream::new(settings.clone(), stored).into()),
            _ => Body::Work(Work::new(settings.clone(), stored).into()),
        };
        queues.install(common, body)
    })
}

/// Returns how many messages were ready or retrying. Deleting a queue that does not exist succeeds.
pub fn delete_queue(broker: &mut Broker, who: &Principal, name: &str, conditions: DeleteConditions) -> Result<u64> {
    let (resource, DeleteConditions { if_unused, if_empty }) = (who.queue(name), conditions);
    who.authorize(Permission::Configure, resource)?;
    let key = match broker.catalog.find_queue(who, name) {
        Err(Refusal { code: Code::NotFound, .. }) => return Ok(0),
        found => found?,
    };
    let Some(queue) = broker.queues.body::<Work>(key) else {
        // As in RabbitMQ, a stream ignores the conditions and reports no count.
        audit_queue(broker, who, "delete", key);
        removal::remove_queue(broker, key, Contents::Deleted, Some(who));
        return Ok(0);
    };
    let Depth { ready, retrying, .. } = queue.depth();
    if queue.settings().kind == QueueKind::Quorum && (if_unused || if_empty) {
        let flag = if if_unused { "if-unused" } else { "if-empty" };
        refuse!(
            NotImplemented,
            "cannot delete {resource}. queue.delete operations with {flag} flag set are not supported by quorum queues"
        );
    }
    if if_empty && ready + retrying > 0 {
        refuse!(PreconditionFailed, "{resource} not empty");
    }
    if if_unused && !queue.subscribers().is_empty() {
        refuse!(PreconditionFailed, "{resource} in use");
    }
    serve::drop_overdue(&mut broker.flow(), key);
    audit_queue(broker, who, "delete", key);
    removal::remove_queue(broker, key, Contents::Deleted, Some(who));
    Ok(ready + retrying)
}

/// Deletes the exclusive queues of an owner that has gone. If it had very many, some go in later turns.
pub fn release_owner(broker: &mut Broker, owner: Owner) {
    for count in 0.. {
        let Some(key) = broker.catalog.queues_of(owner).next() else { return };
        if count >= RELEASED_MIN && broker.steps().is_spent() && !broker.conditions.is_stopping {
            return broker.catalog.note_departed(owner);
        }
        removal::remove_queue(broker, key, Contents::Deleted, None);
    }
}

/// Drops every message that is ready or retrying, and returns how many there were.
pub fn purge_queue(broker: &mut Broker, who: &Principal, name: &str) -> Result<u64> {
    let key = broker.catalog.readable_queue(who, name)?;
    broker.catalog[key].check_not_stream(who, "queue.purge")?;
    audit_queue(broker, who, "purge", key);
    let mut flow = broker.flow();
    serve::drop_overdue(&mut flow, key);
    let Depth { ready, retrying, .. } = flow.queues[key].body.depth();
    losses::purge(&mut flow, key, DropReason::Purged, Some(who));
    Ok(ready + retrying)
}

fn audit_queue(broker: &mut Broker, who: &Principal, action: &str, key: QueueKey) {
    let Flow { catalog, history, mut queues, .. } = broker.flow();
    if catalog[key].id.is_durable() {
        history.audit(&mut queues, who.act(action, who.queue(&catalog[key].definition.name)));
    }
}

pub fn bind(broker: &mut Broker, who: &Principal, definition: BindingDefinition) -> Result<()> {
    authorize(&broker.catalog, who, &definition)?;
    let (source, binding) = broker.catalog.resolve(who.vhost(), &definition)?;
    let source = &broker.catalog[source];
    if !source.bindings.contains(&binding) {
        let bytes = footprint::of_binding(&source.definition, &binding.routing_key, &binding.arguments);
        broker.budget().check_room(Use::Topology, bytes, "another binding")?;
    }
    add_binding(broker, who.vhost(), definition)
}

pub(super) fn add_binding(broker: &mut Broker, vhost: VhostKey, definition: BindingDefinition) -> Result<()> {
    let (catalog, records) = (&mut broker.catalog, &mut broker.batch.records);
    let (source, binding) = catalog.resolve(vhost, &definition)?;
    if catalog[source].bindings.contains(&binding) {
        return Ok(());
    }
    let is_durable = match binding.destination {
        Destination::Queue(queue) => catalog[queue].id.is_durable(),
        Destination::Exchange(_) => true,
    };
    let id = is_durable.then(|| records.allocate_id());
    catalog.add_binding(source, binding, id)?;
    if let Some(id) = id {
        records.define(id, &Definition::Binding { vhost: catalog[vhost].definition.name.clone(), binding: definition });
    }
    Ok(())
}

/// Unbinding what is not bound succeeds, even if neither end exists.
pub fn unbind(broker: &mut Broker, who: &Principal, definition: &BindingDefinition) -> Result<()> {
    authorize(&broker.catalog, who, definition)?;
    if let Ok((source, binding)) = broker.catalog.resolve(who.vhost(), definition)
        && broker.catalog[source].bindings.contains(&binding)
    {
        if !matches!(binding.destination, Destination::Queue(queue) if !broker.catalog[queue].id.is_durable()) {
            access::audit(broker, who.act("unbind", definition.ends(who.vhost_name())[1]));
        }
        let spent = broker.catalog.remove_binding(source, &binding, &mut broker.batch.records);
        removal::remove_spent_exchanges(broker, Vec::from_iter(spent));
    }
    Ok(())
}

fn authorize(catalog: &Catalog, who: &Principal, binding: &BindingDefinition) -> Result<()> {
    let source = catalog.find_exchange(who, &binding.source).ok().map(|key| &catalog[key].definition);
    let queue = catalog[who.vhost()].queues.get(binding.destination.as_str()).map(|&key| &catalog[key]);
    authorize_binding(who, binding, source, queue)
}
