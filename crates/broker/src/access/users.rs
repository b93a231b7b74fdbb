//! The users, and the checking of their logins.

use crate::access::guesses::Guesses;
use crate::access::principal::{Grant, Principal};
use crate::batch::budget::{Budget, Charge, Use};
use crate::batch::builder::BatchBuilder;
use crate::conditions::Now;
use crate::definition::{Definition, UserDefinition};
use crate::keys::VhostKey;
use crate::names::check_name;
use crate::password::PasswordHash;
use crate::pattern::check_pattern;
use crate::refusal::{Result, refusal, refuse};
use leveret_store::DefinitionId;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

/// About the memory of each, here and in the store, beside its patterns.
const USER_BYTES: u64 = 2048;
const GRANT_BYTES: u64 = 512;
const TAG_BYTES: u64 = 64;
/// Patterns and tags are kept as they came, and encoded for the store.
const TEXT_COPIES: u64 = 3;

/// The error is for the log alone: a client is never told which part of a login was wrong.
pub type Admission<T> = std::result::Result<T, &'static str>;

/// Where a login comes from.
#[derive(Debug, Clone, Copy)]
pub struct LoginOrigin {
    pub address: IpAddr,
    /// The client itself is on the broker's machine, and not only a proxy.
    pub is_local: bool,
}

pub struct LoginAnswer {
    /// The client must learn nothing of the outcome for this long.
    pub wait: Duration,
    pub outcome: Admission<Identity>,
}

/// A user as they were at a login. It matches nobody once they are deleted or their password is set.
#[derive(Clone, PartialEq, Eq)]
pub struct Identity {
    pub name: String,
    pub id: DefinitionId,
    pub password: PasswordHash,
}

/// A user whose patterns have been compiled.
pub(crate) struct User {
    definition: Arc<UserDefinition>,
    /// By virtual host.
    grants: BTreeMap<String, Rc<Grant>>,
    /// Until the user is put, this is only what they take beyond the one that they will replace.
    charge: Charge,
}

impl User {
    /// The error says which pattern is invalid. Grants that `old` has already are not compiled again.
    fn new(definition: UserDefinition, old: Option<&Self>) -> std::result::Result<Self, String> {
        let mut grants = BTreeMap::new();
        for (vhost, permissions) in &definition.permissions {
            let is_same = |old: &&Self| {
                old.definition.permissions.get(vhost) == Some(permissions)
                    && old.definition.topic_permissions.get(vhost) == definition.topic_permissions.get(vhost)
            };
            let grant = match old.filter(is_same) {
                Some(old) => old.grants[vhost].clone(),
                None => Grant::new(&definition, vhost, permissions)?.into(),
            };
            grants.insert(vhost.clone(), grant);
        }
        Ok(Self { definition: definition.into(), grants, charge: Charge::default() })
    }

    fn bytes(&self) -> u64 {
        let text_bytes =
            self.definition.patterns().chain(self.definition.tags.iter().map(String::as_str)).map(str::len);
        let grants = self.grants.values().map(|grant| GRANT_BYTES + grant.bytes);
        let tags = TAG_BYTES * self.definition.tags.len() as u64;
        USER_BYTES + tags + TEXT_COPIES * text_bytes.sum::<usize>() as u64 + grants.sum::<u64>()
    }

    pub fn definition(&self) -> &UserDefinition {
        &self.definition
    }
}

pub struct Users {
    by_name: BTreeMap<String, (DefinitionId, User)>,
    loopback_users: Vec<String>,
    guesses: Guesses,
    budget: Budget,
}

impl Users {
    pub(crate) fn new(loopback_users: Vec<String>, budget: Budget) -> Self {
        Self { by_name: BTreeMap::new(), loopback_users, guesses: Guesses::default(), budget }
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<UserDefinition>> {
        self.by_name.values().map(|(_, user)| &user.definition)
    }

    pub fn get(&self, name: &str) -> Option<&UserDefinition> {
        self.shared(name).map(Arc::as_ref)
    }

    pub fn shared(&self, name: &str) -> Option<&Arc<UserDefinition>> {
        self.by_name.get(name).map(|(_, user)| &user.definition)
    }

    pub fn identity(&self, name: &str) -> Option<Identity> {
        let (id, user) = self.by_name.get(name)?;
        Some(Identity { name: name.into(), id: *id, password: user.definition.password.clone() })
    }

    /// Checks that a user could be put, and compiles their patterns. Their virtual hosts are for the caller to check.
    pub(crate) fn plan(&self, user: UserDefinition) -> Result<User> {
        check_name("user", &user.name)?;
        let known = Vec::from_iter(self.get(&user.name).into_iter().flat_map(UserDefinition::patterns));
        let checked = user.patterns().filter(|pattern| !known.contains(pattern)).try_for_each(check_pattern);
        let old = self.by_name.get(&user.name).map(|(_, old)| old);
        let mut user =
            checked.and_then(|()| User::new(user, old)).map_err(|cause| refusal!(PreconditionFailed, "{cause}"))?;
        // Charged now, since an import plans all its users before it puts any.
        let growth = user.bytes().saturating_sub(old.map_or(0, User::bytes));
        self.budget.check_room(Use::Topology, growth, "this user's permissions")?;
        user.charge = Charge::new(&self.budget, Use::Topology, growth);
        Ok(user)
    }

    /// Adds or replaces a user, and returns whether they are new.
    pub(crate) fn put(&mut self, user: User, records: &mut BatchBuilder) -> bool {
        let old = self.by_name.get(&user.definition.name).map(|&(id, _)| id);
        let id = old.unwrap_or_else(|| records.allocate_id());
        records.define(id, &Definition::User(user.definition().clone()));
        self.insert(id, user);
        old.is_none()
    }

    /// The error says which pattern is invalid.
    pub(crate) fn restore(&mut self, id: DefinitionId, user: UserDefinition) -> std::result::Result<(), String> {
        User::new(user, None).map(|user| self.insert(id, user))
    }

    fn insert(&mut self, id: DefinitionId, mut user: User) {
        user.charge.set(&self.budget, Use::Topology, user.bytes());
        self.by_name.insert(user.definition.name.clone(), (id, user));
    }

    pub(crate) fn remove(&mut self, name: &str, records: &mut BatchBuilder) -> Result<()> {
        let Some((id, _)) = self.by_name.remove(name) else { refuse!(NotFound, "no user '{name}'") };
        records.undefine(id);
        Ok(())
    }

    pub(crate) fn principal(&self, name: &str, vhost: VhostKey, vhost_name: &str) -> Result<Principal> {
        let user = self.by_name.get(name).map(|(_, user)| user);
        let Some((user, grant)) = user.and_then(|user| Some((user, user.grants.get(vhost_name)?))) else {
            refuse!(NotAllowed, "access to vhost '{vhost_name}' refused for user '{name}'")
        };
        Ok(Principal::new(&user.definition, vhost, vhost_name, grant.clone()))
    }

    /// Checks a password that a client has offered, and counts it against the client if it is wrong.
    pub(crate) fn attempt_login(&mut self, name: &str, password: &[u8], origin: LoginOrigin, now: Now) -> LoginAnswer {
        let checked = self.authenticate(name, password, origin.is_local);
        let ruling = self.guesses.rule(now.monotonic_us, origin.address, name, password, checked.is_ok());
        let outcome = match ruling.is_crowded_out {
            true => Err("this address is trying too many passwords for this user at once"),
            false => checked.map(|()| self.identity(name).expect("the user was admitted")),
        };
        LoginAnswer { wait: Duration::from_micros(ruling.answer_at - now.monotonic_us), outcome }
    }

    /// For the broker's own questions. This counts no wrong guess, so a client's password must not come here.
    pub fn authenticate(&self, name: &str, password: &[u8], is_local: bool) -> Admission<()> {
        // An unknown name costs a hash too, so that timing does not tell which names exist.
        let (decoy, user) = (PasswordHash::decoy(), self.get(name));
        let is_right = user.map_or(&decoy, |user| &user.password).accepts(password);
        if user.is_some() && !is_right { Err("the password is wrong") } else { self.admit(name, is_local) }
    }

    /// Whether a user whose identity is beyond doubt may come in.
    pub fn admit(&self, name: &str, is_local: bool) -> Admission<()> {
        match self.get(name) {
            None => Err("there is no such user"),
            Some(_) if !is_local && self.loopback_users.iter().any(|user| user == name) => {
                Err("this user can only connect via localhost")
            }
            Some(_) => Ok(()),
        }
    }

    /// The user, if an earlier login still lets them in.
    pub fn readmit(&self, identity: &Identity, is_local: bool) -> Option<&UserDefinition> {
        self.admit(&identity.name, is_local).ok()?;
        self.get(&identity.name).filter(|user| self.identity(&user.name).as_ref() == Some(identity))
    }
}
