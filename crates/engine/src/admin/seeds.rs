//! What the configuration gives to each new virtual host.

use super::{ApplyTo, Permissions, PolicyDefinition, PolicyKind, UserDefinition, VhostDefinition, VhostLimits};
use crate::Engine;
use crate::access::Pattern;
use crate::error::Result;
use std::collections::BTreeMap;

/// Each by its name in the configuration.
#[derive(Debug, Clone, Default)]
pub struct Seeds {
    /// Only the first that matches applies.
    pub limits: BTreeMap<String, Scoped<VhostLimits>>,
    pub policies: BTreeMap<String, Scoped<PolicySeed>>,
    pub users: BTreeMap<String, Scoped<UserSeed>>,
}

#[derive(Debug, Clone, Default)]
pub struct Scoped<T> {
    /// A pattern for the names of virtual hosts, or `None` for all.
    pub vhosts: Option<String>,
    pub seed: T,
}

#[derive(Debug, Clone)]
pub struct PolicySeed {
    pub queues: String,
    pub apply_to: ApplyTo,
    pub settings: serde_json::Map<String, serde_json::Value>,
}

#[derive(Debug, Clone)]
pub struct UserSeed {
    /// Without one, only a certificate logs the user in.
    pub password: Option<String>,
    pub tags: Vec<String>,
    pub permissions: Permissions,
}

impl Default for PolicySeed {
    fn default() -> Self {
        Self { queues: ".*".into(), apply_to: ApplyTo::Queues, settings: Default::default() }
    }
}

impl Default for UserSeed {
    fn default() -> Self {
        Self { password: None, tags: Vec::new(), permissions: Permissions::everything() }
    }
}

fn matching<T>(seeds: BTreeMap<String, Scoped<T>>, vhost: &str) -> impl Iterator<Item = (String, T)> {
    let fits = |source: &str| Pattern::new(source).is_ok_and(|pattern| pattern.matches(vhost));
    seeds.into_iter().filter(move |(_, it)| it.vhosts.as_deref().is_none_or(fits)).map(|(name, it)| (name, it.seed))
}

impl Engine {
    /// A seed that cannot be applied is logged, and does not undo the virtual host.
    pub(crate) fn sow(&mut self, vhost: &str) {
        let Seeds { limits, policies, users } = self.config.seeds.clone();
        let report = |name: &str, outcome: Result<bool>| {
            if let Err(refusal) = outcome {
                tracing::error!("the default {name:?} does not apply to vhost {vhost:?}: {}", refusal.reason);
            }
        };
        let unlimited = self.vhost(vhost).filter(|it| it.limits == VhostLimits::default()).cloned();
        if let Some(((name, limits), definition)) = matching(limits, vhost).next().zip(unlimited) {
            report(&name, self.put_vhost(VhostDefinition { limits, ..definition }));
        }
        for (name, PolicySeed { queues: pattern, apply_to, settings }) in matching(policies, vhost) {
            let kind = PolicyKind::Operator;
            let policy = PolicyDefinition { name: name.clone(), kind, pattern, apply_to, priority: 0, settings };
            report(&name, self.put_policy(vhost, policy));
        }
        for (name, UserSeed { password, tags, permissions }) in matching(users, vhost) {
            let mut user = self.user(&name).cloned().unwrap_or_else(|| {
                let password = password.map(|password| self.hash_password(&password)).unwrap_or_default();
                UserDefinition { name: name.clone(), password, tags, ..UserDefinition::default() }
            });
            user.permissions.insert(vhost.into(), permissions);
            report(&name, self.put_user(user));
        }
    }
}
