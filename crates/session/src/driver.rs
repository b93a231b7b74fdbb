//! What the owner of the sockets calls.

use crate::attention::Attention;
use crate::connection::state::{Connection, Phase, Presence};
use crate::connection::{close, input, sweep};
use crate::intake::Account;
use crate::peer::{ConnectionKey, Endpoints, Insider, Tls};
use crate::sessions::Sessions;
use crate::{output, pump, settling};
use leveret_broker::traffic::Octets;
use leveret_broker::{Broker, clients};
use std::mem;
use std::time::Duration;

/// How often heartbeats, time-outs and idle memory are looked at. The shortest heartbeat must be sent every 500 ms.
const SWEEP_INTERVAL_US: u64 = 250_000;

impl Sessions {
    pub fn handle_connect(&mut self, broker: &Broker, endpoints: Endpoints) -> ConnectionKey {
        let account = Account::open(&self.intake);
        self.connections.insert(Connection::new(endpoints, broker.now(), self.config.handshake_timeout, account))
    }

    /// Call this before the first [`Self::handle_input`] of a connection over TLS.
    pub fn handle_tls(&mut self, key: ConnectionKey, tls: Tls) {
        self.connections[key].peer.tls = Some(tls.into());
    }

    /// Call this before the first [`Self::handle_input`] of a connection that the broker has made to itself.
    pub fn vouch_for(&mut self, key: ConnectionKey, insider: Insider) {
        self.connections[key].peer.insider = Some(insider.into());
    }

    /// The driver keeps a TLS session for the connection, with the client or with a node that passes it on.
    pub fn handle_encryption(&mut self, key: ConnectionKey) {
        self.connections[key].peer.is_encrypted = true;
    }

    /// Takes all of `bytes`.
    pub fn handle_input(&mut self, broker: &mut Broker, key: ConnectionKey, bytes: &[u8]) {
        pump::run(self, broker);
        let connection = &mut self.connections[key];
        connection.received_at = broker.now().monotonic_us;
        if let Presence::Left(since) = &mut connection.presence {
            *since = connection.received_at;
        }
        self.count_octets(key, Octets { recv_oct: bytes.len() as u64, send_oct: 0 });
        input::take(self, broker, key, bytes);
    }

    /// The client has gone, and what it sent last is still in the socket.
    pub fn handle_departure(&mut self, broker: &Broker, key: ConnectionKey) {
        let presence = &mut self.connections[key].presence;
        if *presence == Presence::There {
            *presence = Presence::Left(broker.now().monotonic_us);
        }
    }

    /// As [`Self::handle_departure`], and nothing more can be sent. So the connection gets no further message.
    pub fn handle_failed_write(&mut self, broker: &Broker, key: ConnectionKey) {
        self.handle_departure(broker, key);
        let outbox = &mut self.connections[key].outbox;
        self.attention.may_resume |= !mem::replace(&mut outbox.is_broken, true);
        outbox.discard(broker.budget());
    }

    /// A connection whose [`Self::output`], [`Self::wants_input`] or [`Self::is_finished`] may have changed.
    pub fn poll_connection(&mut self, broker: &Broker) -> Option<ConnectionKey> {
        loop {
            let key = self.attention.noticed.pop_front()?;
            if let Some(connection) = self.connections.get_mut(key) {
                connection.outbox.is_noticed = false;
                connection.outbox.recharge(broker.budget());
                return Some(key);
            }
        }
    }

    /// The bytes that may be sent now, in pieces.
    pub fn output(&self, key: ConnectionKey) -> impl Iterator<Item = &[u8]> {
        self.connections[key].outbox.bytes.sendable()
    }

    /// The socket took this many bytes of [`Self::output`].
    pub fn handle_written(&mut self, broker: &mut Broker, key: ConnectionKey, bytes: usize) {
        self.count_octets(key, Octets { recv_oct: 0, send_oct: bytes as u64 });
        let (was_tight, connection) = (output::is_tight(broker.budget()), &mut self.connections[key]);
        let (was_overflowing, outbox) = (connection.outbox.bytes.is_overflowing(), &mut connection.outbox);
        outbox.bytes.advance(bytes);
        connection.sent_at = broker.now().monotonic_us;
        self.attention.may_resume |= connection.is_paused;
        if was_overflowing && !outbox.bytes.is_overflowing() {
            connection.channels.values().for_each(|&client| clients::set_reading(broker, client, true));
        }
        if !outbox.parked.is_empty() && self.attention.drained.last() != Some(&key) {
            self.attention.drained.push(key);
        }
        outbox.settle_sent(broker);
        if was_tight && outbox.bytes.is_empty() {
            outbox.shrink();
            self.attention.may_resume |= self.attention.starved_at.is_some();
        }
        outbox.recharge(broker.budget());
    }

    /// While this is false, leave the client's bytes in the socket: that is the back-pressure.
    pub fn wants_input(&self, key: ConnectionKey) -> bool {
        !self.connections[key].is_paused
    }

    /// How much to give [`Self::handle_input`] at once.
    pub fn input_bytes_max(&self, broker: &Broker, key: ConnectionKey) -> usize {
        self.connections[key].account.read_bytes(broker) as usize
    }

    /// Whether to close the socket, and call [`Self::handle_disconnect`].
    pub fn is_finished(&self, broker: &Broker, key: ConnectionKey) -> bool {
        let Connection { phase, outbox, deadline, .. } = &self.connections[key];
        matches!(phase, Phase::Finished) && (outbox.bytes.is_empty() || *deadline <= broker.now().monotonic_us)
    }

    /// Whether the client has closed in good order, and still has time to read the answer.
    pub fn has_said_goodbye(&self, broker: &Broker, key: ConnectionKey) -> bool {
        let Connection { phase, deadline, .. } = &self.connections[key];
        matches!(phase, Phase::Finished) && broker.now().monotonic_us < *deadline
    }

    /// Says in the log why the driver is about to call [`Self::handle_disconnect`].
    pub fn handle_broken(&mut self, broker: &mut Broker, key: ConnectionKey, cause: &str) {
        pump::run(self, broker);
        close::hang_up(self, broker, key, format_args!("{cause}"));
    }

    /// The socket is gone, for whatever cause. `key` names nothing after this.
    pub fn handle_disconnect(&mut self, broker: &mut Broker, key: ConnectionKey) {
        close::forget(self, broker, key);
        pump::run(self, broker);
    }

    /// For a broker that is being discarded: the closing frame to send in place of all that waits for a commit.
    /// `None` if the client would not understand one now.
    pub fn parting_words(&self, key: ConnectionKey, reason: &str) -> Option<Vec<u8>> {
        let is_open = self.connections[key].principal().is_some();
        (is_open && self.output(key).next().is_none()).then(|| self.protocol(key).forced_close(reason))
    }

    /// Forces a connection to close, with `reason` as the text. Returns false if there is no such connection.
    pub fn close_connection(&mut self, broker: &mut Broker, key: ConnectionKey, reason: &str) -> bool {
        let exists = self.connections.contains_key(key);
        if exists {
            close::force(self, broker, key, reason);
        }
        exists
    }

    /// Acts on all that the broker has done and heard since the last call: delivers, confirms, and closes.
    pub fn catch_up(&mut self, broker: &mut Broker) {
        pump::run(self, broker);
        if self.attention.has_due_confirms {
            pump::release_confirms(self, broker);
        }
    }

    /// Does a bounded share of whatever is due, in the sessions and in the broker.
    pub fn run(&mut self, broker: &mut Broker) {
        pump::run(self, broker);
        broker.steps().renew();
        settling::advance(self, broker);
        pump::run(self, broker);
        broker.steps().renew();
        pump::feed_starved(self, broker);
        if mem::take(&mut self.attention.may_resume) | self.intake.is_relieved.take() {
            input::resume_paused(self, broker);
        }
        if broker.now().monotonic_us >= self.next_sweep_at {
            self.next_sweep_at = broker.now().monotonic_us + SWEEP_INTERVAL_US;
            sweep::all(self, broker);
        }
        broker.run();
        pump::poll_waiting(self, broker);
        self.catch_up(broker);
    }

    /// How long the driver may sleep if nothing happens, or `None` for as long as it likes.
    pub fn poll_timeout(&self, broker: &Broker) -> Option<Duration> {
        let Attention { may_resume, has_due_confirms, ref noticed, ref drained, .. } = self.attention;
        let has_work =
            !drained.is_empty() || settling::has_work(self, broker) || pump::relieved(self, broker).is_some();
        if may_resume || self.intake.is_relieved.get() || has_due_confirms || !noticed.is_empty() || has_work {
            return Some(Duration::ZERO);
        }
        let sweep = Duration::from_micros(self.next_sweep_at.saturating_sub(broker.now().monotonic_us));
        broker.poll_timeout().into_iter().chain((!self.connections.is_empty()).then_some(sweep)).min()
    }

    /// Stops the broker, and closes every connection after the confirms that it is owed. Keep turning until
    /// no connection is left, and then call [`Broker::finish_stop`].
    pub fn begin_stop(&mut self, broker: &mut Broker) {
        pump::run(self, broker);
        broker.begin_stop();
        settling::advance(self, broker);
        close::each(self, broker, |_| true, "broker forced connection closure with reason 'shutdown'");
    }
}
