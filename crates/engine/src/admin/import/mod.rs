//! Importing definitions, whole or not at all.

mod definitions;
mod report;
mod understudy;

pub use definitions::{Definitions, QueueImport, UserImport, VhostImport};
pub use report::Imported;

use super::{BindingDefinition, Caller, PolicyKind, QueueRequest, UserDefinition, VhostDefinition, VhostLimits};
use crate::error::{Refusal, Result, refusal};
use crate::log::Log;
use crate::{Config, Engine, Now};
use leveret_store::DefinitionId;
use leveret_wire::ReplyCode;
use std::collections::{BTreeMap, BTreeSet};

impl Engine {
    /// Puts all of it in one batch. A queue or an exchange that exists stays as it is.
    pub fn import(&mut self, definitions: &Definitions) -> Result<Imported> {
        self.understudy(definitions).apply(definitions)?;
        Ok(self.apply(definitions).expect("it was rehearsed"))
    }

    /// An engine with no store that has the topology and the policies of `definitions`, to be examined and never run.
    /// The sentences name what was left out.
    pub fn model_of(definitions: Definitions) -> Result<(Self, Vec<String>)> {
        let mut model = Self::blank(Config::default(), Log::new(0, DefinitionId(0)), Now::default(), [0; 32]);
        let Definitions { vhosts, policies, exchanges, queues, bindings, .. } = definitions;
        let named = (policies.iter().map(|it| &it.0).chain(exchanges.iter().map(|it| &it.0)))
            .chain(queues.iter().map(|it| &it.0).chain(bindings.iter().map(|it| &it.0)));
        for name in named.collect::<BTreeSet<_>>() {
            model.put_vhost(VhostDefinition { name: name.clone(), ..Default::default() })?;
        }
        let topology = Definitions {
            vhosts,
            policies,
            exchanges,
            queues,
            bindings,
            skips_loose_bindings: true,
            ..Default::default()
        };
        let notes = model.apply(&topology)?.left_out;
        while model.has_policy_work() {
            model.match_policies();
        }
        Ok((model, notes))
    }

    fn apply(&mut self, definitions: &Definitions) -> Result<Imported> {
        let mut report = Imported::default();
        for vhost in &definitions.vhosts {
            let old = self.vhost(&vhost.name).cloned().unwrap_or_default();
            report.count("vhosts", self.put_vhost(vhost.clone().over(old))?);
        }
        for (name, limits) in &definitions.vhost_limits {
            let vhost = self.vhosts[self.find_vhost(name)?].definition.clone();
            report.count("vhost_limits", vhost.limits == VhostLimits::default());
            self.put_vhost(VhostDefinition { limits: *limits, ..vhost })?;
        }
        self.apply_users(definitions, &mut report)?;
        for (name, value) in &definitions.global_parameters {
            report.count("global_parameters", self.put_global_parameter(name, value.clone())?);
        }
        for (vhost, policy) in &definitions.policies {
            let kind = if policy.kind == PolicyKind::User { "policies" } else { "operator_policies" };
            report.count(kind, self.import_policy(vhost, policy.clone()).map_err(within("policy", &policy.name))?);
        }
        self.apply_topology(definitions, &mut report)?;
        Ok(report)
    }

    fn apply_topology(&mut self, definitions: &Definitions, report: &mut Imported) -> Result<()> {
        for (vhost, exchange) in &definitions.exchanges {
            let exists = self.exchange_key(vhost, &exchange.name).is_some();
            let outcome = self.put_exchange(&Caller::Owner, vhost, exchange.clone());
            report.count_declared("exchanges", exists, outcome).map_err(within("exchange", &exchange.name))?;
        }
        for (vhost, QueueImport { name, durable, auto_delete, arguments }) in &definitions.queues {
            let exists = self.queue_key(vhost, name).is_some();
            let (durable, auto_delete, arguments) = (*durable, *auto_delete, arguments.view());
            let request = QueueRequest { name, durable, exclusive: false, auto_delete, arguments };
            let outcome = self.put_queue(&Caller::Owner, vhost, request);
            report.count_declared("queues", exists, outcome).map_err(within("queue", name))?;
        }
        for (vhost, binding @ BindingDefinition { source, destination, .. }) in &definitions.bindings {
            let bound =
                |engine: &Self| engine.exchange_key(vhost, source).map(|it| engine.exchanges[it].bindings.len());
            let before = bound(self);
            match self.put_binding(&Caller::Owner, vhost, binding.clone()) {
                Ok(()) => report.count("bindings", bound(self) > before),
                Err(Refusal { code: ReplyCode::NotFound, reason }) if definitions.skips_loose_bindings => {
                    report.left_out.push(format!("left out: the binding from '{source}' to '{destination}': {reason}"));
                }
                Err(refusal) => return Err(within("binding to", destination)(refusal)),
            }
        }
        Ok(())
    }

    /// Gathers each user's parts first, so that it is written once.
    fn apply_users(&mut self, definitions: &Definitions, report: &mut Imported) -> Result<()> {
        let mut changed: BTreeMap<&str, UserDefinition> = BTreeMap::new();
        for user in &definitions.users {
            let old = changed.remove(user.name.as_str()).or_else(|| self.user(&user.name).cloned());
            report.count("users", old.is_none());
            changed.insert(&user.name, user.clone().over(old.unwrap_or_default()));
        }
        let names = definitions.permissions.iter().map(|entry| &entry.0);
        for name in names.chain(definitions.topic_permissions.iter().map(|entry| &entry.0)) {
            if !changed.contains_key(name.as_str()) {
                let user = self
                    .user(name)
                    .ok_or_else(|| refusal!(NotFound, "permissions for user '{name}', who does not exist"))?;
                changed.insert(name, user.clone());
            }
        }
        for (user, vhost, permissions) in &definitions.permissions {
            let user = changed.get_mut(user.as_str()).expect("gathered above");
            report.count("permissions", user.permissions.insert(vhost.clone(), permissions.clone()).is_none());
        }
        for (user, vhost, exchange, permissions) in &definitions.topic_permissions {
            let user = changed.get_mut(user.as_str()).expect("gathered above");
            let in_vhost = user.topic_permissions.entry(vhost.clone()).or_default();
            report.count("topic_permissions", in_vhost.insert(exchange.clone(), permissions.clone()).is_none());
        }
        changed.into_iter().try_for_each(|(name, user)| self.put_user(user).map(drop).map_err(within("user", name)))
    }
}

fn within(kind: &str, name: &str) -> impl FnOnce(Refusal) -> Refusal {
    move |refusal| Refusal { reason: format!("{kind} '{name}': {}", refusal.reason), ..refusal }
}
