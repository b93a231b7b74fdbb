//! Importing definitions, whole or not at all.

use crate::batch::budget::Use;
use crate::batch::builder::BatchBuilder;
use crate::broker::Broker;
use crate::catalog::definitions::{Definitions, VhostImport};
use crate::catalog::plan::{ImportPlan, VhostPlan, plan_import};
use crate::catalog::report::Imported;
use crate::catalog::rules::NewQueue;
use crate::conditions::Now;
use crate::config::BrokerConfig;
use crate::definition::Definition;
use crate::manage::{access, policies, topology};
use crate::password::PasswordHash;
use crate::refusal::Result;
use leveret_store::DefinitionId;
use std::collections::BTreeSet;

/// Puts all of it in one batch. A queue or an exchange that exists stays as it is.
pub fn import(broker: &mut Broker, file: &Definitions) -> Result<Imported> {
    let Broker { catalog, users, parameters, config, tokens, .. } = broker;
    let mut hash = |password: &str| PasswordHash::new(config.password_hashing, password.as_bytes(), tokens.bytes());
    let plan = plan_import(catalog, users, parameters, config, file, &mut hash)?;
    let bytes = plan.footprint(catalog, parameters);
    broker.budget().check_room(Use::Topology, bytes, "these definitions")?;
    Ok(apply(broker, plan))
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

fn apply(broker: &mut Broker, ImportPlan { vhosts, users, parameters, report }: ImportPlan) -> Imported {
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
    report
}
