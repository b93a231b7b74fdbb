//! How many connections and channels the broker, a virtual host and a user may have.

use crate::connection::state::{Connection, Peer};
use crate::fault::{Result, fail};
use crate::sessions::Sessions;
use leveret_broker::{Broker, Charge, Principal, Use, inspect, reached};

/// About the memory of each, with what a connection may always hold of input and output.
const CONNECTION_BYTES: u64 = 7 << 10;
const TLS_BYTES: u64 = 24 << 10;
const CHANNEL_BYTES: u64 = 1536;

fn charge(broker: &Broker, bytes: u64, what: &str) -> Result<Charge> {
    if let Err(refusal) = broker.budget().check_room(Use::Clients, bytes, what) {
        fail!(NotAllowed, "{refusal}");
    }
    Ok(Charge::new(broker.budget(), Use::Clients, bytes))
}

pub(super) fn admit_connection(sessions: &Sessions, broker: &Broker, peer: &Peer, new: &Principal) -> Result<Charge> {
    let (user, vhost) = (new.user(), new.vhost_name());
    let open = sessions.churn.connection_created - sessions.churn.connection_closed;
    if let Some(max) = reached(sessions.config.limits.connections, open as usize) {
        fail!(NotAllowed, "connection refused: node connection limit ({max}) is reached");
    }
    if let Some(max) = inspect::vhost(broker, vhost).and_then(|vhost| vhost.limits.max_connections)
        && sessions.usage.of_vhost(new.vhost()).connections >= max
    {
        fail!(NotAllowed, "access to vhost '{vhost}' refused for user '{user}': connection limit ({max}) is reached");
    }
    if let Some(max) = broker.users().get(user).and_then(|user| user.limits.max_connections)
        && sessions.usage.of_user(user).connections >= max
    {
        fail!(NotAllowed, "connection refused for user '{user}': user connection limit ({max}) is reached");
    }
    let extra = peer.properties.view().as_bytes().len() as u64 + if peer.is_encrypted { TLS_BYTES } else { 0 };
    charge(broker, CONNECTION_BYTES + extra, "another connection")
}

pub(super) fn admit_channel(
    sessions: &Sessions,
    broker: &Broker,
    connection: &Connection,
    user: &str,
) -> Result<Charge> {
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
    charge(broker, CHANNEL_BYTES, "another channel")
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
