//! Importing definitions, whole or not at all.

use super::{BindingDefinition, Caller, DestinationKind, ExchangeDefinition, Permissions, PolicyDefinition};
use super::{QueueRequest, TopicPermissions, UserDefinition, VhostDefinition, VhostLimits};
use crate::config::Limits;
use crate::error::{Refusal, Result, refusal};
use crate::log::Log;
use crate::{Config, Engine, Now, queue::Queue};
use leveret_store::{DefinitionId, QueueSummary};
use leveret_wire::{ReplyCode, TableBuf};
use serde_json::Value as Json;
use std::collections::{BTreeMap, BTreeSet};

/// What to add or replace. Where there is a pair, it starts with the name of a virtual host.
#[derive(Debug, Clone, Default)]
pub struct Definitions {
    /// One that exists keeps its limits.
    pub vhosts: Vec<VhostDefinition>,
    pub vhost_limits: Vec<(String, VhostLimits)>,
    /// One that exists keeps its permissions.
    pub users: Vec<UserDefinition>,
    /// By user, and then by virtual host.
    pub permissions: Vec<(String, String, Permissions)>,
    /// By user, then virtual host, then exchange.
    pub topic_permissions: Vec<(String, String, String, TopicPermissions)>,
    pub global_parameters: Vec<(String, Json)>,
    pub policies: Vec<(String, PolicyDefinition)>,
    pub exchanges: Vec<(String, ExchangeDefinition)>,
    pub queues: Vec<(String, QueueImport)>,
    pub bindings: Vec<(String, BindingDefinition)>,
    /// Whether a binding with a missing end is named and left out, in place of being refused.
    pub skips_loose_bindings: bool,
}

#[derive(Debug, Clone)]
pub struct QueueImport {
    pub name: String,
    pub durable: bool,
    pub auto_delete: bool,
    pub arguments: TableBuf,
}

impl Engine {
    /// Puts all of it in one batch. A queue or an exchange that exists stays as it is; the sentences returned name
    /// those that differ from their definitions.
    pub fn import(&mut self, definitions: &Definitions) -> Result<Vec<String>> {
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
        let notes = model.apply(&topology)?;
        while model.has_policy_work() {
            model.match_policies();
        }
        Ok((model, notes))
    }

    /// An engine with no store that has as much of this one's topology as `definitions` touch, to rehearse them on.
    fn understudy(&self, definitions: &Definitions) -> Self {
        let mut copy = Self::blank(Config::default(), Log::new(0, DefinitionId(0)), self.now, [0; 32]);
        for vhost in self.vhosts() {
            copy.put_vhost(vhost.clone()).expect("it exists");
        }
        copy.users = self.users.clone();

        let ends = definitions.bindings.iter().flat_map(|(vhost, binding)| {
            [
                (vhost, DestinationKind::Exchange, &binding.source),
                (vhost, binding.destination_kind, &binding.destination),
            ]
        });
        let exchanges =
            definitions.exchanges.iter().map(|(vhost, exchange)| (vhost, DestinationKind::Exchange, &exchange.name));
        let queues = definitions.queues.iter().map(|(vhost, queue)| (vhost, DestinationKind::Queue, &queue.name));
        for (vhost, kind, name) in ends.chain(exchanges).chain(queues) {
            let (Ok(real), Ok(mirror)) = (self.find_vhost(vhost), copy.find_vhost(vhost)) else { continue };
            let (real, name) = (&self.vhosts[real], crate::names::without_line_breaks(name));
            match (kind, real.exchanges.get(name.as_ref()), real.queues.get(name.as_ref())) {
                (DestinationKind::Exchange, Some(&key), _)
                    if !copy.vhosts[mirror].exchanges.contains_key(name.as_ref()) =>
                {
                    copy.install_exchange(mirror, None, self.exchanges[key].definition.clone()).expect("it exists");
                }
                (DestinationKind::Queue, _, Some(&key)) if !copy.vhosts[mirror].queues.contains_key(name.as_ref()) => {
                    let Queue { id, ref definition, owner, .. } = self.queues[key];
                    let key = copy.install_queue(mirror, id, definition.clone(), None, QueueSummary::default());
                    copy.queues[key].owner = owner;
                }
                _ => {}
            }
        }
        // What was left out still counts toward the limits.
        copy.config = self.config.clone();
        let Limits { queues, exchanges, .. } = &mut copy.config.limits;
        *queues = queues.map(|max| max.saturating_sub((self.queue_count() - copy.queues.len()) as u64));
        *exchanges = exchanges.map(|max| max.saturating_sub((self.exchanges.len() - copy.exchanges.len()) as u64));
        copy
    }

    fn apply(&mut self, definitions: &Definitions) -> Result<Vec<String>> {
        for vhost in &definitions.vhosts {
            let limits = self.vhost(&vhost.name).map_or(vhost.limits, |old| old.limits);
            self.put_vhost(VhostDefinition { limits, ..vhost.clone() })?;
        }
        for (name, limits) in &definitions.vhost_limits {
            let vhost = self.vhosts[self.find_vhost(name)?].definition.clone();
            self.put_vhost(VhostDefinition { limits: *limits, ..vhost })?;
        }
        self.apply_users(definitions)?;
        for (name, value) in &definitions.global_parameters {
            self.put_global_parameter(name, value.clone())?;
        }
        for (vhost, policy) in &definitions.policies {
            self.put_policy(vhost, policy.clone()).map_err(within("policy", &policy.name))?;
        }

        let mut kept = Vec::new();
        let mut keep_if = |exists: bool, outcome: Result<bool>| match outcome {
            Err(refusal) if exists => {
                kept.push(format!("kept as it is: {}", refusal.reason));
                Ok(())
            }
            outcome => outcome.map(drop),
        };
        for (vhost, exchange) in &definitions.exchanges {
            let exists = self.exchange_key(vhost, &exchange.name).is_some();
            keep_if(exists, self.put_exchange(&Caller::Owner, vhost, exchange.clone()))
                .map_err(within("exchange", &exchange.name))?;
        }
        for (vhost, QueueImport { name, durable, auto_delete, arguments }) in &definitions.queues {
            let exists = self.queue_key(vhost, name).is_some();
            let request = QueueRequest {
                name,
                durable: *durable,
                exclusive: false,
                auto_delete: *auto_delete,
                arguments: arguments.view(),
            };
            keep_if(exists, self.put_queue(&Caller::Owner, vhost, request)).map_err(within("queue", name))?;
        }
        for (vhost, binding @ BindingDefinition { source, destination, .. }) in &definitions.bindings {
            match self.put_binding(&Caller::Owner, vhost, binding.clone()) {
                Err(Refusal { code: ReplyCode::NotFound, reason }) if definitions.skips_loose_bindings => {
                    kept.push(format!("left out: the binding from '{source}' to '{destination}': {reason}"));
                }
                outcome => outcome.map(drop).map_err(within("binding to", destination))?,
            }
        }
        Ok(kept)
    }

    /// Gathers each user's parts first, so that it is written once.
    fn apply_users(&mut self, definitions: &Definitions) -> Result<()> {
        let mut changed: BTreeMap<&str, UserDefinition> = BTreeMap::new();
        for user in &definitions.users {
            let UserDefinition { permissions, topic_permissions, .. } = self.user(&user.name).unwrap_or(user).clone();
            changed.insert(&user.name, UserDefinition { permissions, topic_permissions, ..user.clone() });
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
            user.permissions.insert(vhost.clone(), permissions.clone());
        }
        for (user, vhost, exchange, permissions) in &definitions.topic_permissions {
            let user = changed.get_mut(user.as_str()).expect("gathered above");
            user.topic_permissions.entry(vhost.clone()).or_default().insert(exchange.clone(), permissions.clone());
        }
        changed.into_iter().try_for_each(|(name, user)| self.put_user(user).map(drop).map_err(within("user", name)))
    }
}

fn within(kind: &str, name: &str) -> impl FnOnce(Refusal) -> Refusal {
    move |refusal| Refusal { reason: format!("{kind} '{name}': {}", refusal.reason), ..refusal }
}
