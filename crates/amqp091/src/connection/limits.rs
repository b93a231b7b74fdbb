//! How many connections and channels the broker, a virtual host and a user may have.

use crate::connection::state::Connection;
use crate::fault::{Result, fail};
use crate::sessions::Sessions;
use leveret_broker::{Broker, Principal, inspect, reached};

pub(super) fn check_connection(sessions: &Sessions, broker: &Broker, new: &Principal) -> Result<()> {
    let (user, vhost) = (new.user(), new.vhost_name());
    let open = sessions.churn.connection_created - sessions.churn.connection_closed;
    if let Some(max) = reached(sessions.config.limits.connections, open as usize) {
        fail!(NotAllowed, "connection refused: node connection limit ({max}) is reached");
    }
    if let Some(max) = inspect::vhost(broker, vhost).and_then(|vhost| vhost.limits.max_connections)
        && sessions.usage.connections_in(new.vhost()) >= max
    {
        fail!(NotAllowed, "access to vhost '{vhost}' refused for user '{user}': connection limit ({max}) is reached");
    }
    if let Some(max) = broker.users().get(user).and_then(|user| user.limits.max_connections)
        && sessions.usage.of_user(user).connections >= max
    {
        fail!(NotAllowed, "connection refused for user '{user}': user connection limit ({max}) is reached");
    }
    Ok(())
}

/// Whether an open connection may have one more channel.
pub(super) fn check_channel(sessions: &Sessions, broker: &Broker, connection: &Connection, user: &str) -> Result<()> {
    let (open, max) = (connection.channels.len(), connection.tuning.channel_max);
    if open >= max.into() {
        fail!(NotAllowed, "number of channels opened ({open}) has reached the negotiated channel_max ({max})");
    }
    if let Some(max) = reached(sessions.config.limits.channels, sessions.channels.len()) {
        fail!(NotAllowed, "number of channels opened on node has reached the maximum allowed limit of ({max})");
    }
    if let Some(max) = broker.users().get(user).and_then(|user| user.limits.max_channels)
        && sessions.usage.of_user(user).channels >= max
    {
        fail!(
            NotAllowed,
            "number of channels opened for user '{user}' has reached the maximum allowed user limit of ({max})"
        );
    }
    Ok(())
}

/// Whether a connection may hold `more` bytes of unfinished bodies beside those of its channels.
pub(super) fn check_unfinished(
    sessions: &Sessions,
    broker: &Broker,
    connection: &Connection,
    more: usize,
) -> Result<()> {
    let others = connection.channels.values().filter_map(|&client| sessions.channels[client].incoming.as_ref());
    let max = sessions.config.unfinished_bytes_max.max(broker.config().message_bytes_max);
    if (others.map(|incoming| incoming.body_bytes()).sum::<usize>() + more) as u64 > max {
        fail!(ResourceError, "the unfinished messages of this connection are larger than the limit of {max} bytes");
    }
    Ok(())
}
