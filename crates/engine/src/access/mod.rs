//! Who may log in, and what they may then do.

mod guesses;
mod login;
mod password;
mod pattern;
mod pcre;

pub(crate) use login::{Admission, Logins};
pub use login::{LoginAnswer, Origin};
pub use password::{HashAlgorithm, PasswordHash};
pub(crate) use pattern::Pattern;
pub use pcre::from_pcre;

use crate::definition::{ExchangeDefinition, Permissions, TopicPermissions, UserDefinition};
use crate::error::{Resource, Result, refuse};
use crate::{ConnectionKey, Engine, VhostKey};
use leveret_store::DefinitionId;
use std::collections::BTreeMap;
use std::rc::Rc;

#[derive(Clone)]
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
            let (user_text, vhost_text) = (fancy_regex::escape(&definition.name), fancy_regex::escape(vhost));
            let expand = |source: &str| {
                Pattern::for_permission(&source.replace("{username}", &user_text).replace("{vhost}", &vhost_text))
            };
            let mut topics = BTreeMap::new();
            for (exchange, TopicPermissions { write, read }) in
                definition.topic_permissions.get(vhost).into_iter().flatten()
            {
                topics.insert(exchange.clone(), TopicGrant { write: expand(write)?, read: expand(read)? });
            }
            let [configure, write, read] = [configure, write, read].map(|source| Pattern::for_permission(source));
            grants.insert(vhost.clone(), Rc::new(Grant { configure: configure?, write: write?, read: read?, topics }));
        }
        Ok(Self { id, definition, grants })
    }
}

struct Grant {
    configure: Pattern,
    write: Pattern,
    read: Pattern,
    /// By exchange. One that is not here takes any routing key.
    topics: BTreeMap<String, TopicGrant>,
}

struct TopicGrant {
    write: Pattern,
    read: Pattern,
}

impl Grant {
    fn uniform(pattern: Pattern) -> Rc<Self> {
        Rc::new(Self { configure: pattern.clone(), write: pattern.clone(), read: pattern, topics: BTreeMap::new() })
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Permission {
    Configure,
    Write,
    Read,
}

/// A user at work in one virtual host.
#[derive(Clone)]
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
    /// Whoever runs the broker.
    pub fn owner(vhost: VhostKey, vhost_name: &str) -> Self {
        let (user, grant) = (String::new(), Grant::uniform(Pattern::Everything));
        Self { user, vhost, vhost_name: vhost_name.into(), connection: None, is_impersonator: true, grant }
    }

    pub fn without_rights(&self) -> Self {
        Self { is_impersonator: false, grant: Grant::uniform(Pattern::Nothing), ..self.clone() }
    }

    pub fn queue<'a>(&'a self, name: &'a str) -> Resource<'a> {
        Resource { kind: "queue", name, vhost: &self.vhost_name }
    }

    pub fn resource<'a>(&'a self, source: &'a crate::lost::Source) -> Resource<'a> {
        Resource { kind: source.kind.name(), name: &source.name, vhost: &self.vhost_name }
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

    /// Publishing to a topic exchange writes its routing key, and binding from one reads it.
    #[inline]
    pub fn authorize_topic(&self, permission: Permission, exchange: &ExchangeDefinition, key: &[u8]) -> Result<()> {
        let Some(grant) = self.grant.topics.get(&exchange.name).filter(|_| exchange.matching_kind() == "topic") else {
            return Ok(());
        };
        let (verb, pattern) = match permission {
            Permission::Read => ("read", &grant.read),
            _ => ("write", &grant.write),
        };
        let (key, exchange) = (String::from_utf8_lossy(key), self.exchange(&exchange.name));
        if !pattern.matches(&key) {
            refuse!(AccessRefused, "{verb} access to topic '{key}' in {exchange} refused for user '{}'", self.user);
        }
        Ok(())
    }
}

impl Engine {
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
