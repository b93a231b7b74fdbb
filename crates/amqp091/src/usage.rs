//! How many connections and channels each user and virtual host has open.

use leveret_broker::{Map, Principal, VhostKey};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct UserUsage {
    pub connections: u64,
    pub channels: u64,
}

#[derive(Default)]
pub(crate) struct Usage {
    users: Map<Box<str>, UserUsage>,
    vhosts: Map<VhostKey, u64>,
}

impl Usage {
    pub fn of_user(&self, user: &str) -> UserUsage {
        self.users.get(user).copied().unwrap_or_default()
    }

    pub fn connections_in(&self, vhost: VhostKey) -> u64 {
        self.vhosts.get(&vhost).copied().unwrap_or(0)
    }

    pub fn open_connection(&mut self, who: &Principal) {
        self.users.entry(who.user().into()).or_default().connections += 1;
        *self.vhosts.entry(who.vhost()).or_default() += 1;
    }

    /// Its channels must be closed first.
    pub fn close_connection(&mut self, who: &Principal) {
        self.users[who.user()].connections -= 1;
        if self.users[who.user()].connections == 0 {
            self.users.swap_remove(who.user());
        }
        self.vhosts[&who.vhost()] -= 1;
        if self.vhosts[&who.vhost()] == 0 {
            self.vhosts.swap_remove(&who.vhost());
        }
    }

    pub fn open_channel(&mut self, who: &Principal) {
        self.users[who.user()].channels += 1;
    }

    pub fn close_channel(&mut self, who: &Principal) {
        self.users[who.user()].channels -= 1;
    }
}
