//! Checking a login.

use super::PasswordHash;
use super::guesses::{Guesses, Ruling};
use crate::admin::Identity;
use crate::{ConnectionKey, Engine, Map};
use std::net::IpAddr;
use std::time::Duration;

/// The error is for the log alone: a client is never told which part was wrong.
pub(crate) type Admission<T> = Result<T, &'static str>;

#[derive(Default)]
pub(crate) struct Logins {
    guesses: Guesses,
    /// Connections whose answer is not due yet, with when it is on the monotonic clock.
    pub waiting: Map<ConnectionKey, (u64, Admission<Identity>)>,
}

/// Where a login comes from.
#[derive(Debug, Clone, Copy)]
pub struct Origin {
    pub address: IpAddr,
    /// The client itself is on the broker's machine, and not only a proxy.
    pub is_local: bool,
}

pub struct LoginAnswer {
    /// The client must learn nothing of the outcome for this long.
    pub wait: Duration,
    pub outcome: Admission<Identity>,
}

impl Engine {
    /// Checks a password that a client has offered, and counts it against the client if it is wrong.
    pub fn attempt_login(&mut self, name: &str, password: &[u8], origin: Origin) -> LoginAnswer {
        let (now, checked) = (self.now.monotonic_us, self.authenticate(name, password, origin.is_local));
        let Ruling { answer_at, is_crowded_out } =
            self.logins.guesses.rule(now, origin.address, name, password, checked.is_ok());
        let outcome = match is_crowded_out {
            true => Err("this address is trying too many passwords for this user at once"),
            false => checked.map(|()| self.identity(name).expect("it was admitted")),
        };
        LoginAnswer { wait: Duration::from_micros(answer_at - now), outcome }
    }

    /// For the broker's own questions. A client's password goes to [`Engine::attempt_login`].
    pub fn authenticate(&self, name: &str, password: &[u8], is_local: bool) -> Admission<()> {
        // An unknown name costs a hash too, so that timing does not tell which names exist.
        let decoy = PasswordHash::decoy();
        let user = self.users.get(name);
        let is_right = user.map_or(&decoy, |user| &user.definition.password).accepts(password);
        if user.is_some() && !is_right { Err("the password is wrong") } else { self.admit(name, is_local) }
    }

    /// Whether a user whose identity is beyond doubt may come in.
    pub(crate) fn admit(&self, name: &str, is_local: bool) -> Admission<()> {
        match self.users.get(name) {
            None => Err("there is no such user"),
            Some(_) if !is_local && self.config.loopback_users.iter().any(|user| user == name) => {
                Err("this user can only connect via localhost")
            }
            Some(_) => Ok(()),
        }
    }
}
