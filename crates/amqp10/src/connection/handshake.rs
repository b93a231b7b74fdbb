//! The greeting, SASL, and `open`.

use crate::fault::{Fault, Result, Scope, decode, fail};
use crate::wire::code;
use crate::wire::frame::{self, AMQP_HEADER, Kind, Performative, SASL_HEADER};
use fe2o3_amqp_types::definitions::Fields;
use fe2o3_amqp_types::performatives::Open;
use fe2o3_amqp_types::sasl::{SaslChallenge, SaslCode, SaslInit, SaslMechanisms, SaslOutcome, SaslResponse};
use leveret_broker::Broker;
use leveret_codec::Value as Field;
use leveret_session::connection::close::hang_up;
use leveret_session::connection::state::{Negotiated, Phase, SILENT_INTERVALS_MAX};
use leveret_session::connection::{login, open};
use leveret_session::{ConnectionKey, Mechanism, Sessions, server_properties};
use serde_amqp::Value;
use serde_amqp::primitives::Symbol;
use std::mem;

const CAPABILITIES: [&str; 2] = ["LINK_PAIR_V1_0", "ANONYMOUS-RELAY"];
/// The least that the specification allows.
const FRAME_MAX_MIN: u32 = 512;
/// Heartbeats are looked after four times a second.
const IDLE_MS_MIN: u32 = 1000;

pub(crate) fn is_greeting(greeting: &[u8]) -> bool {
    matches!(greeting, [b'A', b'M', b'Q', b'P', 0 | 2 | 3, 1, 0, 0])
}

pub(super) fn write_mechanisms(out: &mut Vec<u8>, mechanisms: impl Iterator<Item = Mechanism>) {
    let sasl_server_mechanisms = Vec::from_iter(mechanisms.map(|it| Symbol::from(it.name()))).into();
    frame::write(out, Kind::Sasl, 0, &SaslMechanisms { sasl_server_mechanisms });
}

pub(super) fn write_outcome(out: &mut Vec<u8>, code: SaslCode) {
    frame::write(out, Kind::Sasl, 0, &SaslOutcome { code, additional_data: None });
}

pub(crate) fn greet(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, greeting: &[u8]) {
    sessions.sender(key).buffer().extend_from_slice(SASL_HEADER);
    if greeting != SASL_HEADER {
        return hang_up(sessions, broker, key, format_args!("an AMQP 1.0 client must log in by SASL"));
    }
    let connection = &mut sessions.connections[key];
    write_mechanisms(connection.outbox.bytes.buffer(), login::offered(&sessions.config, &connection.peer));
    connection.phase = Phase::AwaitingLogin;
}

pub(super) fn log_in(
    sessions: &mut Sessions,
    broker: &mut Broker,
    key: ConnectionKey,
    performative: Performative,
) -> Result<()> {
    let (mechanism, response) = match performative.code {
        Some(code::SASL_INIT) => decode::<SaslInit>(performative).map(|it| (it.mechanism, it.initial_response))?,
        // Only PLAIN is ever challenged.
        Some(code::SASL_RESPONSE) => {
            (Mechanism::Plain.name().into(), Some(decode::<SaslResponse>(performative)?.response))
        }
        _ => fail!(Connection, ILLEGAL_STATE, "the client has not logged in"),
    };
    if response.is_none() && mechanism.as_str() == Mechanism::Plain.name() {
        frame::write(sessions.sender(key).buffer(), Kind::Sasl, 0, &SaslChallenge { challenge: Default::default() });
    } else if let Err(cause) = login::attempt(sessions, broker, key, &mechanism, &response.unwrap_or_default()) {
        write_outcome(sessions.sender(key).buffer(), SaslCode::Auth);
        hang_up(sessions, broker, key, format_args!("{cause:?}"));
    }
    Ok(())
}

pub(crate) fn answer_login(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, user: Option<String>) {
    write_outcome(sessions.sender(key).buffer(), if user.is_some() { SaslCode::Ok } else { SaslCode::Auth });
    match user {
        Some(user) => sessions.connections[key].phase = Phase::LoggedIn { user },
        None => hang_up(sessions, broker, key, format_args!("the login was refused")),
    }
}

/// For the header that follows SASL.
pub(super) fn greet_again(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, header: &[u8]) {
    sessions.sender(key).buffer().extend_from_slice(AMQP_HEADER);
    let connection = &mut sessions.connections[key];
    match &mut connection.phase {
        Phase::LoggedIn { user } if header == AMQP_HEADER => {
            connection.phase = Phase::AwaitingOpen { user: mem::take(user) };
            connection.tuning.payload_max = sessions.config.frame_max as usize;
        }
        _ => hang_up(sessions, broker, key, format_args!("SASL was followed by \"{}\"", header.escape_ascii())),
    }
}

pub(super) fn open(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, wanted: Open) -> Result<()> {
    let (frame_max, idle_ms) = (wanted.max_frame_size.0, wanted.idle_time_out.unwrap_or(0));
    if frame_max < FRAME_MAX_MIN {
        fail!(Connection, INVALID_FIELD, "max-frame-size is {frame_max}, and must be at least {FRAME_MAX_MIN}");
    }
    if (1..IDLE_MS_MIN).contains(&idle_ms) {
        fail!(Connection, NOT_ALLOWED, "idle-time-out is {idle_ms} ms, and must be at least {IDLE_MS_MIN}");
    }
    let (connection, config) = (&mut sessions.connections[key], &sessions.config);
    let (heartbeat_ms, channel_max) =
        (u32::from(config.heartbeat_seconds) * 1000, wanted.channel_max.0.min(config.channel_max - 1));
    connection.tuning = Negotiated {
        channel_max: channel_max + 1,
        payload_max: config.frame_max as usize,
        heartbeat_us: u64::from(idle_ms) * 1000,
        silence_us_max: SILENT_INTERVALS_MAX * u64::from(heartbeat_ms) * 1000,
    };
    connection.outbox.bytes.frame_max = frame_max.min(config.frame_max) as usize;
    let told = wanted.properties.iter().flat_map(|all| all.iter()).filter(|(name, _)| name.len() <= 255);
    let texts = told.filter_map(|(name, value)| match value {
        Value::String(text) => Some((name.as_str(), Field::text(text))),
        Value::Symbol(text) => Some((name.as_str(), Field::text(text))),
        _ => None,
    });
    connection.peer.properties = texts.collect();
    let vhost = wanted.hostname.as_deref().and_then(|name| name.strip_prefix("vhost:"));
    let vhost = vhost.unwrap_or(&broker.config().default_vhost);
    connection.peer.container_id = Some(String::from_iter(wanted.container_id.chars().take(255)).into());
    open::connection(sessions, broker, key, vhost).map_err(|refusal| Fault::from(refusal).ending(Scope::Connection))?;

    let (config, cluster_name) = (&sessions.config, broker.parameters().cluster_name());
    let properties = server_properties(cluster_name).into_iter().chain([("node", config.node_name.as_str())]);
    let own = Open {
        container_id: cluster_name.into(),
        hostname: None,
        max_frame_size: config.frame_max.into(),
        channel_max: channel_max.into(),
        idle_time_out: Some(heartbeat_ms / 2).filter(|&ms| ms > 0),
        outgoing_locales: None,
        incoming_locales: None,
        offered_capabilities: Some(CAPABILITIES.map(Symbol::from).to_vec().into()),
        desired_capabilities: None,
        properties: Some(Fields::from_iter(properties.map(|(name, text)| (name.into(), Value::String(text.into()))))),
    };
    frame::write(sessions.sender(key).buffer(), Kind::Amqp, 0, &own);
    Ok(())
}
