//! What an import is given.

use crate::definition::{
    BindingDefinition, ExchangeDefinition, Permissions, PolicyDefinition, QueueKind, ShovelDefinition,
    TopicPermissions, UserDefinition, UserLimits, VhostDefinition, VhostLimits,
};
use crate::password::PasswordHash;
use leveret_codec::TableBuf;
use serde_json::Value as Json;

/// What to add or replace.
#[derive(Debug, Clone, Default)]
pub struct Definitions {
    pub vhosts: Vec<VhostImport>,
    pub vhost_limits: Vec<InVhost<VhostLimits>>,
    pub users: Vec<UserImport>,
    pub permissions: Vec<PermissionsImport>,
    pub topic_permissions: Vec<TopicPermissionsImport>,
    /// Each value after its name.
    pub global_parameters: Vec<(String, Json)>,
    pub policies: Vec<InVhost<PolicyDefinition>>,
    pub shovels: Vec<ShovelDefinition>,
    pub exchanges: Vec<InVhost<ExchangeDefinition>>,
    pub queues: Vec<InVhost<QueueImport>>,
    pub bindings: Vec<InVhost<BindingDefinition>>,
    /// Whether a binding with a missing end is named and left out, in place of being refused.
    pub skips_loose_bindings: bool,
    /// Whether the import is refused if it would leave no administrator who can log in.
    pub refuses_lock_out: bool,
}

#[derive(Debug, Clone)]
pub struct InVhost<T> {
    pub vhost: String,
    pub item: T,
}

#[derive(Debug, Clone)]
pub struct PermissionsImport {
    pub user: String,
    pub vhost: String,
    pub permissions: Permissions,
}

#[derive(Debug, Clone)]
pub struct TopicPermissionsImport {
    pub user: String,
    pub vhost: String,
    pub exchange: String,
    pub permissions: TopicPermissions,
}

#[derive(Debug, Clone)]
pub struct QueueImport {
    pub name: String,
    pub durable: bool,
    pub auto_delete: bool,
    pub arguments: TableBuf,
}

/// A field that is `None` was not given, and stays as it is.
#[derive(Debug, Clone, Default)]
pub struct VhostImport {
    pub name: String,
    pub description: Option<String>,
    pub tags: Option<Vec<String>>,
    /// Given as `None`, it leaves the type to the configuration again.
    pub default_queue_kind: Option<Option<QueueKind>>,
    pub protected_from_deletion: Option<bool>,
}

/// A field that is `None` was not given, and stays as it is.
#[derive(Debug, Clone, Default)]
pub struct UserImport {
    pub name: String,
    pub password: Option<PasswordHash>,
    pub tags: Option<Vec<String>>,
    pub limits: Option<UserLimits>,
}

impl VhostImport {
    pub(super) fn over(self, old: VhostDefinition) -> VhostDefinition {
        VhostDefinition {
            name: self.name,
            description: self.description.unwrap_or(old.description),
            tags: self.tags.unwrap_or(old.tags),
            default_queue_kind: self.default_queue_kind.unwrap_or(old.default_queue_kind),
            protected_from_deletion: self.protected_from_deletion.unwrap_or(old.protected_from_deletion),
            ..old
        }
    }
}

impl UserImport {
    pub(super) fn over(self, old: UserDefinition) -> UserDefinition {
        UserDefinition {
            name: self.name,
            password: self.password.unwrap_or(old.password),
            tags: self.tags.unwrap_or(old.tags),
            limits: self.limits.unwrap_or(old.limits),
            ..old
        }
    }
}
