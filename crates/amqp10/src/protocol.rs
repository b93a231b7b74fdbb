//! What the sessions call.

use crate::connection::{close, frames, handshake};
use crate::fault::fault;
use crate::session;
use crate::wire::frame;
use leveret_broker::{Broker, ClientKey, Event};
use leveret_session::{Closure, ConnectionKey, Progress, Protocol, Sessions};

pub struct Amqp10;

impl Protocol for Amqp10 {
    fn name(&self) -> &'static str {
        "AMQP 1-0"
    }

    fn label(&self) -> &'static str {
        "amqp10"
    }

    fn claims(&self, greeting: &[u8]) -> bool {
        handshake::is_greeting(greeting)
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
        session::handle_event(sessions, broker, client, event);
    }

    fn poll(&self, sessions: &mut Sessions, broker: &mut Broker, client: ClientKey) -> bool {
        session::poll(sessions, broker, client)
    }

    fn time_out(&self, sessions: &mut Sessions, broker: &mut Broker, client: ClientKey, timeout_us: u64) {
        let fault = fault!(Session, PRECONDITION_FAILED, "a delivery was not settled within {} ms", timeout_us / 1000);
        session::end(sessions, broker, client, &fault);
    }

    fn close(&self, sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, cause: Closure, reason: &str) {
        let fault = match cause {
            Closure::Forced => fault!(Connection, FORCED, "{reason}"),
            Closure::Obstruction | Closure::Silence => fault!(Connection, RESOURCE_LIMIT_EXCEEDED, "{reason}"),
        };
        close::connection(sessions, broker, key, &fault);
    }

    fn forced_close(&self, reason: &str) -> Vec<u8> {
        close::frame(Some(&fault!(Connection, FORCED, "{reason}")))
    }

    fn heartbeat(&self) -> &'static [u8] {
        &frame::EMPTY
    }
}
