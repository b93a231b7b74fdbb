//! Checking a login.

use super::PasswordHash;
use crate::Engine;

impl Engine {
    /// The error is for the log alone: a client is never told which part was wrong.
    pub fn authenticate(
        &self,
        name: &str,
        password: &[u8],
        is_loopback: bool,
    ) -> std::result::Result<(), &'static str> {
        // An unknown name costs a hash too, so that timing does not tell which names exist.
        let decoy = PasswordHash::decoy();
        let user = self.users.get(name);
        let is_right = user.map_or(&decoy, |user| &user.definition.password).accepts(password);
        if user.is_some() && !is_right { Err("the password is wrong") } else { self.admit(name, is_loopback) }
    }

    /// Whether a user whose identity is beyond doubt may come in.
    pub(crate) fn admit(&self, name: &str, is_loopback: bool) -> std::result::Result<(), &'static str> {
        match self.users.get(name) {
            None => Err("there is no such user"),
            Some(_) if !is_loopback && self.config.loopback_users.iter().any(|user| user == name) => {
                Err("this user can only connect via localhost")
            }
            Some(_) => Ok(()),
        }
    }
}
