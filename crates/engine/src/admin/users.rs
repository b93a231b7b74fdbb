//! Users, and their permissions.

use super::{PasswordHash, UserDefinition};
use crate::access::{Pattern, User};
use crate::definition::Definition;
use crate::error::{Result, refusal, refuse};
use crate::{Engine, names};
use leveret_store::DefinitionId;

/// A user as they were at a login. It matches nobody once they are deleted or their password is set.
#[derive(Clone, PartialEq, Eq)]
pub struct Identity {
    pub name: String,
    pub id: DefinitionId,
    pub password: PasswordHash,
}

impl Engine {
    /// In order of name.
    pub fn users(&self) -> impl Iterator<Item = &UserDefinition> {
        self.users.values().map(|user| &user.definition)
    }

    pub fn user(&self, name: &str) -> Option<&UserDefinition> {
        self.users.get(name).map(|user| &user.definition)
    }

    pub fn identity(&self, name: &str) -> Option<Identity> {
        let User { id, definition, .. } = self.users.get(name)?;
        Some(Identity { name: name.into(), id: *id, password: definition.password.clone() })
    }

    /// The user, if an earlier login still lets them in.
    pub fn readmit(&self, identity: &Identity, is_loopback: bool) -> Option<&UserDefinition> {
        self.admit(&identity.name, is_loopback).ok()?;
        self.user(&identity.name).filter(|user| self.identity(&user.name).as_ref() == Some(identity))
    }

    pub fn hash_password(&mut self, password: &str) -> PasswordHash {
        PasswordHash::new(self.config.password_hashing, password.as_bytes(), self.tokens.bytes())
    }

    /// Adds or replaces a user, permissions and limits included, and returns whether it is new. Its open connections
    /// get the new permissions at once, and lose the consumers that those do not allow.
    pub fn put_user(&mut self, user: UserDefinition) -> Result<bool> {
        names::check_name("user", &user.name)?;
        for vhost in user.permissions.keys().chain(user.topic_permissions.keys()) {
            self.find_vhost(vhost)?;
        }
        let old = self.users.get(&user.name);
        let is_new = old.is_none();
        let known: Vec<&str> = old.into_iter().flat_map(|old| old.definition.patterns()).collect();
        let invalid = |cause| refusal!(PreconditionFailed, "{cause}");
        user.patterns()
            .filter(|pattern| !known.contains(pattern))
            .try_for_each(Pattern::check_bounded)
            .map_err(invalid)?;
        let id = old.map(|old| old.id).unwrap_or_else(|| self.log.allocate_id());
        let name = user.name.clone();
        self.users.insert(name.clone(), User::new(id, user.clone()).map_err(invalid)?);
        self.define(id, &Definition::User(user));
        if !is_new {
            self.renew_grants(&name);
        }
        Ok(is_new)
    }

    /// Closes the user's connections too.
    pub fn delete_user(&mut self, name: &str) -> Result<()> {
        let Some(user) = self.users.remove(name) else { refuse!(NotFound, "no user '{name}'") };
        self.undefine(Some(user.id));
        self.force_close(|connection| connection.user() == Some(name), &format!("user '{name}' is deleted"));
        Ok(())
    }
}
