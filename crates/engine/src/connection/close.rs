//! The ways in which a connection ends.

use super::{Phase, Unsent};
use crate::error::{Refusal, refusal};
use crate::queue::{Requeue, Verdict};
use crate::{ConnectionKey, Engine};
use leveret_store::DropReason;
use leveret_wire::method::{Arguments, ConnectionClose, ConnectionCloseOk};
use leveret_wire::{MethodId, ReplyCode};
use std::{fmt, mem};

/// How long a client has to take the last bytes and to answer a close.
const CLOSE_TIMEOUT_US: u64 = 3_000_000;
/// A client that has said goodbye is reading, so this only has to outlast a slow disk.
const GOODBYE_TIMEOUT_US: u64 = 30_000_000;

/// A frame that closes a connection in the way that makes clients try again.
pub fn forced_close(reason: &str) -> Vec<u8> {
    let (refusal, mut frame) = (refusal!(ConnectionForced, "{reason}"), Vec::new());
    let text = refusal.reply_text();
    ConnectionClose { code: refusal.code as u16, text: text.as_bytes(), class: 0, method: 0 }.write(0, &mut frame);
    frame
}

impl Engine {
    /// The socket is gone, for whatever cause. `key` names nothing after this.
    pub fn handle_disconnect(&mut self, key: ConnectionKey) {
        if matches!(self.connections[key].phase, Phase::Open(_)) {
            tracing::warn!("{} ended: the client closed its socket without connection.close", self.connections[key]);
        }
        self.vacate(key);
        let connection = self.connections.remove(key).expect("the driver disconnects once");
        for Unsent { queue, entry, .. } in connection.unsent {
            self.settle(queue, entry, Verdict::Requeue(Requeue::Failed));
        }
        self.serve_urgent_queues();
    }

    /// Says in the log why the driver is about to call [`Engine::handle_disconnect`].
    pub fn handle_broken(&mut self, key: ConnectionKey, cause: &str) {
        self.hang_up(key, format_args!("{cause}"));
    }

    /// Whether the client has closed in good order, and still has time to read the answer.
    pub fn has_said_goodbye(&self, key: ConnectionKey) -> bool {
        let connection = &self.connections[key];
        matches!(connection.phase, Phase::Finished) && self.now.monotonic_us < connection.deadline
    }

    /// For an engine that is being discarded: the `connection.close` to send in place of all that waits for a commit.
    /// `None` if the client would not understand one now.
    pub fn parting_words(&self, key: ConnectionKey, reason: &str) -> Option<Vec<u8>> {
        let is_open = matches!(self.connections[key].phase, Phase::Open(_));
        (is_open && self.output(key).next().is_none()).then(|| forced_close(reason))
    }

    /// Tells the client why, where RabbitMQ would, and ends the connection.
    pub(crate) fn fail_connection(&mut self, key: ConnectionKey, refusal: &Refusal, cause: MethodId) {
        let connection = &self.connections[key];
        let is_told = match connection.phase {
            Phase::Closing | Phase::Unframed | Phase::Finished => return,
            Phase::Open(_) | Phase::AwaitingOpen { .. } => true,
            _ => refusal.code == ReplyCode::AccessRefused && connection.capabilities.authentication_failure_close,
        };
        if !is_told {
            return self.hang_up(key, format_args!("{:?}", refusal.to_string()));
        }
        if !self.stopping {
            tracing::warn!("closing {connection}: {:?}", refusal.to_string());
        }
        self.enter(key, Phase::Closing, CLOSE_TIMEOUT_US);
        let (text, MethodId { class, method }) = (refusal.reply_text(), cause);
        self.send(key, 0, &ConnectionClose { code: refusal.code as u16, text: text.as_bytes(), class, method });
    }

    /// The socket stays open for a while: closing it with bytes unread would reset it, and lose the explanation.
    pub(super) fn lose_framing(&mut self, key: ConnectionKey, refusal: &Refusal) {
        self.fail_connection(key, refusal, MethodId::default());
        let phase = &mut self.connections[key].phase;
        if matches!(phase, Phase::Closing) {
            *phase = Phase::Unframed;
        }
    }

    /// Ends the connection with no `connection.close`.
    pub(super) fn hang_up(&mut self, key: ConnectionKey, cause: fmt::Arguments) {
        tracing::warn!("closing {}: {cause}", self.connections[key]);
        self.finish(key);
    }

    pub(super) fn finish(&mut self, key: ConnectionKey) {
        self.enter(key, Phase::Finished, 0);
    }

    pub(super) fn accept_close(&mut self, key: ConnectionKey, close: ConnectionClose) {
        let (code, text) = (close.code, String::from_utf8_lossy(close.text));
        tracing::info!("{} was closed by the client: {code} {text:?}", self.connections[key]);
        self.enter(key, Phase::Finished, GOODBYE_TIMEOUT_US);
        // Whoever closes in good order can count on its publishes and acknowledgements being safe.
        self.hold_output(key, self.log.durable_ticket());
        self.send(key, 0, &ConnectionCloseOk {});
    }

    fn enter(&mut self, key: ConnectionKey, phase: Phase, timeout_us: u64) {
        self.vacate(key);
        let connection = &mut self.connections[key];
        (connection.phase, connection.deadline) = (phase, self.now.monotonic_us + timeout_us);
        // What paused it no longer matters, and the answer to a close may lie behind that.
        self.may_resume |= connection.is_paused;
        self.notice(key);
    }

    /// Closes the channels, and deletes the exclusive queues. The connection is open no more after this.
    fn vacate(&mut self, key: ConnectionKey) {
        let channels: Vec<_> = mem::take(&mut self.connections[key].channels).into_values().collect();
        self.vacate_channels(&channels, Requeue::Failed);
        for channel in channels {
            self.remove_channel(channel);
        }
        while let Some(queue) = self.connections[key].exclusive_queues.pop_first() {
            self.remove_queue(queue, DropReason::Deleted);
        }
        let connection = &self.connections[key];
        if let Some(actor) = connection.actor() {
            self.vhosts[actor.vhost].past_octets += connection.octets;
            self.churn.connection_closed += 1;
        }
    }
}
