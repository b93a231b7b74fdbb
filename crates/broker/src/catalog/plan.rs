//! Checking a whole import against what exists, before anything changes.
//!
//! A plan lies over the real catalog: each look-up tries the plan first, and then the catalog.

use crate::access::principal::Principal;
use crate::access::users::{User, Users};
use crate::catalog::definitions::{
    Definitions, InVhost, PermissionsImport, QueueImport, TopicPermissionsImport, VhostImport,
};
use crate::catalog::footprint;
use crate::catalog::objects::{DeclaredQueue, standard_exchanges};
use crate::catalog::parameters::{Parameters, check_parameter};
use crate::catalog::policies::Policies;
use crate::catalog::report::Imported;
use crate::catalog::routing::matcher::Matcher;
use crate::catalog::rules::{Census, NewQueue, QueueLimits, QueueRequest, authorize_binding, check_exchange};
use crate::catalog::shovels::Shovels;
use crate::catalog::state::Catalog;
use crate::config::{BrokerConfig, DefaultPolicy, DefaultUser, Scoped, VhostDefaults, reached};
use crate::definition::{
    BindingDefinition, Definition, DestinationKind, ExchangeDefinition, PolicyDefinition, PolicyKind, QueueDefinition,
    ShovelDefinition, UserDefinition, VhostDefinition, VhostLimits,
};
use crate::keys::{Map, VhostKey};
use crate::names::{check_name, without_line_breaks};
use crate::password::PasswordHash;
use crate::pattern::Pattern;
use crate::refusal::{Code, Refusal, Result, refuse};
use crate::settings::policy::{RetiredKeys, check_policy};
use serde_json::Value as Json;
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::mem;

/// What an import will add or replace. Carrying it out cannot fail.
#[derive(Default)]
pub(crate) struct ImportPlan {
    pub vhosts: Map<String, VhostPlan>,
    pub users: Vec<User>,
    pub parameters: Map<String, Json>,
    pub shovels: Vec<ShovelDefinition>,
    pub report: Imported,
}

#[derive(Default)]
pub(crate) struct VhostPlan {
    /// `None` if the virtual host exists, and stays as it is.
    pub definition: Option<VhostDefinition>,
    pub policies: Vec<PolicyDefinition>,
    /// Only the new ones, by name.
    pub exchanges: Map<String, ExchangeDefinition>,
    pub queues: Map<String, QueueDefinition>,
    pub bindings: Vec<BindingDefinition>,
}

impl ImportPlan {
    /// The memory that the plan will add. Its users are charged already.
    pub fn footprint(&self, catalog: &Catalog, parameters: &Parameters, shovels: &Shovels) -> u64 {
        let (standard, no_policies) = (Vec::from_iter(standard_exchanges()), Policies::default());
        let of_vhost = |(name, plan): (&String, &VhostPlan)| {
            let old = catalog.vhost_named(name);
            let source = |name: &str| {
                let stored = old.and_then(|vhost| vhost.exchanges.get(name)).map(|&key| &catalog[key].definition);
                plan.exchanges.get(name).or(stored).or(standard.iter().find(|it| it.name == name))
            };
            let of_binding = |it: &BindingDefinition| {
                footprint::of_binding(source(&it.source).expect("it was checked"), &it.routing_key, &it.arguments)
            };
            let exchanges = standard.iter().filter(|_| old.is_none()).chain(plan.exchanges.values());
            let (existing, added) = (old.map_or(&no_policies, |old| &old.policies), Policies::costly(&plan.policies));
            let extras = |name, kind| existing.extras_for(name, kind) | added.extras_for(name, kind);
            let queues = plan.queues.values().map(|it| footprint::of_queue(it, extras(&it.name, Some(it.kind))));
            let ends = exchanges.map(|it| footprint::of_exchange(it, extras(&it.name, None))).chain(queues);
            let policies = plan.policies.iter().map(|it| existing.growth_with(it));
            let policies = policies.chain(old.map(|old| catalog.growth_under(old, &added)));
            let own = plan.definition.as_ref().map_or(0, footprint::of_vhost);
            let growth = own.saturating_sub(old.map_or(0, |old| old.charge.bytes()));
            growth + ends.chain(plan.bindings.iter().map(of_binding)).chain(policies).sum::<u64>()
        };
        let parameters = self.parameters.iter().map(|(name, value)| parameters.growth_with(name, value));
        self.vhosts
            .iter()
            .map(of_vhost)
            .chain(parameters)
            .chain(self.shovels.iter().map(|it| shovels.growth_with(it)))
            .sum()
    }
}

/// Checks all of `file`, and changes nothing. `hash` is for the passwords of a new virtual host's default users.
pub(crate) fn plan_import(
    catalog: &Catalog,
    users: &Users,
    parameters: &Parameters,
    shovels: &Shovels,
    config: &BrokerConfig,
    file: &Definitions,
    hash: &mut dyn FnMut(&str) -> PasswordHash,
) -> Result<ImportPlan> {
    let (plan, changed_users, bound) = Default::default();
    let mut planner = Planner { catalog, users, config, plan, census: catalog.census(), changed_users, bound };
    for vhost in &file.vhosts {
        planner.vhost(vhost, hash)?;
    }
    for InVhost { vhost, item: limits } in &file.vhost_limits {
        planner.limits(vhost, *limits)?;
    }
    planner.users(file)?;
    for (name, value) in &file.global_parameters {
        check_parameter(name, value)?;
        let is_new = planner.plan.parameters.insert(name.clone(), value.clone()).is_none();
        planner.plan.report.count("global_parameters", is_new && parameters.get(name).is_none());
    }
    for InVhost { vhost, item: policy } in &file.policies {
        let is_new = planner.policy(vhost, policy, RetiredKeys::Kept).map_err(within("policy", &policy.name))?;
        planner
            .plan
            .report
            .count(if policy.kind == PolicyKind::User { "policies" } else { "operator_policies" }, is_new);
    }
    for shovel @ ShovelDefinition { vhost, name, .. } in &file.shovels {
        planner.find_vhost(vhost).and_then(|_| check_name("shovel", name)).map_err(within("shovel", name))?;
        planner.plan.report.count("shovels", shovels.get(vhost, name).is_none());
        planner.plan.shovels.push(shovel.clone());
    }
    for InVhost { vhost, item: exchange } in &file.exchanges {
        planner.exchange(vhost, exchange).map_err(within("exchange", &exchange.name))?;
    }
    for InVhost { vhost, item: queue } in &file.queues {
        planner.queue(vhost, queue).map_err(within("queue", &queue.name))?;
    }
    for InVhost { vhost, item: binding @ BindingDefinition { source, destination, .. } } in &file.bindings {
        match planner.binding(vhost, binding) {
            Err(Refusal { code: Code::NotFound, reason }) if file.skips_loose_bindings => {
                planner
                    .plan
                    .report
                    .left_out
                    .push(format!("left out: the binding from '{source}' to '{destination}': {reason}"));
            }
            outcome => outcome.map_err(within("binding to", destination))?,
        }
    }
    Ok(planner.plan)
}

fn within(kind: &str, name: &str) -> impl FnOnce(Refusal) -> Refusal {
    move |refusal| Refusal { reason: format!("{kind} '{name}': {}", refusal.reason), ..refusal }
}

/// The entries of the configuration that apply to a virtual host, each after its name.
fn defaults_for<'a, T>(all: &'a BTreeMap<String, Scoped<T>>, vhost: &str) -> impl Iterator<Item = (&'a String, &'a T)> {
    let fits = move |source: &str| Pattern::new(source).is_ok_and(|pattern| pattern.matches(vhost));
    all.iter().filter(move |(_, it)| it.vhosts.as_deref().is_none_or(fits)).map(|(name, it)| (name, &it.value))
}

struct Planner<'a> {
    catalog: &'a Catalog,
    users: &'a Users,
    config: &'a BrokerConfig,
    plan: ImportPlan,
    /// With what has been planned so far.
    census: Census,
    /// Each user's parts are gathered here first, so that the user is written once.
    changed_users: BTreeMap<String, UserDefinition>,
    /// The bindings that have been planned, each in its stored form with sorted arguments.
    bound: BTreeSet<Vec<u8>>,
}

impl<'a> Planner<'a> {
    fn find_vhost(&self, name: &str) -> Result<&VhostDefinition> {
        match self.plan.vhosts.get(name).and_then(|planned| planned.definition.as_ref()) {
            Some(planned) => Ok(planned),
            None => self.catalog.find_vhost(name).map(|key| &*self.catalog[key].definition),
        }
    }

    fn planned(&mut self, vhost: &str) -> &mut VhostPlan {
        self.plan.vhosts.entry(vhost.into()).or_default()
    }

    /// The checks need a principal only for its rights and its virtual host's name.
    fn operator(&self, vhost: &str) -> Result<Principal> {
        self.find_vhost(vhost).map(|_| Principal::operator(VhostKey::default(), vhost))
    }

    fn find_user(&self, name: &str) -> Option<&UserDefinition> {
        self.changed_users.get(name).or_else(|| self.users.get(name))
    }

    fn find_exchange(&self, vhost: &str, name: &str) -> Option<Cow<'_, ExchangeDefinition>> {
        let planned = self.plan.vhosts.get(vhost).and_then(|planned| planned.exchanges.get(name));
        let existing = || Some(&self.catalog[*self.catalog.vhost_named(vhost)?.exchanges.get(name)?].definition);
        let standard = || standard_exchanges().find(|exchange| exchange.name == name).map(Cow::Owned);
        planned.or_else(existing).map(Cow::Borrowed).or_else(standard)
    }

    fn planned_queue(&self, vhost: &str, name: &str) -> Option<&QueueDefinition> {
        self.plan.vhosts.get(vhost)?.queues.get(name)
    }

    fn existing_queue(&self, vhost: &str, name: &str) -> Option<&'a DeclaredQueue> {
        Some(&self.catalog[*self.catalog.vhost_named(vhost)?.queues.get(name)?])
    }

    fn vhost(&mut self, vhost: &VhostImport, hash: &mut dyn FnMut(&str) -> PasswordHash) -> Result<()> {
        let (name, old) = (&vhost.name, self.find_vhost(&vhost.name).ok().cloned());
        check_name("vhost", name)?;
        let is_new = old.is_none();
        if let Some(max) = reached(self.config.limits.vhosts, self.census.vhosts).filter(|_| is_new) {
            refuse!(PreconditionFailed, "cannot create vhost '{name}': vhost limit of {max} is reached");
        }
        self.planned(name).definition = Some(vhost.clone().over(old.unwrap_or_default()));
        self.plan.report.count("vhosts", is_new);
        if is_new {
            self.census.vhosts += 1;
            self.census.exchanges += standard_exchanges().count();
            self.defaults(name, hash);
        }
        Ok(())
    }

    /// A default that cannot be applied is logged, and does not undo its virtual host.
    fn defaults(&mut self, vhost: &str, hash: &mut dyn FnMut(&str) -> PasswordHash) {
        let VhostDefaults { limits, policies, users } = &self.config.vhost_defaults;
        let log =
            |name: &str, refusal| tracing::error!("the default {name:?} does not apply to vhost {vhost:?}: {refusal}");
        if let Some((_, &limits)) = defaults_for(limits, vhost).next() {
            self.planned(vhost).definition.as_mut().expect("the virtual host is new").limits = limits;
        }
        for (name, default) in defaults_for(policies, vhost) {
            let DefaultPolicy { queues: pattern, apply_to, settings } = default.clone();
            let kind = PolicyKind::Operator;
            let policy = PolicyDefinition { name: name.clone(), kind, pattern, apply_to, priority: 0, settings };
            self.policy(vhost, &policy, RetiredKeys::Refused).map_or_else(|refusal| log(name, refusal), drop);
        }
        for (name, DefaultUser { password, tags, permissions }) in defaults_for(users, vhost) {
            let mut user = self.find_user(name).cloned().unwrap_or_else(|| {
                let password = password.as_deref().map(&mut *hash).unwrap_or_default();
                UserDefinition { name: name.clone(), password, tags: tags.clone(), ..UserDefinition::default() }
            });
            user.permissions.insert(vhost.into(), permissions.clone());
            match self.users.plan(user.clone()) {
                Ok(_) => drop(self.changed_users.insert(name.clone(), user)),
                Err(refusal) => log(name, refusal),
            }
        }
    }

    fn limits(&mut self, vhost: &str, limits: VhostLimits) -> Result<()> {
        let old = self.find_vhost(vhost)?.clone();
        self.plan.report.count("vhost_limits", old.limits == VhostLimits::default());
        self.planned(vhost).definition = Some(VhostDefinition { limits, ..old });
        Ok(())
    }

    fn users(&mut self, file: &Definitions) -> Result<()> {
        for user in &file.users {
            let old = self.find_user(&user.name).cloned();
            self.plan.report.count("users", old.is_none());
            self.changed_users.insert(user.name.clone(), user.clone().over(old.unwrap_or_default()));
        }
        for PermissionsImport { user, vhost, permissions } in &file.permissions {
            let old = self.user_mut(user)?.permissions.insert(vhost.clone(), permissions.clone());
            self.plan.report.count("permissions", old.is_none());
        }
        for TopicPermissionsImport { user, vhost, exchange, permissions } in &file.topic_permissions {
            let in_vhost = self.user_mut(user)?.topic_permissions.entry(vhost.clone()).or_default();
            let old = in_vhost.insert(exchange.clone(), permissions.clone());
            self.plan.report.count("topic_permissions", old.is_none());
        }
        for (name, user) in mem::take(&mut self.changed_users) {
            let found = user.vhosts().try_for_each(|vhost| self.find_vhost(vhost).map(drop));
            self.plan.users.push(found.and_then(|()| self.users.plan(user)).map_err(within("user", &name))?);
        }
        Ok(())
    }

    fn user_mut(&mut self, name: &str) -> Result<&mut UserDefinition> {
        if !self.changed_users.contains_key(name) {
            let Some(user) = self.users.get(name) else {
                refuse!(NotFound, "permissions for user '{name}', who does not exist")
            };
            self.changed_users.insert(name.into(), user.clone());
        }
        Ok(self.changed_users.get_mut(name).expect("just put there"))
    }

    /// Returns whether the policy is new.
    fn policy(&mut self, vhost: &str, policy: &PolicyDefinition, retired: RetiredKeys) -> Result<bool> {
        self.find_vhost(vhost)?;
        check_policy(policy, retired)?;
        let existing = self.catalog.vhost_named(vhost).and_then(|vhost| vhost.policies.find(policy.kind, &policy.name));
        let planned = &mut self.planned(vhost).policies;
        let is_planned = planned.iter().any(|other| other.kind == policy.kind && other.name == policy.name);
        planned.push(policy.clone());
        Ok(existing.is_none() && !is_planned)
    }

    fn exchange(&mut self, vhost: &str, exchange: &ExchangeDefinition) -> Result<()> {
        let who = &self.operator(vhost)?;
        let exchange = ExchangeDefinition { name: without_line_breaks(&exchange.name).into(), ..exchange.clone() };
        if let Some(current) = self.find_exchange(vhost, &exchange.name) {
            let comparison = check_exchange(who, &exchange, Some(&current), None);
            self.plan.report.count_existing("exchanges", comparison);
            return Ok(());
        }
        check_exchange(who, &exchange, None, reached(self.config.limits.exchanges, self.census.exchanges))?;
        self.census.exchanges += 1;
        self.plan.report.count("exchanges", true);
        self.planned(vhost).exchanges.insert(exchange.name.clone(), exchange);
        Ok(())
    }

    fn queue(&mut self, vhost: &str, queue: &QueueImport) -> Result<()> {
        let (who, name) = (&self.operator(vhost)?, &without_line_breaks(&queue.name));
        check_name("queue", name)?;
        let QueueImport { durable, auto_delete, .. } = *queue;
        let request = QueueRequest { name, durable, exclusive: false, auto_delete, arguments: queue.arguments.view() };
        let VhostDefinition { default_queue_kind, limits, .. } = *self.find_vhost(vhost)?;
        let default_kind = default_queue_kind.unwrap_or(self.config.default_queue_kind);
        let wanted = NewQueue::new(who, request, name.to_string(), default_kind);

        let existing = self.existing_queue(vhost, name);
        if let Some(current) = existing.map(|queue| &queue.definition).or(self.planned_queue(vhost, name)) {
            let comparison = wanted.and_then(|it| it.check_same(who, current, existing.and_then(|queue| queue.owner)));
            self.plan.report.count_existing("queues", comparison);
            return Ok(());
        }
        let count = self.catalog.vhost_named(vhost).map_or(0, |it| it.queues.len()) + self.planned(vhost).queues.len();
        let cluster = reached(self.config.limits.queues, self.census.queues);
        let wanted = wanted?;
        wanted.check_new(who, QueueLimits { vhost: reached(limits.max_queues, count), cluster })?;
        self.census.queues += 1;
        self.plan.report.count("queues", true);
        self.planned(vhost).queues.insert(name.to_string(), wanted.definition);
        Ok(())
    }

    fn binding(&mut self, vhost: &str, binding: &BindingDefinition) -> Result<()> {
        let (who, [from, to]) = (&self.operator(vhost)?, binding.ends(vhost));
        let (source, queue) = (self.find_exchange(vhost, from.name), self.existing_queue(vhost, to.name));
        authorize_binding(who, binding, source.as_deref(), queue)?;
        let source = source.ok_or_else(|| from.not_found())?;
        let has_destination = match to.kind {
            DestinationKind::Queue => queue.is_some() || self.planned_queue(vhost, to.name).is_some(),
            DestinationKind::Exchange => self.find_exchange(vhost, to.name).is_some(),
        };
        if !has_destination {
            return Err(to.not_found());
        }
        Matcher::check_binding(&source, binding)?;

        let existing = self.catalog.find_vhost(vhost).and_then(|vhost| self.catalog.resolve(vhost, binding));
        let exists = existing.is_ok_and(|(source, binding)| self.catalog[source].bindings.contains(&binding));
        let sorted = BindingDefinition { arguments: binding.arguments.view().sorted(), ..binding.clone() };
        let is_new =
            !exists && self.bound.insert(Definition::Binding { vhost: vhost.into(), binding: sorted }.encode());
        self.plan.report.count("bindings", is_new);
        self.planned(vhost).bindings.extend(is_new.then(|| binding.clone()));
        Ok(())
    }
}
