//! The ways in which a channel or a connection ends.

use crate::channel::state::{Channel, Mode};
use crate::channel::{answer, dispatch};
use crate::connection::state::{Connection, Phase, Presence};
use crate::fault::{Fault, fault};
use crate::peer::ConnectionKey;
use crate::sessions::Sessions;
use crate::wire::method::{Arguments, ChannelClose, ConnectionClose, ConnectionCloseOk, MethodId};
use crate::wire::reply_code::ReplyCode;
use leveret_broker::manage::topology;
use leveret_broker::{Broker, ClientKey, Requeue, Verdict, clients};
use std::fmt;

/// How long a client has to take the last bytes and to answer a close.
const CLOSE_TIMEOUT_US: u64 = 3_000_000;
/// A client that has said goodbye is reading, so this only has to outlast a slow disk.
const GOODBYE_TIMEOUT_US: u64 = 30_000_000;

/// A frame that closes a connection in the way that makes clients try again.
pub fn forced_close(reason: &str) -> Vec<u8> {
    let (fault, mut frame) = (fault!(ConnectionForced, "{reason}"), Vec::new());
    ConnectionClose { code: fault.code as u16, text: fault.reply_text().as_bytes(), class: 0, method: 0 }
        .write(0, &mut frame);
    frame
}

/// Closes a channel over a client's mistake, or the whole connection if the code calls for that.
pub(crate) fn channel(sessions: &mut Sessions, broker: &mut Broker, client: ClientKey, fault: &Fault) {
    let Channel { connection: key, number, .. } = sessions.channels[client];
    if fault.code.closes_connection() {
        return connection(sessions, broker, key, fault);
    }
    tracing::warn!(target: "leveret_amqp091::channel", "closing channel {number} of {}: {:?}", sessions.connections[key], fault.to_string());
    vacate_channels(sessions, broker, &[client], Requeue::Failed);
    let (text, MethodId { class, method }) = (fault.reply_text(), fault.cause);
    sessions.sender(key).send(number, &ChannelClose { code: fault.code as u16, text: text.as_bytes(), class, method });
}

/// Sends the confirms that these channels are owed, cancels their consumers, and requeues what they hold.
pub(super) fn vacate_channels(sessions: &mut Sessions, broker: &mut Broker, channels: &[ClientKey], how: Requeue) {
    channels.iter().for_each(|&client| dispatch::vacate(&mut sessions.call(broker, client)));
    for &client in channels {
        answer::up_to(&mut sessions.call(broker, client), u64::MAX, Verdict::Requeue(how));
    }
}

/// For a channel that has been vacated.
pub(super) fn forget_channel(sessions: &mut Sessions, broker: &mut Broker, client: ClientKey) {
    let channel = sessions.channels.remove(client).expect("its connection lists it");
    sessions.connections[channel.connection].channels.swap_remove(&channel.number);
    sessions.churn.channel_closed += 1;
    sessions.usage.close_channel(&channel.principal);
    clients::detach(broker, client);
}

/// Tells the client why, where RabbitMQ would, and ends the connection.
pub(crate) fn connection(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, fault: &Fault) {
    let connection = &sessions.connections[key];
    let is_told = match connection.phase {
        Phase::Closing | Phase::Unframed | Phase::Finished => return,
        Phase::Open(_) | Phase::AwaitingOpen { .. } => true,
        _ => fault.code == ReplyCode::AccessRefused && connection.peer.capabilities.authentication_failure_close,
    };
    if !is_told {
        return hang_up(sessions, broker, key, format_args!("{:?}", fault.to_string()));
    }
    if !broker.is_stopping() {
        tracing::warn!("closing {connection}: {:?}", fault.to_string());
    }
    enter(sessions, broker, key, Phase::Closing, CLOSE_TIMEOUT_US);
    let (text, MethodId { class, method }) = (fault.reply_text(), fault.cause);
    sessions.sender(key).send(0, &ConnectionClose { code: fault.code as u16, text: text.as_bytes(), class, method });
}

/// Closes the chosen connections with 320.
pub(crate) fn each(
    sessions: &mut Sessions,
    broker: &mut Broker,
    is_chosen: impl Fn(&Connection) -> bool,
    reason: &str,
) {
    let chosen = Vec::from_iter(sessions.connections.iter().filter(|(_, it)| is_chosen(it)).map(|(key, _)| key));
    let fault = fault!(ConnectionForced, "{reason}");
    chosen.into_iter().for_each(|key| connection(sessions, broker, key, &fault));
}

/// For input with no known frame boundary. The socket stays open for a while: closing it with bytes unread would reset
/// it, and lose the explanation.
pub(super) fn unframed(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, fault: &Fault) {
    connection(sessions, broker, key, fault);
    let phase = &mut sessions.connections[key].phase;
    if matches!(phase, Phase::Closing) {
        *phase = Phase::Unframed;
    }
}

/// Ends the connection with no `connection.close`.
pub(crate) fn hang_up(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, cause: fmt::Arguments) {
    tracing::warn!("closing {}: {cause}", sessions.connections[key]);
    finish(sessions, broker, key);
}

pub(super) fn finish(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey) {
    enter(sessions, broker, key, Phase::Finished, 0);
}

/// The client has sent `connection.close`.
pub(super) fn accept(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, close: ConnectionClose) {
    let (code, text) = (close.code, String::from_utf8_lossy(close.text));
    tracing::info!("{} was closed by the client: {code} {text:?}", sessions.connections[key]);
    enter(sessions, broker, key, Phase::Finished, GOODBYE_TIMEOUT_US);
    sessions.connections[key].has_shaken_hands = true;
    clients::end_connection(broker, key.into(), true);
    // Whoever closes in good order can count on its publishes and acknowledgements being safe.
    let mut out = sessions.sender(key);
    out.hold_unless_committed(broker.safe_point(), broker);
    out.send(0, &ConnectionCloseOk {});
}

/// For a client that has gone while the broker could not read what it had sent. That is now read only to be counted.
pub(super) fn give_up(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey) {
    let connection = &mut sessions.connections[key];
    tracing::warn!("{connection} was blocked, and its client has gone; what it sent last is discarded");
    (connection.presence, sessions.attention.may_resume) = (Presence::GivenUp, true);
    let channels = Vec::from_iter(connection.channels.values().copied());
    for channel in channels.iter().map(|&client| &sessions.channels[client]) {
        channel.incoming.iter().for_each(|incoming| count_unread(channel, broker, &incoming.exchange));
    }
    vacate_channels(sessions, broker, &channels, Requeue::Failed);
}

/// A publisher that waits for confirms or commits knows by itself that a publish has not arrived.
pub(super) fn count_unread(channel: &Channel, broker: &mut Broker, exchange: &[u8]) {
    if matches!(channel.mode, Mode::Plain) {
        clients::count_unread_publish(broker, &channel.principal, &String::from_utf8_lossy(exchange));
    }
}

/// The socket is gone.
pub(crate) fn forget(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey) {
    if sessions.connections[key].principal().is_some() {
        tracing::warn!("{} ended: the client closed its socket without connection.close", sessions.connections[key]);
    }
    vacate(sessions, broker, key);
    let connection = sessions.connections.remove(key).expect("the driver disconnects once");
    clients::end_connection(broker, key.into(), connection.has_shaken_hands);
    broker.settle(None, Verdict::Requeue(Requeue::Failed), connection.outbox.into_unsent());
}

fn enter(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, phase: Phase, timeout_us: u64) {
    vacate(sessions, broker, key);
    let connection = &mut sessions.connections[key];
    (connection.phase, connection.deadline) = (phase, broker.now().monotonic_us + timeout_us);
    // What paused the input no longer matters, and the answer to a close may lie behind that.
    sessions.attention.may_resume |= connection.is_paused;
    sessions.sender(key).notice();
}

/// Closes the channels, and deletes the exclusive queues. The connection is open no more after this.
fn vacate(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey) {
    let connection = &sessions.connections[key];
    let Some(who) = connection.principal().cloned() else { return };
    sessions.churn.connection_closed += 1;
    let channels = Vec::from_iter(connection.channels.values().copied());
    vacate_channels(sessions, broker, &channels, Requeue::Failed);
    channels.into_iter().for_each(|client| forget_channel(sessions, broker, client));
    sessions.usage.close_connection(&who);
    topology::release_owner(broker, key.into());
}
