//! Connections: bytes in, bytes out, and the life of a connection from its greeting to its end.

mod close;
mod handshake;
mod input;
mod limits;
mod manage;
mod output;
mod sweep;
mod throttle;

pub use close::forced_close;
pub use handshake::COMPATIBLE_VERSION;

use crate::access::Actor;
use crate::queue::{Entry, Verdict, Wait};
use crate::traffic::Octets;
use crate::turn::micros;
use crate::{ChannelKey, ConnectionKey, ConsumerKey, Engine, Map, Mechanism, QueueKey};
use leveret_store::Ticket;
use leveret_wire::method::Arguments;
use leveret_wire::{TableBuf, Value};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, VecDeque};
use std::net::SocketAddr;
use std::rc::Rc;
use std::{fmt, mem};

/// The smallest `frame_max` that RabbitMQ agrees to, and the limit until one is agreed.
const FRAME_MAX_MIN: u32 = 8192;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoints {
    pub peer: SocketAddr,
    pub local: SocketAddr,
}

/// What a finished TLS handshake agreed on.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tls {
    pub protocol: String,
    pub cipher: String,
    pub peer: Option<Certificate>,
}

/// A client's certificate, which has been verified.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Certificate {
    pub subject: String,
    pub issuer: String,
    pub validity: String,
    /// The user that `EXTERNAL` logs in as.
    pub login: Option<String>,
}

pub(crate) struct Connection {
    pub endpoints: Endpoints,
    tls: Option<Box<Tls>>,
    mechanism: Mechanism,
    client_properties: TableBuf,
    /// On the wall clock.
    connected_at: u64,
    pub octets: Octets,
    phase: Phase,
    /// On the monotonic clock: when a handshake or a close runs out of time.
    deadline: u64,
    pub capabilities: Capabilities,
    channel_max: u16,
    /// The largest payload taken from the client. RabbitMQ does not count the frame's own bytes, and some clients
    /// rely on that.
    payload_max: usize,
    heartbeat_us: u64,
    received_at: u64,
    sent_at: u64,

    /// An incomplete frame, or all that has come since the input was paused.
    input: Vec<u8>,
    is_paused: bool,
    pub throttle: throttle::Throttle,
    pub output: output::Output,
    is_noticed: bool,
    /// Consumers that wait for the output to drain.
    pub waiting: Vec<ConsumerKey>,
    pub unsent: VecDeque<Unsent>,

    pub channels: Map<u16, ChannelKey>,
    /// Channels that the client has closed, each with the end of a `close-ok` that has yet to be sent.
    closed_channels: VecDeque<(u16, u64)>,
    pub exclusive_queues: BTreeSet<QueueKey>,
}

enum Phase {
    AwaitingGreeting,
    AwaitingStartOk,
    AwaitingTuneOk {
        user: String,
    },
    AwaitingOpen {
        user: String,
    },
    Open(Rc<Actor>),
    /// The broker has sent `connection.close`, and waits for the answer.
    Closing,
    /// As `Closing`, but the input has no known frame boundary, so it is thrown away.
    Unframed,
    /// The socket closes once the output is sent.
    Finished,
}

/// What the client said that it understands.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Capabilities {
    pub cancel_notify: bool,
    blocked: bool,
    authentication_failure_close: bool,
}

/// A delivery that needs no acknowledgement. It leaves its queue when the socket takes its last byte, and is
/// requeued if the connection dies first.
pub(crate) struct Unsent {
    pub end: u64,
    pub queue: QueueKey,
    pub entry: Entry,
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "connection {} -> {}", self.endpoints.peer, self.endpoints.local)?;
        let Phase::Open(actor) = &self.phase else { return Ok(()) };
        write!(f, " (user {:?}, vhost {:?}", actor.user, actor.vhost_name)?;
        match self.client_properties.view().get("connection_name").and_then(Value::as_string) {
            // A long name would push the rest out of the log's line.
            Some(name) => write!(f, ", name {:?})", String::from_utf8_lossy(&name[..name.len().min(255)])),
            None => write!(f, ")"),
        }
    }
}

impl Engine {
    pub fn handle_connect(&mut self, endpoints: Endpoints) -> ConnectionKey {
        let now = self.now.monotonic_us;
        self.connections.insert(Connection {
            endpoints,
            tls: None,
            mechanism: Mechanism::Plain,
            client_properties: TableBuf::default(),
            connected_at: self.now.wall_us,
            octets: Octets::default(),
            phase: Phase::AwaitingGreeting,
            deadline: now.saturating_add(micros(self.config.handshake_timeout)),
            capabilities: Capabilities::default(),
            channel_max: 0,
            payload_max: FRAME_MAX_MIN as usize,
            heartbeat_us: 0,
            received_at: now,
            sent_at: now,
            input: Vec::new(),
            is_paused: false,
            throttle: Default::default(),
            output: output::Output::new(FRAME_MAX_MIN),
            is_noticed: false,
            waiting: Vec::new(),
            unsent: VecDeque::new(),
            channels: Map::default(),
            closed_channels: VecDeque::new(),
            exclusive_queues: BTreeSet::new(),
        })
    }

    /// Call this before the first [`Engine::handle_input`] of a connection over TLS.
    pub fn handle_tls(&mut self, key: ConnectionKey, tls: Tls) {
        self.connections[key].tls = Some(tls.into());
    }

    /// A connection whose [`Engine::output`], [`Engine::wants_input`] or [`Engine::is_finished`] may have changed.
    pub fn poll_connection(&mut self) -> Option<ConnectionKey> {
        loop {
            let key = self.noticed.pop_front()?;
            if let Some(connection) = self.connections.get_mut(key) {
                connection.is_noticed = false;
                return Some(key);
            }
        }
    }

    /// The bytes that may be sent now, in pieces.
    pub fn output(&self, key: ConnectionKey) -> impl Iterator<Item = &[u8]> {
        self.connections[key].output.sendable()
    }

    /// The socket took this many bytes of [`Engine::output`].
    pub fn handle_written(&mut self, key: ConnectionKey, bytes: usize) {
        let connection = &mut self.connections[key];
        connection.sent_at = self.now.monotonic_us;
        let written = connection.output.advance(bytes);
        connection.octets.send_oct += bytes as u64;
        while connection.closed_channels.front().is_some_and(|&(_, end)| connection.output.has_sent(end)) {
            connection.closed_channels.pop_front();
        }
        self.may_resume |= connection.is_paused;
        if !connection.output.is_full() {
            let waiting = mem::take(&mut connection.waiting);
            self.wake_all(waiting, Wait::Socket);
        }
        while self.connections[key].unsent.front().is_some_and(|unsent| unsent.end <= written) {
            let Unsent { queue, entry, .. } = self.connections[key].unsent.pop_front().expect("just seen");
            self.settle(queue, entry, Verdict::Acknowledge);
        }
    }

    /// While this is false, leave the client's bytes in the socket: that is the back-pressure.
    pub fn wants_input(&self, key: ConnectionKey) -> bool {
        !self.connections[key].is_paused
    }

    /// Whether to close the socket, and call [`Engine::handle_disconnect`].
    pub fn is_finished(&self, key: ConnectionKey) -> bool {
        let connection = &self.connections[key];
        matches!(connection.phase, Phase::Finished)
            && (connection.output.is_empty() || connection.deadline <= self.now.monotonic_us)
    }

    #[inline]
    pub(crate) fn send(&mut self, key: ConnectionKey, channel: u16, method: &impl Arguments) {
        method.write(channel, self.connections[key].output.buffer());
        self.notice(key);
    }

    #[inline]
    pub(crate) fn notice(&mut self, key: ConnectionKey) {
        if !mem::replace(&mut self.connections[key].is_noticed, true) {
            self.noticed.push_back(key);
        }
    }

    /// Nothing that is written from now on is sent before `ticket` is committed.
    #[inline]
    pub(crate) fn hold_output(&mut self, key: ConnectionKey, ticket: Ticket) {
        if ticket > self.log.committed {
            let output = &mut self.connections[key].output;
            if !output.is_held() {
                self.holding.push(key);
            }
            output.hold(ticket);
        }
    }

    pub(crate) fn release_holds(&mut self) {
        let mut holding = mem::take(&mut self.holding);
        holding.retain(|&key| {
            let Some(connection) = self.connections.get_mut(key) else { return false };
            connection.output.release(self.log.committed);
            let is_held = connection.output.is_held();
            self.notice(key);
            is_held
        });
        self.holding = holding;
    }
}
