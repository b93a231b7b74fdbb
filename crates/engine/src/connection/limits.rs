//! How many connections and channels the broker, a virtual host and a user may have.

use super::Connection;
use crate::Engine;
use crate::access::Actor;
use crate::config::reached;
use crate::error::{Result, refuse};

impl Engine {
    fn open_connections(&self) -> impl Iterator<Item = (&Connection, &Actor)> {
        self.connections.values().filter_map(|connection| Some((connection, &**connection.actor()?)))
    }

    pub(super) fn check_connection_limits(&self, new: &Actor) -> Result<()> {
        let Actor { user, vhost_name, .. } = new;
        let open = self.churn.connection_created - self.churn.connection_closed;
        if let Some(max) = reached(self.config.limits.connections, open as usize) {
            refuse!(NotAllowed, "connection refused: node connection limit ({max}) is reached");
        }
        let count = |is_alike: &dyn Fn(&Actor) -> bool| {
            self.open_connections().filter(|(_, actor)| is_alike(actor)).count() as u64
        };
        if let Some(max) = self.vhosts[new.vhost].definition.limits.max_connections
            && count(&|actor| actor.vhost == new.vhost) >= max
        {
            refuse!(
                NotAllowed,
                "access to vhost '{vhost_name}' refused for user '{user}': connection limit ({max}) is reached"
            );
        }
        if let Some(max) = self.users[user].definition.limits.max_connections
            && count(&|actor| actor.user == *user) >= max
        {
            refuse!(NotAllowed, "connection refused for user '{user}': user connection limit ({max}) is reached");
        }
        Ok(())
    }

    pub(super) fn check_channel_limit(&self, user: &str) -> Result<()> {
        if let Some(max) = reached(self.config.limits.channels, self.channels.len()) {
            refuse!(NotAllowed, "number of channels opened on node has reached the maximum allowed limit of ({max})");
        }
        let Some(max) = self.users[user].definition.limits.max_channels else { return Ok(()) };
        let own = self.open_connections().filter(|(_, actor)| actor.user == user);
        if own.map(|(connection, _)| connection.channels.len() as u64).sum::<u64>() >= max {
            refuse!(
                NotAllowed,
                "number of channels opened for user '{user}' has reached the maximum allowed user limit of ({max})"
            );
        }
        Ok(())
    }
}
