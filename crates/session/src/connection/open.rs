//! Opening connections and channels, as far as the broker, their virtual host and their user may have more.

use crate::channel::state::{Channel, Dialect};
use crate::connection::state::{Connection, Peer, Phase};
use crate::peer::ConnectionKey;
use crate::sessions::Sessions;
use leveret_broker::manage::access;
use leveret_broker::traffic::Group;
use leveret_broker::{
    Broker, CLIENT_TEXT_FACTOR, Charge, ClientKey, Code, Principal, Refusal, Use, clients, inspect, reached,
};

type Result<T> = std::result::Result<T, Refusal>;

macro_rules! refuse {
    ($($reason:tt)*) => {
        return Err(Refusal { code: Code::NotAllowed, reason: format!($($reason)*) })
    };
}

/// About the memory of each, with what a connection may always hold of input and output.
const CONNECTION_BYTES: u64 = 7 << 10;
const TLS_BYTES: u64 = 24 << 10;
const CHANNEL_BYTES: u64 = 1536;

/// For a connection whose user has logged in.
pub fn connection(sessions: &mut Sessions, broker: &Broker, key: ConnectionKey, vhost: &str) -> Result<()> {
    let connection = &sessions.connections[key];
    let who = match &connection.peer.insider {
        Some(insider) => insider.caller.in_vhost(broker, vhost),
        None => access::principal(broker, connection.user().expect("a user has logged in"), vhost),
    };
    let who = who?.connected(key.into(), connection.peer.endpoints.to_string());
    let charge = admit_connection(sessions, broker, &connection.peer, &who)?;
    sessions.churn.connection_created += 1;
    sessions.usage.open_connection(&who);
    sessions.usage.count_octets(&who, connection.octets);
    let connection = &mut sessions.connections[key];
    (connection.phase, connection.deadline, connection.charge) = (Phase::Open(who.into()), u64::MAX, charge);
    tracing::info!("opened {connection}");
    Ok(())
}

/// For a number that the connection, which is open, does not use.
pub fn channel(
    sessions: &mut Sessions,
    broker: &mut Broker,
    key: ConnectionKey,
    number: u16,
    dialect: impl Dialect,
) -> Result<ClientKey> {
    let connection = &sessions.connections[key];
    let who = connection.principal().expect("it is open").clone();
    let charge = admit_channel(sessions, broker, connection, who.user())?;
    let client = clients::attach(broker, who.clone(), Group(connection.protocol));
    sessions.usage.open_channel(&who);
    sessions.channels.insert(client, Channel::new(client, key, number, who, charge));
    sessions.dialects.insert(client, Box::new(dialect));
    sessions.connections[key].channels.insert(number, client);
    sessions.churn.channel_created += 1;
    Ok(client)
}

fn charge(broker: &Broker, bytes: u64, what: &str) -> Result<Charge> {
    if let Err(refusal) = broker.budget().check_room(Use::Clients, bytes, what) {
        refuse!("{refusal}");
    }
    Ok(Charge::new(broker.budget(), Use::Clients, bytes))
}

fn admit_connection(sessions: &Sessions, broker: &Broker, peer: &Peer, new: &Principal) -> Result<Charge> {
    let (user, vhost) = (new.user(), new.vhost_name());
    let open = sessions.churn.connection_created - sessions.churn.connection_closed;
    if let Some(max) = reached(sessions.config.limits.connections, open as usize) {
        refuse!("connection refused: node connection limit ({max}) is reached");
    }
    if let Some(max) = inspect::vhost(broker, vhost).and_then(|vhost| vhost.limits.max_connections)
        && sessions.usage.of_vhost(new.vhost()).connections >= max
    {
        refuse!("access to vhost '{vhost}' refused for user '{user}': connection limit ({max}) is reached");
    }
    if let Some(max) = broker.users().get(user).and_then(|user| user.limits.max_connections)
        && sessions.usage.of_user(user).connections >= max
    {
        refuse!("connection refused for user '{user}': user connection limit ({max}) is reached");
    }
    let text_bytes = CLIENT_TEXT_FACTOR * peer.properties.view().as_bytes().len() as u64;
    charge(broker, CONNECTION_BYTES + text_bytes + if peer.is_encrypted { TLS_BYTES } else { 0 }, "another connection")
}

fn admit_channel(sessions: &Sessions, broker: &Broker, connection: &Connection, user: &str) -> Result<Charge> {
    let (open, max) = (connection.channels.len(), connection.tuning.channel_max);
    if open >= max.into() {
        refuse!("number of channels opened ({open}) has reached the negotiated channel_max ({max})");
    }
    if let Some(max) = reached(sessions.config.limits.channels, sessions.channels.len()) {
        refuse!("number of channels opened on node has reached the maximum allowed limit of ({max})");
    }
    if let Some(max) = broker.users().get(user).and_then(|user| user.limits.max_channels)
        && sessions.usage.of_user(user).channels >= max
    {
        refuse!("number of channels opened for user '{user}' has reached the maximum allowed user limit of ({max})");
    }
    charge(broker, CHANNEL_BYTES, "another channel")
}
