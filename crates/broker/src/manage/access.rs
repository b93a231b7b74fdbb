//! Users, logins, and the principals that operations run as.

use crate::access::principal::Principal;
use crate::access::users::{LoginAnswer, LoginOrigin, User};
use crate::broker::Broker;
use crate::definition::{Permissions, UserDefinition};
use crate::flow::events::Event;
use crate::names::check_name;
use crate::password::PasswordHash;
use crate::refusal::{Result, refuse};

/// Whose permissions an operator's request has.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Caller {
    User(String),
    /// Whoever runs the broker: allowed everything, in every virtual host.
    Owner,
}

impl Caller {
    pub fn in_vhost(&self, broker: &Broker, vhost: &str) -> Result<Principal> {
        let key = broker.catalog.find_vhost(vhost)?;
        match self {
            Self::User(user) => broker.users.principal(user, key, vhost),
            Self::Owner => Ok(Principal::operator(key, vhost)),
        }
    }
}

/// For a client that has logged in, and asks to enter a virtual host.
pub fn principal(broker: &Broker, user: &str, vhost: &str) -> Result<Principal> {
    let Ok(key) = broker.catalog.find_vhost(vhost) else { refuse!(NotAllowed, "vhost {vhost} not found") };
    broker.users.principal(user, key, vhost)
}

/// Checks a password that a client has offered, and counts it against the client if it is wrong.
pub fn attempt_login(broker: &mut Broker, user: &str, password: &[u8], origin: LoginOrigin) -> LoginAnswer {
    broker.users.attempt_login(user, password, origin, broker.conditions.now)
}

pub fn hash_password(broker: &mut Broker, password: &str) -> PasswordHash {
    PasswordHash::new(broker.config.password_hashing, password.as_bytes(), broker.tokens.bytes())
}

/// Adds or replaces a user, permissions and limits included, and returns whether they are new.
pub fn put_user(broker: &mut Broker, user: UserDefinition) -> Result<bool> {
    check_name("user", &user.name)?;
    user.vhosts().try_for_each(|vhost| broker.catalog.find_vhost(vhost).map(drop))?;
    let user = broker.users.plan(user)?;
    Ok(put_planned_user(broker, user))
}

pub(super) fn put_planned_user(broker: &mut Broker, user: User) -> bool {
    let name = user.definition().name.clone();
    let is_new = broker.users.put(user, &mut broker.batch.records);
    if !is_new {
        broker.clients.events.push(Event::UserChanged(name));
    }
    is_new
}

pub fn delete_user(broker: &mut Broker, name: &str) -> Result<()> {
    broker.users.remove(name, &mut broker.batch.records)?;
    broker.clients.events.push(Event::UserDeleted(name.into()));
    Ok(())
}

/// Lets `user` do anything in `vhost`, as RabbitMQ does for whoever creates one over HTTP.
pub fn grant_everything(broker: &mut Broker, user: &str, vhost: &str) -> Result<()> {
    let Some(mut user) = broker.users.get(user).cloned() else { refuse!(NotFound, "no user '{user}'") };
    user.permissions.insert(vhost.into(), Permissions::everything());
    put_user(broker, user).map(drop)
}
