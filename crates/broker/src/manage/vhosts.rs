//! Virtual hosts, their shovels, and the parameters of the whole broker.

use crate::batch::budget::Use;
use crate::broker::Broker;
use crate::catalog::definitions::{Definitions, InVhost, VhostImport};
use crate::definition::{Contents, ShovelDefinition, VhostDefinition, VhostLimits};
use crate::flow::context::Flow;
use crate::flow::events::Event;
use crate::manage::{access, import, removal};
use crate::refusal::{Result, refuse};
use leveret_store::DropReason;
use serde_json::Value as Json;
use std::sync::Arc;

/// Adds a virtual host or replaces its settings, and returns whether it is new. A new one gets the configuration's
/// defaults.
pub fn put_vhost(broker: &mut Broker, vhost: VhostDefinition) -> Result<bool> {
    let VhostDefinition { name, description, tags, default_queue_kind, protected_from_deletion, limits } = vhost;
    let is_new = broker.catalog.vhost(&name).is_none();
    let limits = (!is_new || limits != VhostLimits::default()).then(|| InVhost { vhost: name.clone(), item: limits });
    let vhost = VhostImport {
        name,
        description: Some(description),
        tags: Some(tags),
        default_queue_kind: Some(default_queue_kind),
        protected_from_deletion: Some(protected_from_deletion),
    };
    let file = Definitions { vhosts: vec![vhost], vhost_limits: Vec::from_iter(limits), ..Definitions::default() };
    import::import(broker, &file).map(|_| is_new)
}

/// Deletes all that is in a virtual host, in one batch. Its sessions close when they hear of it.
pub fn delete_vhost(broker: &mut Broker, name: &str) -> Result<()> {
    let key = broker.catalog.find_vhost(name)?;
    if broker.catalog[key].definition.protected_from_deletion {
        refuse!(PreconditionFailed, "Refusing to delete virtual host '{name}' because it is protected from deletion");
    }
    broker.clients.events.push(Event::VhostDeleted { key, name: name.into() });
    while let Some((_, &queue)) = broker.catalog[key].queues.last() {
        removal::remove_queue(broker, queue, Contents::Deleted, None);
    }
    while let Some((_, &exchange)) = broker.catalog[key].exchanges.last() {
        removal::remove_exchange(broker, exchange, None);
    }
    let abandoned = broker.queues.iter().filter(|(_, queue)| queue.common.vhost() == key && queue.body.is_live());
    for queue in Vec::from_iter(abandoned.map(|(key, _)| key)) {
        removal::close_queue(broker, queue, DropReason::Deleted, None);
    }
    let Flow { lost, history, mut queues, clients, .. } = broker.flow();
    for queue in Vec::from_iter(lost.queues_in(key)) {
        lost.close(&mut queues, queue);
    }
    history.forget_vhost(&mut queues, key);
    clients.forget_vhost(key);
    broker.shovels.remove(|shovel| shovel.vhost == name, &mut broker.batch.records);
    broker.catalog.remove_vhost(key, &mut broker.batch.records);

    for user in Vec::from_iter(broker.users.iter().filter(|user| user.vhosts().any(|vhost| vhost == name)).cloned()) {
        let mut user = Arc::unwrap_or_clone(user);
        user.permissions.remove(name);
        user.topic_permissions.remove(name);
        access::put_user(broker, user).expect("the user was sound with more permissions");
    }
    Ok(())
}

/// Traces a virtual host in the name of `node`, for as long as this broker runs. `None` ends that.
pub fn set_tracing(broker: &mut Broker, vhost: &str, node: Option<&str>) -> Result<()> {
    broker.catalog.find_vhost(vhost).map(|key| broker.catalog.set_tracing(key, node))
}

/// Returns whether the parameter is new.
pub fn put_parameter(broker: &mut Broker, name: &str, value: Json) -> Result<bool> {
    broker.budget().check_room(Use::Topology, broker.parameters.growth_with(name, &value), "this parameter")?;
    broker.parameters.put(name, value, &mut broker.batch.records)
}

pub fn delete_parameter(broker: &mut Broker, name: &str) -> Result<()> {
    broker.parameters.remove(name, &mut broker.batch.records)
}

/// Returns whether the shovel is new.
pub fn put_shovel(broker: &mut Broker, shovel: ShovelDefinition) -> Result<bool> {
    let is_new = broker.shovels.get(&shovel.vhost, &shovel.name).is_none();
    import::import(broker, &Definitions { shovels: vec![shovel], ..Definitions::default() }).map(|_| is_new)
}

pub fn delete_shovel(broker: &mut Broker, vhost: &str, name: &str) -> Result<()> {
    if !broker.shovels.remove(|it| it.vhost == vhost && it.name == name, &mut broker.batch.records) {
        refuse!(NotFound, "no shovel '{name}' in vhost '{vhost}'");
    }
    Ok(())
}
