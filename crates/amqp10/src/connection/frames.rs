//! From a frame to its session.

use crate::connection::{close, handshake};
use crate::fault::{Fault, Result, Scope, decode, fail, fault};
use crate::session;
use crate::session::state::Session;
use crate::session::window::INCOMING_FRAMES;
use crate::wire::code;
use crate::wire::frame::{self, Frame, Kind, Performative, Split};
use crate::wire::transfer::Transfer;
use fe2o3_amqp_types::performatives::{Begin, Close};
use leveret_broker::{Broker, clients};
use leveret_session::connection::close::{accept, conclude, discard_input, forget_channel};
use leveret_session::connection::open;
use leveret_session::connection::state::{Phase, Presence};
use leveret_session::{ConnectionKey, GREETING_BYTES, Progress, Sessions, pump};

#[inline]
pub(crate) fn take(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, input: &mut &[u8]) -> Progress {
    let connection = &sessions.connections[key];
    match connection.phase {
        // A client may send its next header before it has the outcome.
        Phase::Slowed { .. } => return Progress::Wait,
        Phase::LoggedIn { .. } => {
            let Some(header) = input.split_off(..GREETING_BYTES) else { return Progress::Needs(GREETING_BYTES) };
            handshake::greet_again(sessions, broker, key, header);
            return Progress::Done;
        }
        _ => {}
    }
    let frame = match frame::split(input, connection.tuning.payload_max) {
        Ok(Split::Whole(frame, after)) => {
            *input = after;
            frame
        }
        Ok(Split::Needs(length)) => return Progress::Needs(length),
        Err(cause) => {
            close::connection(sessions, broker, key, &fault!(Connection, FRAMING_ERROR, "{cause}"));
            discard_input(sessions, key);
            return Progress::Done;
        }
    };
    handle(sessions, broker, key, frame, input).unwrap_or_else(|fault| {
        // What came before the mistake takes full effect.
        pump::run(sessions, broker);
        close::connection(sessions, broker, key, &fault);
        Progress::Done
    })
}

/// `after` is the input behind the frame. An error ends the connection.
#[inline]
fn handle<'a>(
    sessions: &mut Sessions,
    broker: &mut Broker,
    key: ConnectionKey,
    frame: Frame<'a>,
    after: &mut &'a [u8],
) -> Result<Progress> {
    let connection = &sessions.connections[key];
    if frame.body.is_empty() {
        return Ok(Progress::Gathered);
    }
    if (frame.kind == Kind::Sasl) != matches!(connection.phase, Phase::AwaitingLogin) {
        fail!(Connection, FRAMING_ERROR, "a frame has the wrong type for this part of the connection");
    }
    if connection.must_read_first(broker) {
        return Ok(Progress::Wait);
    }
    let performative = Performative::parse(frame.body).map_err(|cause| Fault::from(cause).ending(Scope::Connection))?;
    match connection.channels.get(&frame.channel) {
        Some(&client) if sessions.is_open(client) && performative.code != Some(code::CLOSE) => {
            session::handle(sessions, broker, client, performative, after)
        }
        _ if broker.is_busy() => Ok(Progress::ServeFirst),
        _ => handle_without_session(sessions, broker, key, frame.channel, performative),
    }
}

#[cold]
fn handle_without_session(
    sessions: &mut Sessions,
    broker: &mut Broker,
    key: ConnectionKey,
    number: u16,
    performative: Performative,
) -> Result<Progress> {
    let connection = &sessions.connections[key];
    // Whoever closes in good order is owed the outcome of every publish.
    let is_pending =
        |&client| sessions.channels[client].is_pending(broker) || !sessions.dialect::<Session>(client).held.is_empty();
    match (&connection.phase, performative.code, connection.channels.get(&number)) {
        (Phase::AwaitingLogin, ..) => handshake::log_in(sessions, broker, key, performative)?,
        (Phase::Closing, Some(code::CLOSE), _) => conclude(sessions, broker, key),
        (Phase::Closing, ..) => {}
        (_, Some(code::CLOSE), _) if connection.channels.values().any(is_pending) => return Ok(Progress::Wait),
        (_, Some(code::CLOSE), _) => {
            let Close { error } = decode::<Close>(performative)?;
            let reason = error.map(|it| format!(": {:?}", it.description.unwrap_or_default())).unwrap_or_default();
            accept(sessions, broker, key, format_args!("{reason}"));
            sessions.sender(key).buffer().extend(close::frame(None));
        }
        (Phase::AwaitingOpen { .. }, Some(code::OPEN), _) => {
            handshake::open(sessions, broker, key, decode(performative)?)?
        }
        (Phase::Open(_), Some(code::END), Some(&client)) => forget_channel(sessions, broker, client),
        // The session has ended, and with it the link that knew the exchange.
        (Phase::Open(who), Some(code::TRANSFER), Some(_))
            if Transfer::parse(performative.fields).is_ok_and(|it| it.is_settled && !it.has_more) =>
        {
            let count = if connection.presence == Presence::GivenUp {
                clients::count_unread_at
            } else {
                clients::count_late_at
            };
            count(broker, who.vhost());
        }
        (Phase::Open(_), _, Some(_)) => {}
        (Phase::Open(_), ..) if connection.presence == Presence::GivenUp => {}
        (Phase::Open(_), Some(code::BEGIN), None) => begin(sessions, broker, key, number, decode(performative)?)?,
        (Phase::Open(_), ..) => {
            fail!(Connection, ILLEGAL_STATE, "channel {number} has no session, and this frame begins none")
        }
        _ => fail!(Connection, ILLEGAL_STATE, "the connection is not open"),
    }
    Ok(Progress::Done)
}

/// The broker's end has the number of the client's.
fn begin(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, number: u16, wanted: Begin) -> Result<()> {
    let channel_max = sessions.connections[key].tuning.channel_max - 1;
    if number > channel_max {
        fail!(Connection, FRAMING_ERROR, "channel {number} is over the channel-max of {channel_max}");
    }
    let session = Session::new(&wanted);
    let own = Begin {
        remote_channel: Some(number),
        next_outgoing_id: 0,
        incoming_window: INCOMING_FRAMES,
        outgoing_window: u32::MAX,
        handle_max: session.handle_max.into(),
        offered_capabilities: None,
        desired_capabilities: None,
        properties: None,
    };
    open::channel(sessions, broker, key, number, session)
        .map_err(|it| fault!(Connection, RESOURCE_LIMIT_EXCEEDED, "{it}"))?;
    frame::write(sessions.sender(key).buffer(), Kind::Amqp, number, &own);
    Ok(())
}
