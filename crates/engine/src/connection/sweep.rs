//! The regular look at every connection: deadlines, heartbeats, consumer time-outs and idle buffers.

use super::Phase;
use crate::{ConnectionKey, Engine};

/// A connection that has been quiet for this long gives its buffers back.
const IDLE_US: u64 = 500_000;
/// RabbitMQ hangs up after two to three silent intervals, so no client that lasts there is cut off here.
const SILENT_INTERVALS_MAX: u64 = 3;

impl Engine {
    pub(crate) fn sweep_connections(&mut self) {
        for key in self.connections.keys().collect::<Vec<_>>() {
            self.sweep(key);
        }
    }

    fn sweep(&mut self, key: ConnectionKey) {
        let (now, connection) = (self.now.monotonic_us, &mut self.connections[key]);
        match connection.phase {
            Phase::Open(_) => {}
            _ if now < connection.deadline => return,
            Phase::Closing | Phase::Unframed | Phase::Finished => return self.finish(key),
            _ => return self.hang_up(key, format_args!("the handshake was not finished in time")),
        }
        // While the broker is not reading, it cannot tell that a client is silent. One that takes nothing from a
        // full socket is, though.
        if connection.is_paused {
            connection.received_at = if connection.output.is_overflowing() { connection.sent_at } else { now };
        }
        let heartbeat_us = connection.heartbeat_us;
        if heartbeat_us > 0 && now - connection.received_at > SILENT_INTERVALS_MAX * heartbeat_us {
            return self
                .hang_up(key, format_args!("missed heartbeats from client, timeout: {}s", heartbeat_us / 1_000_000));
        }
        if now - connection.received_at.max(connection.sent_at) >= IDLE_US {
            connection.input.shrink_to_fit();
            connection.unsent.shrink_to_fit();
            connection.output.shrink();
        }
        // Its acknowledgements may be waiting in the socket behind a publish.
        let channels = if connection.is_paused { 0 } else { connection.channels.len() };
        if heartbeat_us > 0 && now - connection.sent_at >= heartbeat_us / 2 && connection.output.beat() {
            self.notice(key);
        }
        for index in 0..channels {
            self.check_consumer_timeout(self.connections[key].channels[index]);
        }
    }
}
