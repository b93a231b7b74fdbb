//! What is kept for one connection.

use crate::config::Mechanism;
use crate::intake::{Account, Holding};
use crate::outbox::Outbox;
use crate::peer::{Endpoints, Insider, Tls};
use leveret_broker::traffic::Octets;
use leveret_broker::{Admission, Alarm, Broker, Charge, ClientKey, Identity, Map, Now, Principal, Throttle, micros};
use leveret_codec::{TableBuf, Value};
use serde::{Deserialize, Serialize};
use std::any::Any;
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

/// The smallest `frame_max` that RabbitMQ agrees to, and the limit until one is agreed.
pub const FRAME_MAX_MIN: u32 = 8192;
/// RabbitMQ hangs up after two to three silent heartbeat intervals, so no client that lasts there is cut off here.
pub const SILENT_INTERVALS_MAX: u64 = 3;

pub enum Phase {
    AwaitingGreeting,
    AwaitingLogin,
    /// The login has been checked, and its answer is not due before this time on the monotonic clock.
    Slowed {
        due_at: u64,
        outcome: Box<Admission<Identity>>,
    },
    LoggedIn {
        user: String,
    },
    AwaitingOpen {
        user: String,
    },
    Open(Rc<Principal>),
    /// The broker has sent its close, and waits for the answer.
    Closing,
    /// As `Closing`, but the input has no known frame boundary, so it is thrown away.
    Unframed,
    /// The socket closes once the output is sent.
    Finished,
}

/// Who the client is, and what it has said of itself.
pub struct Peer {
    pub endpoints: Endpoints,
    pub tls: Option<Box<Tls>>,
    pub is_encrypted: bool,
    pub insider: Option<Box<Insider>>,
    pub mechanism: Mechanism,
    pub properties: TableBuf,
    /// Only in AMQP 1.0.
    pub container_id: Option<Box<str>>,
    /// On the wall clock.
    pub connected_at: u64,
}

/// What the handshake agreed on.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Negotiated {
    pub channel_max: u16,
    /// The largest payload taken from the client. RabbitMQ does not count the frame's own bytes, and some clients rely
    /// on that.
    pub payload_max: usize,
    /// The broker sends something at least twice in this time. 0 for no heartbeats.
    pub heartbeat_us: u64,
    /// How long the client may be silent, or 0 for ever.
    pub silence_us_max: u64,
}

/// Whether the client is still there, for a connection whose input has not been read to its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    There,
    /// Since this time on the monotonic clock, the client has gone and the connection has been paused.
    Left(u64),
    /// The broker has stopped waiting. The channels are closed, and the rest of the input is only counted.
    GivenUp,
}

pub struct Connection {
    /// An index into the protocols that the sessions have.
    pub(crate) protocol: usize,
    /// What the protocol keeps for the connection.
    pub own: Box<dyn Any>,
    pub peer: Peer,
    pub phase: Phase,
    pub tuning: Negotiated,
    /// On the monotonic clock: when a handshake or a close runs out of time, and when bytes last came and went.
    pub deadline: u64,
    pub received_at: u64,
    pub sent_at: u64,
    pub octets: Octets,
    /// An incomplete frame, or all that has come since the input was paused.
    pub input: Vec<u8>,
    pub input_holding: Holding,
    pub is_paused: bool,
    pub throttle: Throttle,
    pub account: Rc<Account>,
    /// The client has been told that an alarm blocks it.
    pub is_blocked: bool,
    pub presence: Presence,
    /// The client has sent its close, or has answered the broker's.
    pub has_shaken_hands: bool,
    /// For the connection itself, from when it is open.
    pub charge: Charge,
    pub outbox: Outbox,
    pub channels: Map<u16, ClientKey>,
}

impl Connection {
    /// The alarm that stops the connection's publishes.
    #[inline]
    pub fn alarm(&self, broker: &Broker) -> Option<Alarm> {
        let alarm = broker.alarm()?;
        if self.peer.insider.as_ref().is_some_and(|it| it.only_moves) { broker.alarm_for_moves() } else { Some(alarm) }
    }

    pub fn new(endpoints: Endpoints, now: Now, handshake_timeout: Duration, account: Rc<Account>) -> Self {
        Self {
            protocol: 0,
            own: Box::new(()),
            peer: Peer {
                insider: None,
                endpoints,
                tls: None,
                is_encrypted: false,
                mechanism: Mechanism::Plain,
                properties: TableBuf::default(),
                container_id: None,
                connected_at: now.wall_us,
            },
            phase: Phase::AwaitingGreeting,
            tuning: Negotiated {
                channel_max: 0,
                payload_max: FRAME_MAX_MIN as usize,
                heartbeat_us: 0,
                silence_us_max: 0,
            },
            deadline: now.monotonic_us.saturating_add(micros(handshake_timeout)),
            received_at: now.monotonic_us,
            sent_at: now.monotonic_us,
            octets: Octets::default(),
            input: Vec::new(),
            input_holding: Holding::default(),
            is_paused: false,
            throttle: Throttle::default(),
            account,
            is_blocked: false,
            presence: Presence::There,
            has_shaken_hands: false,
            charge: Charge::default(),
            outbox: Outbox::new(FRAME_MAX_MIN),
            channels: Map::default(),
        }
    }

    /// `None` unless the connection is open.
    #[inline]
    pub fn principal(&self) -> Option<&Rc<Principal>> {
        if let Phase::Open(who) = &self.phase { Some(who) } else { None }
    }

    /// Whether the next frame must wait until the client has read its replies. One that was given up never will.
    #[inline]
    pub fn must_read_first(&self, broker: &Broker) -> bool {
        self.principal().is_some() && self.outbox.is_clogged(broker.budget()) && self.presence != Presence::GivenUp
    }

    /// Who has logged in, even if the handshake is not over.
    pub fn user(&self) -> Option<&str> {
        match &self.phase {
            Phase::LoggedIn { user } | Phase::AwaitingOpen { user } => Some(user),
            _ => self.principal().map(|who| who.user()),
        }
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "connection {}", self.peer.endpoints)?;
        let Some(who) = self.principal() else { return Ok(()) };
        write!(f, " (user {:?}, vhost {:?}", who.user(), who.vhost_name())?;
        match self.peer.properties.view().get("connection_name").and_then(Value::as_string) {
            // A long name would push the rest out of the log's line.
            Some(name) => write!(f, ", name {:?})", String::from_utf8_lossy(&name[..name.len().min(255)])),
            None => write!(f, ")"),
        }
    }
}
