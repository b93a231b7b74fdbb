//! Users, logins, and the principals that operations run as.

use crate::access::principal::Principal;
use crate::access::users::{LoginAnswer, LoginOrigin, User};
use crate::broker::Broker;
use crate::definition::{Permissions, UserDefinition};
use crate::flow::context::Flow;
use crate::flow::events::Event;
use crate::message::note::{Act, Via};
use crate::names::check_name;
use crate::password::PasswordHash;
use crate::refusal::{Result, refuse};

/// Who makes an operator's request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Caller {
    /// A user, or what the audit is to call the owner.
    pub name: String,
    pub via: Via,
    /// Whoever runs the broker is allowed everything, in every virtual host.
    pub is_owner: bool,
}

impl Caller {
    /// The owner, for work that nobody has asked for by name.
    pub const OWNER: Self = Self { name: String::new(), via: Via::Ctl, is_owner: true };

    pub fn in_vhost(&self, broker: &Broker, vhost: &str) -> Result<Principal> {
        let key = broker.catalog.find_vhost(vhost)?;
        let who = if self.is_owner {
            Principal::operator(key, vhost)
        } else {
            broker.users.principal(&self.name, key, vhost)?
        };
        Ok(who.acting(&self.name, self.via))
    }
}

/// Enters what an operator has done in the audit. Purging, deleting, pausing, resuming or changing a queue, deleting an
/// exchange, an unbinding and a get enter themselves.
pub fn audit(broker: &mut Broker, act: Act) {
    let Flow { history, mut queues, .. } = broker.flow();
    history.audit(&mut queues, act);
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

/// Refuses a change after which no administrator would have a password. It replaces `changed`, and removes `deleted`.
pub fn check_no_lock_out(broker: &Broker, changed: &[&UserDefinition], deleted: &[String]) -> Result<()> {
    let can_administer =
        |user: &&UserDefinition| user.tags.iter().any(|tag| tag == "administrator") && !user.password.salted.is_empty();
    let stays = |user: &&UserDefinition| !deleted.contains(&user.name) && changed.iter().all(|it| it.name != user.name);
    let mut afterwards =
        changed.iter().copied().chain(broker.users.iter().map(AsRef::as_ref).filter(can_administer).filter(stays));
    if !afterwards.any(|user| can_administer(&user)) {
        refuse!(PreconditionFailed, "no administrator with a password would be left; make another one first");
    }
    Ok(())
}

pub fn delete_user(broker: &mut Broker, name: &str) -> Result<()> {
    broker.users.remove(name, &mut broker.batch.records)?;
    broker.shovels.disown(name, &mut broker.batch.records);
    broker.clients.events.push(Event::UserDeleted(name.into()));
    Ok(())
}

/// Lets `user` do anything in `vhost`, as RabbitMQ does for whoever creates one over HTTP.
pub fn grant_everything(broker: &mut Broker, user: &str, vhost: &str) -> Result<()> {
    let Some(mut user) = broker.users.get(user).cloned() else { refuse!(NotFound, "no user '{user}'") };
    user.permissions.insert(vhost.into(), Permissions::everything());
    put_user(broker, user).map(drop)
}
