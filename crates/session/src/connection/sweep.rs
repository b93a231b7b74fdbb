//! The regular look at a connection: its deadlines, heartbeats, consumer time-outs, and the memory that it holds.

use crate::connection::state::{Negotiated, Phase, Presence};
use crate::connection::{close, login};
use crate::output::{SMALL_BYTES, Size};
use crate::peer::ConnectionKey;
use crate::sessions::{Closure, Sessions};
use leveret_broker::{Alarm, Broker, Requeue};

/// A connection that has been quiet for this long gives its buffers back.
const IDLE_US: u64 = 500_000;
/// How long a connection may sit on memory for which others wait.
const OBSTRUCTION_US: u64 = 30_000_000;
/// The same if only huge messages wait. A worker that does not read during a long job is no rarity.
const HUGE_OBSTRUCTION_US: u64 = 600_000_000;
/// Whatever waits for memory tries again at each sweep, so after this long it has stopped waiting.
const WAITING_US: u64 = 1_000_000;
/// How often a blocked connection gets a heartbeat. An unread socket shows that its client has gone only at a write.
const PROBE_US: u64 = 3_000_000;
/// How long a block may last after its client has gone, before what that had still sent is given up.
const DEPARTURE_US: u64 = 5_000_000;

pub fn all(sessions: &mut Sessions, broker: &mut Broker) {
    let (now_us, attention) = (broker.now().monotonic_us, &mut sessions.attention);
    // A rollback or a disconnect frees room for others, and no event says so.
    attention.may_resume |= !attention.paused.is_empty();
    attention.starved.iter_mut().flat_map(|line| line.drain(..)).for_each(|it| broker.resume(it));
    let is_recent = |at: &u64| now_us - at < WAITING_US;
    attention.starved_at = attention.starved_at.filter(is_recent);
    sessions.intake.waited_at.set(sessions.intake.waited_at.get().filter(is_recent));
    Vec::from_iter(sessions.connections.keys()).into_iter().for_each(|key| connection(sessions, broker, key));
}

fn connection(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey) {
    let (now_us, connection) = (broker.now().monotonic_us, &mut sessions.connections[key]);
    match &connection.phase {
        Phase::Open(_) => open_connection(sessions, broker, key),
        Phase::Slowed { due_at, outcome } if *due_at <= now_us => {
            let admitted = outcome.as_ref().clone().ok();
            login::end_wait(sessions, broker, key, admitted);
        }
        _ if now_us < connection.deadline => {}
        Phase::Closing | Phase::Unframed | Phase::Finished => close::finish(sessions, broker, key),
        _ => close::hang_up(sessions, broker, key, format_args!("the handshake was not finished in time")),
    }
}

fn open_connection(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey) {
    let (protocol, now_us, connection) =
        (sessions.protocol(key), broker.now().monotonic_us, &mut sessions.connections[key]);
    // While the broker is not reading, it cannot tell that a client is silent. A client that takes nothing from a full
    // socket is, though.
    if connection.is_paused {
        connection.received_at = if connection.outbox.bytes.is_overflowing() { connection.sent_at } else { now_us };
    }
    let Negotiated { heartbeat_us, silence_us_max, .. } = connection.tuning;
    if silence_us_max > 0 && now_us - connection.received_at > silence_us_max {
        let reason = format!("the client has been silent for {} s", silence_us_max as f64 / 1e6);
        return protocol.close(sessions, broker, key, Closure::Silence, &reason);
    }
    let (is_clogged, is_blocked) = (connection.outbox.is_clogged(broker.budget()), broker.alarm().is_some());
    let (unread_bytes, quiet_us) = (connection.outbox.charged_bytes(), now_us - connection.sent_at);
    let patience_us = if Size::Large.has_room(broker.budget()) { HUGE_OBSTRUCTION_US } else { OBSTRUCTION_US };
    let is_unread = quiet_us > patience_us && connection.outbox.bytes.sendable().next().is_some();
    let starves_others = sessions.attention.starved_at.is_some() && !Size::Huge.has_room(broker.budget());
    if is_unread && starves_others && unread_bytes > 2 * SMALL_BYTES {
        let seconds = patience_us / 1_000_000;
        let cause =
            format!("it left {unread_bytes} bytes unread for {seconds} s while other clients waited for that memory");
        close::hang_up(sessions, broker, key, format_args!("{cause}"));
        return sessions.connections[key].outbox.discard(broker.budget());
    }
    if starves_others
        && connection
            .channels
            .values()
            .filter_map(|&client| sessions.dialects[client].withheld_since(now_us))
            .min()
            .is_some_and(|since| now_us - since > patience_us)
    {
        let reason = format!(
            "a shut window, or a link with no credit, has kept back messages for {} s while other clients waited for that memory",
            patience_us / 1_000_000
        );
        return protocol.close(sessions, broker, key, Closure::Obstruction, &reason);
    }
    // No publisher can finish without disk space.
    if matches!(broker.alarm(), Some(Alarm::Disk | Alarm::Both)) {
        connection.account.excuse(now_us);
    }
    let idle_since = connection.account.obstructs_since().filter(|_| sessions.intake.waited_at.get().is_some());
    if (!connection.is_paused || is_clogged) && idle_since.is_some_and(|since| now_us - since > OBSTRUCTION_US) {
        let reason = format!(
            "{} bytes of unfinished messages or open transactions were left idle for {} s while other clients waited for \
             that memory",
            connection.account.bytes(),
            OBSTRUCTION_US / 1_000_000
        );
        return protocol.close(sessions, broker, key, Closure::Obstruction, &reason);
    }
    if let Presence::Left(since) = connection.presence
        && now_us - since > DEPARTURE_US
        && connection.is_paused
        && (is_blocked || (is_clogged && quiet_us > DEPARTURE_US))
    {
        return close::give_up(sessions, broker, key);
    }
    if now_us - connection.received_at.max(connection.sent_at) >= IDLE_US {
        connection.input.shrink_to_fit();
        connection.outbox.shrink();
        connection.outbox.recharge(broker.budget());
    }
    let (is_paused, channels) = (connection.is_paused, connection.channels.len());
    let is_due =
        (heartbeat_us > 0 && quiet_us >= heartbeat_us / 2) || (is_paused && is_blocked && quiet_us >= PROBE_US);
    if is_due && connection.outbox.bytes.beat(protocol.heartbeat()) {
        sessions.sender(key).notice();
    }
    for index in 0..channels {
        let client = sessions.connections[key].channels[index];
        if is_blocked && sessions.is_open(client) {
            let (call, dialect) = sessions.call_any(broker, client);
            dialect.handle_alarm(call);
        }
        let channel = &mut sessions.channels[client];
        channel.outstanding.sweep(broker);
        // A paused connection's acknowledgements may be waiting in the socket, behind a publish.
        if !is_paused && !channel.is_closing {
            let uncommitted = sessions.dialects[client].transaction().map_or(&[][..], |(_, stubs)| stubs);
            if let Some(timeout_us) = channel.outstanding.overdue(uncommitted, now_us) {
                close::vacate_channels(sessions, broker, &[client], Requeue::Returned);
                protocol.time_out(sessions, broker, client, timeout_us);
            }
        }
    }
}
