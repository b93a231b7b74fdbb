//! The regular look at a connection: its deadlines, heartbeats, consumer time-outs and idle buffers.

use crate::connection::state::Phase;
use crate::connection::{close, handshake};
use crate::fault::fault;
use crate::peer::ConnectionKey;
use crate::sessions::Sessions;
use leveret_broker::{Broker, Requeue};

/// A connection that has been quiet for this long gives its buffers back.
const IDLE_US: u64 = 500_000;
/// RabbitMQ hangs up after two to three silent intervals, so no client that lasts there is cut off here.
const SILENT_INTERVALS_MAX: u64 = 3;
/// How long a connection may sit on unfinished work while that keeps others waiting.
const OBSTRUCTION_US: u64 = 30_000_000;

pub(crate) fn connection(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey) {
    let (now_us, connection) = (broker.now().monotonic_us, &mut sessions.connections[key]);
    match &connection.phase {
        Phase::Open(_) => open_connection(sessions, broker, key),
        Phase::Slowed { due_at, outcome } if *due_at <= now_us => {
            let admitted = outcome.as_ref().clone().ok();
            if let Err(fault) = handshake::end_wait(sessions, broker, key, admitted) {
                close::connection(sessions, broker, key, &fault);
            }
        }
        _ if now_us < connection.deadline => {}
        Phase::Closing | Phase::Unframed | Phase::Finished => close::finish(sessions, broker, key),
        _ => close::hang_up(sessions, broker, key, format_args!("the handshake was not finished in time")),
    }
}

fn open_connection(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey) {
    let (now_us, connection) = (broker.now().monotonic_us, &mut sessions.connections[key]);
    // While the broker is not reading, it cannot tell that a client is silent. A client that takes nothing from a full
    // socket is, though.
    if connection.is_paused {
        connection.received_at = if connection.outbox.bytes.is_overflowing() { connection.sent_at } else { now_us };
    }
    let heartbeat_us = connection.tuning.heartbeat_us;
    if heartbeat_us > 0 && now_us - connection.received_at > SILENT_INTERVALS_MAX * heartbeat_us {
        let seconds = heartbeat_us / 1_000_000;
        return close::hang_up(
            sessions,
            broker,
            key,
            format_args!("missed heartbeats from client, timeout: {seconds}s"),
        );
    }
    let obstructs_since = connection.account.obstructs_since(sessions.config.intake_bytes);
    if !connection.is_paused && obstructs_since.is_some_and(|since| now_us - since > OBSTRUCTION_US) {
        let fault = fault!(
            ResourceError,
            "{} bytes of unfinished messages or open transactions were left idle for {} s while other clients waited for \
             that memory",
            connection.account.bytes(),
            OBSTRUCTION_US / 1_000_000
        );
        return close::connection(sessions, broker, key, &fault);
    }
    if now_us - connection.received_at.max(connection.sent_at) >= IDLE_US {
        connection.input.shrink_to_fit();
        connection.outbox.shrink();
    }
    // A paused connection's acknowledgements may be waiting in the socket, behind a publish.
    let channels = if connection.is_paused { 0 } else { connection.channels.len() };
    if heartbeat_us > 0 && now_us - connection.sent_at >= heartbeat_us / 2 && connection.outbox.bytes.beat() {
        sessions.sender(key).notice();
    }
    for index in 0..channels {
        let client = sessions.connections[key].channels[index];
        let channel = &mut sessions.channels[client];
        if let Some(timeout_us) = channel.overdue(now_us) {
            let fault = fault!(
                PreconditionFailed,
                "delivery acknowledgement on channel {} timed out. Timeout value used: {} ms. This timeout value can be \
                 configured, see consumers doc guide to learn more",
                channel.number,
                timeout_us / 1000
            );
            close::vacate_channels(sessions, broker, &[client], Requeue::Returned);
            close::channel(sessions, broker, client, &fault);
        }
    }
}
