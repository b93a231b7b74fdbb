//! From a client's bytes to frames, and when between them the broker is served.

use crate::connection::state::Phase;
use crate::peer::ConnectionKey;
use crate::pump;
use crate::sessions::{GREETING_BYTES, Progress, Sessions};
use leveret_broker::{Broker, steps};
use std::mem;

/// The broker is served after at most this many runs of acks or parts of a message, which bounds the wait of their consumers.
const GATHERED_MAX: usize = 256;
/// A buffer of input that is larger than this keeps no room to spare.
const INPUT_BYTES_KEPT: usize = 1 << 10;

/// Takes all of `bytes`. Whole frames are handled where they lie, and only a remainder is copied.
pub fn take(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, mut bytes: &[u8]) {
    let mut held = mem::take(&mut sessions.connections[key].input);
    while !held.is_empty() && !sessions.connections[key].is_paused {
        let mut rest = held.as_slice();
        let needed = process(sessions, broker, key, &mut rest);
        held.drain(..held.len() - rest.len());
        let Some(needed) = needed.filter(|_| !held.is_empty() && !bytes.is_empty()) else { break };
        let wanted = (needed - held.len()).min(bytes.len());
        hold(&mut held, bytes.split_off(..wanted).expect("no more than there is"));
    }
    if held.is_empty() && !sessions.connections[key].is_paused {
        process(sessions, broker, key, &mut bytes);
    }
    hold(&mut held, bytes);
    if held.capacity() > INPUT_BYTES_KEPT.max(2 * held.len()) {
        held.shrink_to(if held.is_empty() { 0 } else { held.len().next_power_of_two() });
    }
    let connection = &mut sessions.connections[key];
    connection.input_holding.set(&connection.account, held.capacity() as u64, 0);
    connection.outbox.recharge(broker.budget());
    let must_wait = !held.is_empty() && !connection.is_paused && !connection.account.may_grow(broker);
    connection.input = held;
    if must_wait {
        pause(sessions, key);
    }
}

/// Buffers come in few sizes, since the allocator sets megabytes aside for each size.
fn hold(held: &mut Vec<u8>, more: &[u8]) {
    if !more.is_empty() {
        held.reserve_exact((held.len() + more.len()).next_power_of_two() - held.len());
        held.extend_from_slice(more);
    }
}

fn pause(sessions: &mut Sessions, key: ConnectionKey) {
    sessions.connections[key].is_paused = true;
    sessions.attention.paused.push_back(key);
}

/// Tries the paused connections again, in turn, for as long as the phase has steps.
pub fn resume_paused(sessions: &mut Sessions, broker: &mut Broker) {
    for _ in 0..sessions.attention.paused.len() {
        if broker.steps().is_spent() {
            return sessions.attention.may_resume = true;
        }
        let key = sessions.attention.paused.pop_front().expect("just counted");
        resume(sessions, broker, key);
    }
}

/// Tries again the frame that a connection paused at.
fn resume(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey) {
    let Some(connection) = sessions.connections.get_mut(key) else { return };
    (connection.is_paused, connection.received_at) = (false, broker.now().monotonic_us);
    if connection.alarm(broker).is_none() && mem::take(&mut connection.is_blocked) && connection.principal().is_some() {
        sessions.protocol(key).tell_alarm(sessions, key, None);
    }
    take(sessions, broker, key, &[]);
    if !sessions.connections[key].is_paused {
        sessions.sender(key).notice();
    }
}

/// Handles as many frames as it can, and leaves the rest in `input`. Returns how long that rest must grow before more
/// can be done, or `None` if the connection has paused.
fn process(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, input: &mut &[u8]) -> Option<usize> {
    let (mut gathered, length) = (0, input.len());
    let needed = loop {
        match sessions.connections[key].phase {
            Phase::Unframed | Phase::Finished => {
                *input = &[];
                break Some(1);
            }
            Phase::AwaitingGreeting => {
                let Some(greeting) = input.split_off(..GREETING_BYTES) else { break Some(GREETING_BYTES) };
                sessions.choose_protocol(key, greeting);
                sessions.protocol(key).greet(sessions, broker, key, greeting);
                continue;
            }
            _ if input.is_empty() => break Some(1),
            _ => {}
        }
        if broker.steps().is_spent() && input.len() < length {
            sessions.attention.may_resume = true;
            pause(sessions, key);
            break None;
        }
        let mut after = *input;
        match sessions.protocol(key).take(sessions, broker, key, &mut after) {
            Progress::Gathered if gathered < GATHERED_MAX => gathered += 1,
            Progress::Gathered | Progress::Done => {
                broker.steps().take(steps::VISIT);
                pump::run(sessions, broker);
                gathered = 0;
            }
            Progress::ServeFirst => {
                pump::run(sessions, broker);
                continue;
            }
            Progress::Wait => {
                pause(sessions, key);
                break None;
            }
            Progress::Needs(length) => break Some(length),
        }
        *input = after;
    };
    pump::run(sessions, broker);
    needed
}
