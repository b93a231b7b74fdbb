//! What the sessions call.

use crate::channel::{consume, deliver, publish, transaction};
use crate::connection::state::own;
use crate::connection::{close, frames, handshake};
use crate::fault::{Fault, fault};
use crate::send::SendMethod;
use crate::wire::frame::HEARTBEAT;
use crate::wire::method::{Arguments, ConnectionBlocked, ConnectionUnblocked, TxCommit};
use leveret_broker::{Alarm, Broker, ClientKey, Event};
use leveret_session::connection::close::hang_up;
use leveret_session::{Closure, ConnectionKey, Progress, Protocol, Sessions};

pub struct Amqp091;

impl Protocol for Amqp091 {
    fn name(&self) -> &'static str {
        "AMQP 0-9-1"
    }

    fn label(&self) -> &'static str {
        "amqp091"
    }

    fn claims(&self, greeting: &[u8]) -> bool {
        handshake::version(greeting).is_some()
    }

    fn greet(&self, sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, greeting: &[u8]) {
        handshake::greet(sessions, broker, key, greeting);
    }

    fn take(&self, sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, input: &mut &[u8]) -> Progress {
        frames::take(sessions, broker, key, input)
    }

    fn answer_login(&self, sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, user: Option<String>) {
        handshake::answer_login(sessions, broker, key, user);
    }

    fn handle_event(&self, sessions: &mut Sessions, broker: &mut Broker, client: ClientKey, event: Event) {
        let is_told = own(&sessions.connections[sessions.channels[client].connection]).capabilities.cancel_notify;
        let call = &mut sessions.call(broker, client);
        match event {
            Event::Answered { receipt, .. } => publish::answer(call, receipt),
            Event::Committed { outcome: Ok(commit), .. } => transaction::finish(call, commit),
            Event::Committed { outcome: Err(refusal), .. } => {
                close::channel(sessions, broker, client, &Fault::from(refusal).in_method(TxCommit::ID));
            }
            Event::Reply { message, hold, .. } => deliver::reply(call, &message, hold),
            Event::Cancelled { tag, .. } => consume::withdraw(call, &tag, is_told),
            _ => unreachable!("it names no channel"),
        }
    }

    fn tell_alarm(&self, sessions: &mut Sessions, key: ConnectionKey, alarm: Option<Alarm>) {
        match alarm {
            _ if !own(&sessions.connections[key]).capabilities.blocked => {}
            Some(alarm) => sessions.sender(key).send(0, &ConnectionBlocked { reason: alarm.reason() }),
            None => sessions.sender(key).send(0, &ConnectionUnblocked {}),
        }
    }

    fn time_out(&self, sessions: &mut Sessions, broker: &mut Broker, client: ClientKey, timeout_us: u64) {
        let fault = fault!(
            PreconditionFailed,
            "delivery acknowledgement on channel {} timed out. Timeout value used: {} ms. This timeout value can be \
             configured, see consumers doc guide to learn more",
            sessions.channels[client].number,
            timeout_us / 1000
        );
        close::channel(sessions, broker, client, &fault);
    }

    fn close(&self, sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, cause: Closure, reason: &str) {
        match cause {
            Closure::Forced => close::connection(sessions, broker, key, &fault!(ConnectionForced, "{reason}")),
            Closure::Obstruction => close::connection(sessions, broker, key, &fault!(ResourceError, "{reason}")),
            Closure::Silence => {
                let seconds = sessions.connections[key].tuning.heartbeat_us / 1_000_000;
                hang_up(sessions, broker, key, format_args!("missed heartbeats from client, timeout: {seconds}s"));
            }
        }
    }

    fn forced_close(&self, reason: &str) -> Vec<u8> {
        close::frame(&fault!(ConnectionForced, "{reason}"))
    }

    fn heartbeat(&self) -> &'static [u8] {
        &HEARTBEAT
    }
}
