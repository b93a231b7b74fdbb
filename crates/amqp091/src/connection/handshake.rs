//! Channel 0: the greeting, logging in, tuning and opening.

use crate::config::{AmqpConfig, Mechanism};
use crate::connection::state::{Capabilities, Connection, FRAME_MAX_MIN, Negotiated, Peer, Phase};
use crate::connection::{close, limits};
use crate::fault::{Result, expect_method, fail, fault};
use crate::peer::ConnectionKey;
use crate::sessions::Sessions;
use crate::wire::frame::{Frame, Kind, PROTOCOL_HEADER};
use crate::wire::method::{
    ConnectionOpenOk, ConnectionStart, ConnectionStartOk, ConnectionTune, ConnectionTuneOk, ConnectionUpdateSecretOk,
    Method,
};
use leveret_broker::manage::access;
use leveret_broker::{Broker, Identity, LoginAnswer, LoginOrigin, micros};
use leveret_codec::cursor::Long;
use leveret_codec::{Table, TableBuf, Value};
use std::mem;
use std::time::Duration;

/// Clients switch features on these two, so they name the release that Leveret behaves as. Celery, for one, raises its
/// prefetch past waiting tasks only for RabbitMQ.
pub const PRODUCT: &str = "RabbitMQ";
pub const COMPATIBLE_VERSION: &str = "4.2.5";

const CAPABILITIES: [&str; 9] = [
    "publisher_confirms",
    "exchange_exchange_bindings",
    "basic.nack",
    "consumer_cancel_notify",
    "connection.blocked",
    "consumer_priorities",
    "authentication_failure_close",
    "per_consumer_qos",
    "direct_reply_to",
];

pub(super) fn greet(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, greeting: &[u8]) {
    // Older libraries greet as AMQP 0-9 or 0-8, and then speak 0-9-1.
    let (major, minor) = match greeting {
        b"AMQP\0\0\x09\x01" | b"AMQP\x01\x01\0\x09" => (0, 9),
        b"AMQP\x01\x01\x08\0" | b"AMQP\x01\x01\x09\x01" => (8, 0),
        _ => {
            sessions.connections[key].outbox.bytes.buffer().extend_from_slice(PROTOCOL_HEADER);
            let greeting = greeting.escape_ascii();
            return close::hang_up(sessions, broker, key, format_args!("it is not AMQP 0-9-1, but \"{greeting}\""));
        }
    };
    let capabilities: TableBuf = CAPABILITIES.into_iter().map(|name| (name, Value::Bool(true))).collect();
    let properties = TableBuf::from_iter([
        ("capabilities", Value::Table(capabilities.view())),
        ("cluster_name", Value::text(broker.parameters().cluster_name())),
        ("copyright", Value::text("The Leveret authors")),
        ("information", Value::text("This is Leveret, licensed under MIT OR Apache-2.0")),
        ("platform", Value::text("Rust")),
        ("product", Value::text(PRODUCT)),
        ("version", Value::text(COMPATIBLE_VERSION)),
        ("leveret_version", Value::text(env!("CARGO_PKG_VERSION"))),
    ]);
    let offered =
        Vec::from_iter(offered(&sessions.config, &sessions.connections[key].peer).map(Mechanism::name)).join(" ");
    let (server_properties, mechanisms, locales) = (properties.view(), Long(offered.as_bytes()), Long(b"en_US"));
    sessions.sender(key).send(0, &ConnectionStart { major, minor, server_properties, mechanisms, locales });
    sessions.connections[key].phase = Phase::AwaitingStartOk;
}

/// A frame on channel 0, or on any channel of a connection that is not open.
pub(super) fn handle_frame(
    sessions: &mut Sessions,
    broker: &mut Broker,
    key: ConnectionKey,
    frame: Frame,
) -> Result<()> {
    let method = match (frame.kind, frame.channel) {
        (Kind::Heartbeat, 0) => return Ok(()),
        (Kind::Method, 0) => expect_method(frame),
        (kind, channel) => Err(fault!(UnexpectedFrame, "type {} on channel {channel}", kind as u8)),
    };
    match (&sessions.connections[key].phase, method) {
        (Phase::Closing | Phase::AwaitingOpen { .. } | Phase::Open(_), Ok(Method::ConnectionClose(close))) => {
            close::accept(sessions, broker, key, close);
        }
        (Phase::Closing, Ok(Method::ConnectionCloseOk(_))) => {
            sessions.connections[key].has_shaken_hands = true;
            close::finish(sessions, broker, key);
        }
        (Phase::Closing, _) => {}
        (_, Err(fault)) => return Err(fault),
        (Phase::AwaitingStartOk, Ok(Method::ConnectionStartOk(start))) => log_in(sessions, broker, key, start)?,
        (_, Ok(method)) => advance(sessions, broker, key, method).map_err(|fault| fault.in_method(method.id()))?,
    }
    Ok(())
}

/// The methods that follow a login.
fn advance(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, method: Method) -> Result<()> {
    let connection = &mut sessions.connections[key];
    match (&mut connection.phase, method) {
        (Phase::AwaitingTuneOk { user }, Method::ConnectionTuneOk(tune)) => {
            connection.tuning = agree(&sessions.config, tune)?;
            connection.outbox.bytes.set_frame_max(tune.frame_max);
            connection.phase = Phase::AwaitingOpen { user: mem::take(user) };
        }
        (Phase::AwaitingOpen { user }, Method::ConnectionOpen(open)) => {
            let who = access::principal(broker, user, open.vhost)?
                .connected(key.into(), connection.peer.endpoints.to_string());
            let charge = limits::admit_connection(sessions, broker, &sessions.connections[key].peer, &who)?;
            sessions.churn.connection_created += 1;
            sessions.usage.open_connection(&who);
            sessions.usage.count_octets(&who, sessions.connections[key].octets);
            sessions.connections[key].charge = charge;
            let connection = &mut sessions.connections[key];
            (connection.phase, connection.deadline) = (Phase::Open(who.into()), u64::MAX);
            tracing::info!("opened {connection}");
            sessions.sender(key).send(0, &ConnectionOpenOk::default());
        }
        // A password does not expire, so there is nothing to renew.
        (Phase::Open(_), Method::ConnectionUpdateSecret(_)) => {
            sessions.sender(key).send(0, &ConnectionUpdateSecretOk {})
        }
        (Phase::Open(_), _) => fail!(ChannelError, "unexpected method in connection state running"),
        _ => fail!(CommandInvalid, "unexpected {} during the handshake", method.name()),
    }
    Ok(())
}

fn log_in(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, start: ConnectionStartOk) -> Result<()> {
    let (connection, config, name) = (&mut sessions.connections[key], &sessions.config, start.mechanism);
    let told = start.client_properties.get("capabilities").and_then(Value::as_table).unwrap_or_default();
    let has = |name: &str| told.get(name) == Some(Value::Bool(true));
    connection.peer.capabilities = Capabilities {
        cancel_notify: has("consumer_cancel_notify"),
        blocked: has("connection.blocked"),
        authentication_failure_close: has("authentication_failure_close"),
    };
    connection.peer.properties = start.client_properties.to_buf();
    let Some(mechanism) = offered(config, &connection.peer).find(|mechanism| mechanism.name() == name) else {
        fail!(CommandInvalid, "unknown authentication mechanism '{name}'");
    };
    connection.peer.mechanism = mechanism;
    let Some(Credentials { user, password }) = credentials(config, &connection.peer, mechanism, start.response.0)
    else {
        fail!(CommandInvalid, "a malformed response for authentication mechanism '{name}'");
    };

    let (user, origin) = (&String::from_utf8_lossy(user), origin_of(&connection.peer));
    let LoginAnswer { wait, outcome } = match password {
        Some(password) => access::attempt_login(broker, user, password, origin),
        None => {
            let identity = |()| broker.users().identity(user).expect("the user was admitted");
            LoginAnswer { wait: Duration::ZERO, outcome: broker.users().admit(user, origin.is_local).map(identity) }
        }
    };
    // At once, since the client may not stay for its answer.
    if let Err(cause) = outcome {
        log_refusal(connection, user, cause);
    }
    if wait.is_zero() {
        return answer_login(sessions, key, outcome.ok());
    }
    // The wait is not the client's slowness.
    connection.deadline = connection.deadline.saturating_add(micros(wait));
    connection.phase = Phase::Slowed { due_at: broker.now().monotonic_us + micros(wait), outcome: outcome.into() };
    Ok(())
}

/// For a login that has waited long enough.
pub(super) fn end_wait(
    sessions: &mut Sessions,
    broker: &Broker,
    key: ConnectionKey,
    admitted: Option<Identity>,
) -> Result<()> {
    let connection = &sessions.connections[key];
    let admitted = admitted.filter(|identity| {
        let is_same = broker.users().readmit(identity, origin_of(&connection.peer).is_local).is_some();
        if !is_same {
            log_refusal(connection, &identity.name, "the password has changed");
        }
        is_same
    });
    answer_login(sessions, key, admitted)
}

fn answer_login(sessions: &mut Sessions, key: ConnectionKey, admitted: Option<Identity>) -> Result<()> {
    let connection = &mut sessions.connections[key];
    let Some(Identity { name: user, .. }) = admitted else {
        fail!(
            AccessRefused,
            "Login was refused using authentication mechanism {}. For details see the broker logfile.",
            connection.peer.mechanism.name()
        );
    };
    connection.phase = Phase::AwaitingTuneOk { user };
    let AmqpConfig { channel_max, frame_max, heartbeat_seconds: heartbeat, .. } = sessions.config;
    sessions.sender(key).send(0, &ConnectionTune { channel_max, frame_max, heartbeat });
    Ok(())
}

fn log_refusal(connection: &Connection, user: &str, cause: &str) {
    tracing::warn!("{connection}: login refused for user {user:?}: {cause}");
}

fn origin_of(peer: &Peer) -> LoginOrigin {
    let address = peer.endpoints.peer.ip();
    LoginOrigin { address, is_local: address.to_canonical().is_loopback() }
}

fn agree(
    config: &AmqpConfig,
    ConnectionTuneOk { channel_max, frame_max, heartbeat }: ConnectionTuneOk,
) -> Result<Negotiated> {
    // Zero asks for no limit, which is more than a broker that has one allows.
    let channel_max = if channel_max == 0 && config.channel_max == u16::MAX { u16::MAX } else { channel_max };
    let (frames, channels) = (FRAME_MAX_MIN..=config.frame_max, 1..=config.channel_max);
    if !frames.contains(&frame_max) {
        fail!(NotAllowed, "negotiated frame_max = {frame_max} is outside the allowed {frames:?}");
    }
    if !channels.contains(&channel_max) {
        fail!(NotAllowed, "negotiated channel_max = {channel_max} is outside the allowed {channels:?}");
    }
    Ok(Negotiated { channel_max, payload_max: frame_max as usize, heartbeat_us: u64::from(heartbeat) * 1_000_000 })
}

fn offered<'a>(config: &'a AmqpConfig, peer: &'a Peer) -> impl Iterator<Item = Mechanism> + use<'a> {
    config.mechanisms.iter().copied().filter(|&mechanism| match mechanism {
        Mechanism::Plain | Mechanism::AmqPlain => true,
        Mechanism::Anonymous | Mechanism::External => credentials(config, peer, mechanism, &[]).is_some(),
    })
}

struct Credentials<'a> {
    user: &'a [u8],
    /// `None` if a certificate vouches for the user.
    password: Option<&'a [u8]>,
}

fn credentials<'a>(
    config: &'a AmqpConfig,
    peer: &'a Peer,
    mechanism: Mechanism,
    response: &'a [u8],
) -> Option<Credentials<'a>> {
    let (user, password) = match mechanism {
        Mechanism::Plain => {
            let mut parts = response.splitn(3, |&byte| byte == 0);
            let (acting_as, user, password) = (parts.next()?, parts.next()?, parts.next()?);
            (acting_as.is_empty() || acting_as == user).then_some((user, Some(password)))?
        }
        Mechanism::AmqPlain => {
            let table = Table::parse(response).ok()?;
            (table.get("LOGIN")?.as_string()?, Some(table.get("PASSWORD")?.as_string()?))
        }
        Mechanism::Anonymous => {
            config.anonymous_login.as_ref().map(|(user, it)| (user.as_bytes(), Some(it.as_bytes())))?
        }
        Mechanism::External => (peer.tls.as_ref()?.peer.as_ref()?.login.as_ref()?.as_bytes(), None),
    };
    Some(Credentials { user, password })
}
