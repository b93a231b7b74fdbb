//! What is kept for one connection.

use crate::config::Mechanism;
use crate::intake::{Account, Holding};
use crate::outbox::Outbox;
use crate::peer::{Endpoints, Tls};
use leveret_broker::traffic::Octets;
use leveret_broker::{Admission, Charge, ClientKey, Identity, Map, Now, Principal, Throttle, micros};
use leveret_codec::{TableBuf, Value};
use std::collections::VecDeque;
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

/// The smallest `frame_max` that RabbitMQ agrees to, and the limit until one is agreed.
pub(super) const FRAME_MAX_MIN: u32 = 8192;

pub(crate) enum Phase {
    AwaitingGreeting,
    AwaitingStartOk,
    /// The login has been checked, and its answer is not due before this time on the monotonic clock.
    Slowed {
        due_at: u64,
        outcome: Box<Admission<Identity>>,
    },
    AwaitingTuneOk {
        user: String,
    },
    AwaitingOpen {
        user: String,
    },
    Open(Rc<Principal>),
    /// The broker has sent `connection.close`, and waits for the answer.
    Closing,
    /// As `Closing`, but the input has no known frame boundary, so it is thrown away.
    Unframed,
    /// The socket closes once the output is sent.
    Finished,
}

/// Who the client is, and what it has said of itself.
pub(crate) struct Peer {
    pub endpoints: Endpoints,
    pub tls: Option<Box<Tls>>,
    pub is_encrypted: bool,
    pub mechanism: Mechanism,
    pub properties: TableBuf,
    pub capabilities: Capabilities,
    /// On the wall clock.
    pub connected_at: u64,
}

/// The methods that the client understands, beyond the specification's.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Capabilities {
    pub cancel_notify: bool,
    pub blocked: bool,
    pub authentication_failure_close: bool,
}

/// What the handshake agreed on.
pub(crate) struct Negotiated {
    pub channel_max: u16,
    /// The largest payload taken from the client. RabbitMQ does not count the frame's own bytes, and some clients rely
    /// on that.
    pub payload_max: usize,
    pub heartbeat_us: u64,
}

/// A channel that the client has closed, and whose `close-ok` has yet to be sent.
pub(crate) struct ClosedChannel {
    pub number: u16,
    /// Where in the output the `close-ok` ends.
    pub end: u64,
}

/// Whether the client is still there, for a connection whose input has not been read to its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Presence {
    There,
    /// Since this time on the monotonic clock, the client has gone and the connection has been paused.
    Left(u64),
    /// The broker has stopped waiting. The channels are closed, and the rest of the input is only counted.
    GivenUp,
}

pub(crate) struct Connection {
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
    /// The client has been sent `connection.blocked`.
    pub is_blocked: bool,
    pub presence: Presence,
    /// The client has sent `connection.close`, or has answered the broker's.
    pub has_shaken_hands: bool,
    /// For the connection itself, from when it is open.
    pub charge: Charge,
    pub outbox: Outbox,
    pub channels: Map<u16, ClientKey>,
    pub closed_channels: VecDeque<ClosedChannel>,
}

impl Connection {
    pub fn new(endpoints: Endpoints, now: Now, handshake_timeout: Duration, account: Rc<Account>) -> Self {
        let (mechanism, (properties, capabilities)) = (Mechanism::Plain, Default::default());
        Self {
            peer: Peer {
                endpoints,
                tls: None,
                is_encrypted: false,
                mechanism,
                properties,
                capabilities,
                connected_at: now.wall_us,
            },
            phase: Phase::AwaitingGreeting,
            tuning: Negotiated { channel_max: 0, payload_max: FRAME_MAX_MIN as usize, heartbeat_us: 0 },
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
            closed_channels: VecDeque::new(),
        }
    }

    /// `None` unless the connection is open.
    #[inline]
    pub fn principal(&self) -> Option<&Rc<Principal>> {
        if let Phase::Open(who) = &self.phase { Some(who) } else { None }
    }

    /// Who has logged in, even if the handshake is not over.
    pub fn user(&self) -> Option<&str> {
        match &self.phase {
            Phase::AwaitingTuneOk { user } | Phase::AwaitingOpen { user } => Some(user),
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
