//! Putting and deleting policies, and bringing queues and exchanges up to date with them.

use crate::batch::budget::Use;
use crate::broker::Broker;
use crate::catalog::objects::Vhost;
use crate::catalog::policies::{Policies, Policy};
use crate::definition::{Definition, PolicyDefinition, PolicyKind};
use crate::flow::context::Flow;
use crate::keys::{Destination, VhostKey};
use crate::queues::key_memory::Keys;
use crate::queues::stream::state::Stream;
use crate::queues::work::state::Work;
use crate::refusal::{Result, refuse};
use crate::settings::policy::{RetiredKeys, check_policy};
use leveret_store::DropReason;
use std::slice;

/// Adds or replaces a policy, and returns whether it is new.
pub fn put_policy(broker: &mut Broker, vhost: &str, policy: PolicyDefinition) -> Result<bool> {
    check_policy(&policy, RetiredKeys::Refused)?;
    let vhost = broker.catalog.find_vhost(vhost)?;
    let (catalog, added) = (&broker.catalog, Policies::costly(slice::from_ref(&policy)));
    let growth = catalog[vhost].policies.growth_with(&policy) + catalog.growth_under(&catalog[vhost], &added);
    broker.budget().check_room(Use::Topology, growth, "this policy and what it switches on")?;
    Ok(put_checked_policy(broker, vhost, policy))
}

pub(super) fn put_checked_policy(broker: &mut Broker, vhost: VhostKey, policy: PolicyDefinition) -> bool {
    let (Vhost { definition, policies, .. }, records) = (&broker.catalog[vhost], &mut broker.batch.records);
    let old = policies.find(policy.kind, &policy.name).map(|old| old.id);
    let id = old.unwrap_or_else(|| records.allocate_id());
    records.define(id, &Definition::Policy { vhost: definition.name.clone(), policy: policy.clone() });
    broker.catalog.put_policy(vhost, Policy::new(id, policy).expect("its pattern was checked"));
    old.is_none()
}

pub fn delete_policy(broker: &mut Broker, vhost: &str, kind: PolicyKind, name: &str) -> Result<()> {
    let key = broker.catalog.find_vhost(vhost)?;
    let Some(&Policy { id, .. }) = broker.catalog[key].policies.find(kind, name) else {
        refuse!(NotFound, "no policy '{name}' in vhost '{vhost}'")
    };
    broker.catalog.remove_policy(key, id, &mut broker.batch.records);
    Ok(())
}

/// Does one turn's share of the matching that changed policies call for.
pub(crate) fn match_some(broker: &mut Broker) {
    for object in broker.catalog.match_policies() {
        apply_settings(broker, object);
    }
}

/// Has a queue or an exchange act on the settings that the catalog now has for it.
pub(super) fn apply_settings(broker: &mut Broker, object: Destination) {
    let Flow { catalog, mut queues, .. } = broker.flow();
    if let Destination::Queue(key) = object {
        let settings = catalog[key].settings.clone();
        match queues.try_open::<Work>(key) {
            Some(mut queue) => queue.reconfigure(settings),
            None => queues.open::<Stream>(key).reconfigure(settings),
        }
    }
    match (queues.keys_of(object), catalog.deduplication(object).and_then(|it| it.memory)) {
        (Some(keys), Some(memory)) => queues.open::<Keys>(keys).resize(memory.size),
        (Some(keys), None) => queues.close(keys, DropReason::Deleted),
        (None, _) => {}
    }
}

pub(super) fn match_all(broker: &mut Broker) {
    while broker.catalog.has_policy_work() {
        match_some(broker);
    }
}
