//! The tables of connections and channels, and what a protocol must do with them. This file only lends them out.

use crate::attention::Attention;
use crate::channel::state::{Call, Channel, Deputies, Dialect};
use crate::config::AmqpConfig;
use crate::connection::state::Connection;
use crate::intake::Intake;
use crate::outbox::Sender;
use crate::peer::ConnectionKey;
use crate::usage::Usage;
use leveret_broker::traffic::{Churn, Octets};
use leveret_broker::{Alarm, Broker, ClientKey, Event};
use slotmap::{SecondaryMap, SlotMap};
use std::any::Any;
use std::rc::Rc;

/// A client's first bytes, which name its protocol.
pub const GREETING_BYTES: usize = 8;

/// The frames of one protocol. It has no state of its own: that is in its connections and channels.
pub trait Protocol: Sync {
    /// As the management API shows it.
    fn name(&self) -> &'static str;

    /// As the metrics show it.
    fn label(&self) -> &'static str;

    fn claims(&self, greeting: &[u8]) -> bool;

    /// Answers a greeting, which no other protocol has claimed.
    fn greet(&self, sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, greeting: &[u8]);

    /// Takes a frame, or a run of them, off the front of `input`. What it took counts only if it was handled.
    fn take(&self, sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, input: &mut &[u8]) -> Progress;

    /// `user` is `None` if the login is refused.
    fn answer_login(&self, sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, user: Option<String>);

    /// For an event that names an open channel, or one of its deputies.
    fn handle_event(&self, sessions: &mut Sessions, broker: &mut Broker, client: ClientKey, event: Event);

    /// For a channel in [`Attention::waiting`]. Returns whether it still waits.
    fn poll(&self, _sessions: &mut Sessions, _broker: &mut Broker, _client: ClientKey) -> bool {
        false
    }

    /// Tells a client that understands it why it is not read, or with `None` that it is again.
    fn tell_alarm(&self, _sessions: &mut Sessions, _key: ConnectionKey, _alarm: Option<Alarm>) {}

    /// Ends a channel, which has been vacated, for leaving a delivery unanswered for this long.
    fn time_out(&self, sessions: &mut Sessions, broker: &mut Broker, client: ClientKey, timeout_us: u64);

    fn close(&self, sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, cause: Closure, reason: &str);

    /// A frame that closes a connection in the way that makes clients try again.
    fn forced_close(&self, reason: &str) -> Vec<u8>;

    fn heartbeat(&self) -> &'static [u8];
}

/// Why the broker ends a connection that has made no mistake.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Closure {
    /// An operator or a stop wants it.
    Forced,
    /// It sits on memory for which others wait.
    Obstruction,
    /// It has missed its heartbeats.
    Silence,
}

/// What came of a frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// The frame was handled, and the broker must be served before the next.
    Done,
    /// The frame was handled, and serving may wait for the end of its run.
    Gathered,
    /// The frame must be tried again once the broker has been served.
    ServeFirst,
    /// The frame must be tried again later, with its connection's input paused until then.
    Wait,
    /// The input must be this long before anything can be done.
    Needs(usize),
}

pub struct Sessions {
    pub config: AmqpConfig,
    /// The first also answers a greeting that none claims.
    pub(crate) protocols: &'static [&'static dyn Protocol],
    pub connections: SlotMap<ConnectionKey, Connection>,
    /// Each channel is a client of the broker, and goes by that key.
    pub channels: SecondaryMap<ClientKey, Channel>,
    pub(crate) dialects: SecondaryMap<ClientKey, Box<dyn Dialect>>,
    pub(crate) deputies: Deputies,
    pub attention: Attention,
    pub(crate) intake: Rc<Intake>,
    pub(crate) usage: Usage,
    /// The counts of connections and channels. The broker keeps those of queues.
    pub(crate) churn: Churn,
    /// On the monotonic clock.
    pub(crate) next_sweep_at: u64,
}

impl Sessions {
    pub fn new(config: AmqpConfig, protocols: &'static [&'static dyn Protocol], broker: &Broker) -> Self {
        let (connections, channels, dialects, deputies, attention, usage, churn) = Default::default();
        let intake = Intake::new(broker.budget().clone()).into();
        Self {
            config,
            protocols,
            connections,
            channels,
            dialects,
            deputies,
            attention,
            intake,
            usage,
            churn,
            next_sweep_at: 0,
        }
    }

    pub(crate) fn count_octets(&mut self, key: ConnectionKey, octets: Octets) {
        let connection = &mut self.connections[key];
        connection.octets += octets;
        connection.principal().into_iter().for_each(|who| self.usage.count_octets(who, octets));
    }

    pub fn choose_protocol(&mut self, key: ConnectionKey, greeting: &[u8]) {
        self.connections[key].protocol = self.protocols.iter().position(|it| it.claims(greeting)).unwrap_or(0);
    }

    #[inline]
    pub(crate) fn protocol(&self, key: ConnectionKey) -> &'static dyn Protocol {
        self.protocols[self.connections[key].protocol]
    }

    pub(crate) fn protocol_of_channel(&self, client: ClientKey) -> &'static dyn Protocol {
        self.protocol(self.channels[client].connection)
    }

    #[inline]
    pub fn is_open(&self, client: ClientKey) -> bool {
        self.channels.get(client).is_some_and(|channel| !channel.is_closing)
    }

    #[inline]
    pub fn sender(&mut self, key: ConnectionKey) -> Sender<'_> {
        Sender { key, outbox: &mut self.connections[key].outbox, attention: &mut self.attention }
    }

    /// What a protocol keeps for one of its channels.
    #[inline]
    pub fn dialect<T: Dialect>(&self, client: ClientKey) -> &T {
        self.find_dialect(client).expect("a protocol meets only its own channels")
    }

    /// `None` if the channel has gone, or is another protocol's.
    #[inline]
    pub fn find_dialect<T: Dialect>(&self, client: ClientKey) -> Option<&T> {
        (&**self.dialects.get(client)? as &dyn Any).downcast_ref()
    }

    #[inline]
    pub fn call<'a, T: Dialect>(&'a mut self, broker: &'a mut Broker, client: ClientKey) -> Call<'a, &'a mut T> {
        let (call, dialect) = self.call_any(broker, client);
        call.with((dialect as &mut dyn Any).downcast_mut().expect("a protocol meets only its own channels"))
    }

    #[inline]
    pub(crate) fn call_any<'a>(
        &'a mut self,
        broker: &'a mut Broker,
        client: ClientKey,
    ) -> (Call<'a, ()>, &'a mut dyn Dialect) {
        let channel = &mut self.channels[client];
        let key = channel.connection;
        let Connection { outbox, account, throttle, .. } = &mut self.connections[key];
        let out = Sender { key, outbox, attention: &mut self.attention };
        (
            Call {
                channel,
                own: (),
                out,
                account,
                throttle,
                deputies: &mut self.deputies,
                broker,
                config: &self.config,
            },
            &mut *self.dialects[client],
        )
    }
}
