//! Who may log in, and what they may then do.

mod password;
mod pattern;

pub use password::PasswordHash;
pub(crate) use pattern::Pattern;

use crate::definition::{Permissions, UserDefinition};
use crate::error::{Resource, Result, refuse};
use crate::{ConnectionKey, Engine, VhostKey};
use leveret_store::DefinitionId;
use std::collections::BTreeMap;
use std::rc::Rc;

pub(crate) struct User {
    pub id: DefinitionId,
    pub definition: UserDefinition,
    /// By virtual host.
    grants: BTreeMap<String, Rc<Grant>>,
}

impl User {
    pub fn new(id: DefinitionId, definition: UserDefinition) -> std::result::Result<Self, String> {
        let mut grants = BTreeMap::new();
        for (vhost, Permissions { configure, write, read }) in &definition.permissions {
            let (configure, write) = (Pattern::for_permission(configure)?, Pattern::for_permission(write)?);
            grants.insert(vhost.clone(), Rc::new(Grant { configure, write, read: Pattern::for_permission(read)? }));
        }
        Ok(Self { id, definition, grants })
    }
}

struct Grant {
    configure: Pattern,
    write: Pattern,
    read: Pattern,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Permission {
    Configure,
    Write,
    Read,
}

/// A user at work in one virtual host.
pub(crate) struct Actor {
    pub user: String,
    pub vhost: VhostKey,
    pub vhost_name: String,
    /// Which exclusive queues are the actor's own.
    pub connection: Option<ConnectionKey>,
    /// May set `user_id` to anybody's name.
    pub is_impersonator: bool,
    grant: Rc<Grant>,
}

impl Actor {
    pub fn queue<'a>(&'a self, name: &'a str) -> Resource<'a> {
        Resource { kind: "queue", name, vhost: &self.vhost_name }
    }

    pub fn exchange<'a>(&'a self, name: &'a str) -> Resource<'a> {
        Resource { kind: "exchange", name, vhost: &self.vhost_name }
    }

    #[inline]
    pub fn authorize(&self, permission: Permission, mut resource: Resource) -> Result<()> {
        if resource.name.is_empty() && resource.kind == "exchange" {
            resource.name = "amq.default";
        }
        let (verb, pattern) = match permission {
            Permission::Configure => ("configure", &self.grant.configure),
            Permission::Write => ("write", &self.grant.write),
            Permission::Read => ("read", &self.grant.read),
        };
        if !pattern.matches(resource.name) {
            refuse!(AccessRefused, "{verb} access to {resource} refused for user '{}'", self.user);
        }
        Ok(())
    }
}

impl Engine {
    /// The error is for the log alone: a client is never told which part was wrong.
    pub(crate) fn authenticate(
        &self,
        name: &str,
        password: &[u8],
        is_loopback: bool,
    ) -> std::result::Result<(), &'static str> {
        // An unknown name costs a hash too, so that timing does not tell which names exist.
        let decoy = PasswordHash::decoy();
        let user = self.users.get(name);
        let is_right = user.map_or(&decoy, |user| &user.definition.password).accepts(password);
        match user {
            None => Err("there is no such user"),
            Some(_) if !is_right => Err("the password is wrong"),
            Some(_) if !is_loopback && self.config.loopback_users.iter().any(|user| user == name) => {
                Err("this user can only connect via localhost")
            }
            Some(_) => Ok(()),
        }
    }

    pub(crate) fn actor(&self, user: &str, vhost_name: &str, connection: Option<ConnectionKey>) -> Result<Actor> {
        let Some(&vhost) = self.vhost_names.get(vhost_name) else {
            refuse!(NotAllowed, "vhost {vhost_name} not found")
        };
        let Some((known, grant)) = self.users.get(user).and_then(|user| Some((user, user.grants.get(vhost_name)?)))
        else {
            refuse!(NotAllowed, "access to vhost '{vhost_name}' refused for user '{user}'")
        };
        let is_impersonator = known.definition.tags.iter().any(|tag| tag == "impersonator");
        Ok(Actor {
            user: user.into(),
            vhost,
            vhost_name: vhost_name.into(),
            connection,
            is_impersonator,
            grant: grant.clone(),
        })
    }
}
