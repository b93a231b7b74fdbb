//! Importing definitions, whole or not at all.

use crate::access::users::User;
use crate::batch::budget::Use;
use crate::batch::builder::BatchBuilder;
use crate::broker::Broker;
use crate::catalog::definitions::{Definitions, VhostImport};
use crate::catalog::plan::{ImportPlan, VhostPlan, plan_import};
use crate::catalog::report::Imported;
use crate::catalog::rules::NewQueue;
use crate::conditions::Now;
use crate::config::BrokerConfig;
use crate::definition::{Definition, PolicyKind};
use crate::inspect::PolicyChange;
use crate::manage::{access, policies, topology};
use crate::password::PasswordHash;
use crate::refusal::Result;
use leveret_store::DefinitionId;
use std::collections::BTreeSet;

/// Puts all of it in one batch. A queue or an exchange that exists stays as it is.
pub fn import(broker: &mut Broker, file: &Definitions) -> Result<Imported> {
    plan(broker, file).map(|plan| apply(broker, plan))
}

/// What an import would do.
pub struct Rehearsal {
    pub report: Imported,
    /// What exists, and is to change: its kind as in the report, its virtual host, and its name.
    pub overwritten: Vec<(&'static str, Option<String>, String)>,
    pub policies: Vec<PolicyChange>,
}

/// Checks all that [`import`] does, and changes nothing.
pub fn rehearse(broker: &mut Broker, file: &Definitions) -> Result<Rehearsal> {
    let ImportPlan { vhosts, users, parameters, shovels, report } = plan(broker, file)?;
    let (mut overwritten, mut changes) = (Vec::new(), Vec::new());
    for (new, old) in users.iter().map(User::definition).filter_map(|it| Some((it, broker.users.get(&it.name)?))) {
        let mut note = |kind, vhost: Option<&String>| overwritten.push((kind, vhost.cloned(), new.name.clone()));
        if (&new.password, &new.tags, &new.limits) != (&old.password, &old.tags, &old.limits) {
            note("users", None);
        }
        for (vhost, _) in old.permissions.iter().filter(|&(vhost, old)| new.permissions.get(vhost) != Some(old)) {
            note("permissions", Some(vhost));
        }
        for (vhost, _) in
            old.topic_permissions.iter().filter(|&(vhost, old)| new.topic_permissions.get(vhost) != Some(old))
        {
            note("topic_permissions", Some(vhost));
        }
    }
    for (name, VhostPlan { definition, policies, .. }) in vhosts {
        let Some(old) = broker.catalog.vhost_named(&name) else { continue };
        overwritten.extend(definition.filter(|new| *new != *old.definition).map(|new| ("vhosts", None, new.name)));
        for new in policies
            .iter()
            .filter(|&new| old.policies.find(new.kind, &new.name).is_some_and(|it| *it.definition != *new))
        {
            let kind = if new.kind == PolicyKind::User { "policies" } else { "operator_policies" };
            overwritten.push((kind, Some(name.clone()), new.name.clone()));
        }
        changes.extend((!policies.is_empty()).then_some(PolicyChange { vhost: name, added: policies, deleted: None }));
    }
    let changed =
        parameters.into_iter().filter(|(name, new)| broker.parameters.get(name).is_some_and(|old| **old != *new));
    overwritten.extend(changed.map(|(name, _)| ("global_parameters", None, name)));
    let changed = shovels
        .into_iter()
        .filter(|new| broker.shovels.get(&new.vhost, &new.name).is_some_and(|old| old.value != new.value));
    overwritten.extend(changed.map(|it| ("shovels", Some(it.vhost), it.name)));
    Ok(Rehearsal { report, overwritten, policies: changes })
}

fn plan(broker: &mut Broker, file: &Definitions) -> Result<ImportPlan> {
    let Broker { catalog, users, parameters, shovels, config, tokens, .. } = broker;
    let mut hash = |password: &str| PasswordHash::new(config.password_hashing, password.as_bytes(), tokens.bytes());
    let plan = plan_import(catalog, users, parameters, shovels, config, file, &mut hash)?;
    let bytes = plan.footprint(catalog, parameters, shovels);
    broker.budget().check_room(Use::Topology, bytes, "these definitions")?;
    if file.refuses_lock_out {
        access::check_no_lock_out(broker, &Vec::from_iter(plan.users.iter().map(User::definition)), &[])?;
    }
    Ok(plan)
}

/// A broker with no store that has the topology and the policies of `file`, to be examined and never run. The sentences
/// name what was left out.
pub fn model_of(file: Definitions) -> Result<(Broker, Vec<String>)> {
    let Definitions { mut vhosts, policies, exchanges, queues, bindings, .. } = file;
    let named = (policies.iter().map(|it| &it.vhost).chain(exchanges.iter().map(|it| &it.vhost)))
        .chain(queues.iter().map(|it| &it.vhost).chain(bindings.iter().map(|it| &it.vhost)));
    vhosts.extend(
        BTreeSet::from_iter(named).into_iter().map(|name| VhostImport { name: name.clone(), ..Default::default() }),
    );
    let topology =
        Definitions { vhosts, policies, exchanges, queues, bindings, skips_loose_bindings: true, ..Default::default() };

    let mut model =
        Broker::blank(BrokerConfig::default(), BatchBuilder::new(0, DefinitionId(0)), Now::default(), [0; 32]);
    let left_out = import(&mut model, &topology)?.left_out;
    policies::match_all(&mut model);
    Ok((model, left_out))
}

fn apply(broker: &mut Broker, ImportPlan { vhosts, users, parameters, shovels, report }: ImportPlan) -> Imported {
    const CHECKED: &str = "the plan checked it";
    for (name, VhostPlan { definition, policies, exchanges, queues, bindings }) in vhosts {
        if let Some(definition) = definition {
            let id = broker.catalog.vhost_named(&name).map_or_else(|| broker.batch.records.allocate_id(), |old| old.id);
            broker.batch.records.define(id, &Definition::Vhost(definition.clone()));
            broker.catalog.put_vhost(id, definition);
        }
        let vhost = broker.catalog.find_vhost(&name).expect(CHECKED);
        for policy in policies {
            policies::put_checked_policy(broker, vhost, policy);
        }
        exchanges.into_values().for_each(|exchange| topology::add_exchange(broker, vhost, exchange));
        for definition in queues.into_values() {
            broker.catalog.count_declaration();
            topology::add_queue(broker, vhost, NewQueue { definition, owner: None });
        }
        bindings.into_iter().for_each(|binding| topology::add_binding(broker, vhost, binding).expect(CHECKED));
    }
    for user in users {
        access::put_planned_user(broker, user);
    }
    for (name, value) in parameters {
        broker.parameters.put(&name, value, &mut broker.batch.records).expect(CHECKED);
    }
    shovels.into_iter().for_each(|shovel| broker.shovels.put(shovel, &mut broker.batch.records));
    report
}
