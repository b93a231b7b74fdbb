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

use crate::definition::{DestinationKind, ExchangeDefinition, Permissions, TopicPermissions, UserDefinition};
use crate::error::{Resource, Result, refuse};
use crate::lost::Source;
use crate::routing::with_envelope;
use crate::{ConnectionKey, Engine, VhostKey};
use leveret_store::{DefinitionId, Message};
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

    pub fn queue<'a>(&'a self, name: &'a str) -> Resource<'a> {
        Resource { kind: "queue", name, vhost: &self.vhost_name }
    }

    pub fn resource<'a>(&'a self, source: &'a Source) -> Resource<'a> {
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
        if self.grant.topics.is_empty()
            || exchange.matching_kind() != "topic"
            || self.may_use_topic(permission, &exchange.name, key)
        {
            return Ok(());
        }
        let verb = if let Permission::Read = permission { "read" } else { "write" };
        let (key, exchange) = (String::from_utf8_lossy(key), self.exchange(&exchange.name));
        refuse!(AccessRefused, "{verb} access to topic '{key}' in {exchange} refused for user '{}'", self.user)
    }

    /// By the exchange's name alone, since the exchange may be gone.
    pub fn may_use_topic(&self, permission: Permission, exchange: &str, key: &[u8]) -> bool {
        self.grant.topics.get(exchange).is_none_or(|grant| {
            let pattern = if let Permission::Read = permission { &grant.read } else { &grant.write };
            pattern.matches(&String::from_utf8_lossy(key))
        })
    }

    /// Whether it could publish this message to the exchange, under each of its routing keys.
    pub fn may_publish(&self, exchange: &ExchangeDefinition, message: &Message) -> bool {
        let mut may_write = self.authorize(Permission::Write, self.exchange(&exchange.name)).is_ok();
        with_envelope(message, |envelope| {
            envelope.for_each_key(|key| may_write &= self.authorize_topic(Permission::Write, exchange, key).is_ok())
        });
        may_write
    }

    /// Whether reading `source` is not enough to see all of its messages, as routing keys count too.
    pub fn sees_by_key(&self, Source { kind, name }: &Source) -> bool {
        let pattern =
            if name.is_empty() { Some(&self.grant.read) } else { self.grant.topics.get(name).map(|it| &it.read) };
        *kind == DestinationKind::Exchange && pattern.is_some_and(|pattern| !matches!(pattern, Pattern::Everything))
    }

    /// Whether it could have consumed a message in an exchange that it may read. The default exchange's routing keys
    /// name queues.
    pub fn may_see(&self, exchange: &str, message: &Message) -> bool {
        let may_read = |key: &[u8]| match exchange {
            "" => self.grant.read.matches(&String::from_utf8_lossy(key)),
            _ => self.may_use_topic(Permission::Read, exchange, key),
        };
        let mut may_see = false;
        with_envelope(message, |envelope| envelope.for_each_key(|key| may_see |= may_read(key)));
        may_see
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
