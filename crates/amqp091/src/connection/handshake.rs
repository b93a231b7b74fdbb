//! Channel 0: the greeting, logging in, tuning and opening.

use crate::connection::close;
use crate::connection::state::{Capabilities, Own, own_mut};
use crate::fault::{Result, expect_method, fail, fault};
use crate::send::SendMethod;
use crate::wire::frame::{Frame, Kind, PROTOCOL_HEADER};
use crate::wire::method::{
    ConnectionClose, ConnectionCloseOk, ConnectionOpenOk, ConnectionStart, ConnectionStartOk, ConnectionTune,
    ConnectionTuneOk, ConnectionUpdateSecretOk, Method,
};
use leveret_broker::Broker;
use leveret_codec::cursor::Long;
use leveret_codec::{TableBuf, Value};
use leveret_session::connection::close::{accept, conclude, hang_up};
use leveret_session::connection::state::{FRAME_MAX_MIN, Negotiated, Phase, SILENT_INTERVALS_MAX};
use leveret_session::connection::{login, open};
use leveret_session::{AmqpConfig, ConnectionKey, Mechanism, Sessions, server_properties};
use std::mem;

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

/// Older libraries greet as AMQP 0-9 or 0-8, and then speak 0-9-1.
pub(crate) fn version(greeting: &[u8]) -> Option<(u8, u8)> {
    match greeting {
        b"AMQP\0\0\x09\x01" | b"AMQP\x01\x01\0\x09" => Some((0, 9)),
        b"AMQP\x01\x01\x08\0" | b"AMQP\x01\x01\x09\x01" => Some((8, 0)),
        _ => None,
    }
}

pub(crate) fn greet(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, greeting: &[u8]) {
    let Some((major, minor)) = version(greeting) else {
        sessions.sender(key).buffer().extend_from_slice(PROTOCOL_HEADER);
        let greeting = greeting.escape_ascii();
        return hang_up(sessions, broker, key, format_args!("it is not AMQP 0-9-1, but \"{greeting}\""));
    };
    let capabilities: TableBuf = CAPABILITIES.into_iter().map(|name| (name, Value::Bool(true))).collect();
    let texts = server_properties(broker.parameters().cluster_name()).map(|(name, text)| (name, Value::text(text)));
    let properties =
        TableBuf::from_iter([("capabilities", Value::Table(capabilities.view()))].into_iter().chain(texts));
    let offered = login::offered(&sessions.config, &sessions.connections[key].peer).map(Mechanism::name);
    let offered = Vec::from_iter(offered).join(" ");
    let (server_properties, mechanisms, locales) = (properties.view(), Long(offered.as_bytes()), Long(b"en_US"));
    sessions.sender(key).send(0, &ConnectionStart { major, minor, server_properties, mechanisms, locales });
    let connection = &mut sessions.connections[key];
    (connection.phase, connection.own) = (Phase::AwaitingLogin, Box::new(Own::default()));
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
            let ConnectionClose { code, text, .. } = close;
            accept(sessions, broker, key, format_args!(": {code} {:?}", String::from_utf8_lossy(text)));
            sessions.sender(key).send(0, &ConnectionCloseOk {});
        }
        (Phase::Closing, Ok(Method::ConnectionCloseOk(_))) => conclude(sessions, broker, key),
        (Phase::Closing, _) => {}
        (_, Err(fault)) => return Err(fault),
        (Phase::AwaitingLogin, Ok(Method::ConnectionStartOk(start))) => log_in(sessions, broker, key, start)?,
        (_, Ok(method)) => advance(sessions, broker, key, method).map_err(|fault| fault.in_method(method.id()))?,
    }
    Ok(())
}

/// The methods that follow a login.
fn advance(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, method: Method) -> Result<()> {
    let connection = &mut sessions.connections[key];
    match (&mut connection.phase, method) {
        (Phase::LoggedIn { user }, Method::ConnectionTuneOk(tune)) => {
            connection.tuning = agree(&sessions.config, tune)?;
            connection.outbox.bytes.frame_max = tune.frame_max as usize;
            connection.phase = Phase::AwaitingOpen { user: mem::take(user) };
        }
        (Phase::AwaitingOpen { .. }, Method::ConnectionOpen(wanted)) => {
            open::connection(sessions, broker, key, wanted.vhost)?;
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
    let connection = &mut sessions.connections[key];
    own_mut(connection).capabilities = Capabilities::of(start.client_properties);
    connection.peer.properties = start.client_properties.to_buf();
    login::attempt(sessions, broker, key, start.mechanism, start.response.0)
        .map_err(|why| fault!(CommandInvalid, "{why}"))
}

pub(crate) fn answer_login(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, user: Option<String>) {
    let connection = &mut sessions.connections[key];
    let Some(user) = user else {
        let fault = fault!(
            AccessRefused,
            "Login was refused using authentication mechanism {}. For details see the broker logfile.",
            connection.peer.mechanism.name()
        );
        return close::connection(sessions, broker, key, &fault);
    };
    connection.phase = Phase::LoggedIn { user };
    let AmqpConfig { channel_max, frame_max, heartbeat_seconds: heartbeat, .. } = sessions.config;
    sessions.sender(key).send(0, &ConnectionTune { channel_max, frame_max, heartbeat });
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
    let heartbeat_us = u64::from(heartbeat) * 1_000_000;
    Ok(Negotiated {
        channel_max,
        payload_max: frame_max as usize,
        heartbeat_us,
        silence_us_max: SILENT_INTERVALS_MAX * heartbeat_us,
    })
}
