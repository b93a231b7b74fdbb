//! AMQP over TLS. A handshake costs milliseconds, and runs on a thread of its own. Records cost little, and are
//! sealed within the engine's turn, so that it knows when a delivery has really reached the socket.

use super::small_memory;
use rustls::ServerConnection;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::mem;
use std::ops::ControlFlow;

/// At most this much is sealed ahead of the socket.
const SEALED_BYTES_MAX: usize = 64 << 10;

pub struct TlsSession {
    connection: ServerConnection,
    /// How much of the engine's output is in records that the socket has yet to take.
    sealed_bytes: usize,
}

impl TlsSession {
    pub fn new(mut connection: ServerConnection) -> Self {
        connection.set_buffer_limit(Some(small_memory::client_buffer_bytes(SEALED_BYTES_MAX)));
        Self { connection, sealed_bytes: 0 }
    }

    /// Decrypts all of `records` into `plain`, and breaks if the client has said that they are its last.
    pub fn decrypt(&mut self, mut records: &[u8], plain: &mut Vec<u8>) -> io::Result<ControlFlow<()>> {
        loop {
            self.connection.process_new_packets().map_err(io::Error::other)?;
            match self.connection.reader().read_to_end(plain) {
                Ok(_) => return Ok(ControlFlow::Break(())),
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                Err(_) if records.is_empty() => return Ok(ControlFlow::Continue(())),
                Err(_) => self.connection.read_tls(&mut records)?,
            };
        }
    }

    pub fn has_output(&self) -> bool {
        self.connection.wants_write()
    }

    /// Returns how much of `pieces` the socket has taken. After an error, offer the same bytes again.
    pub fn send(&mut self, pieces: &[IoSlice], socket: &mut impl Write) -> io::Result<usize> {
        if self.sealed_bytes == 0 {
            self.sealed_bytes = self.connection.writer().write_vectored(pieces)?;
        }
        while self.connection.wants_write() {
            self.connection.write_tls(socket)?;
        }
        Ok(mem::take(&mut self.sealed_bytes))
    }

    /// For a session that has sent all that it was given.
    pub fn into_connection(self) -> ServerConnection {
        self.connection
    }

    /// Sends `close_notify`, or the alert of a failed session, if the socket takes that at once.
    pub fn close(mut self, socket: &mut impl Write) {
        // Sealed deliveries are about to be requeued, so they had better not arrive as well.
        if self.sealed_bytes == 0 {
            self.connection.send_close_notify();
            let _ = self.connection.write_tls(socket);
        }
    }
}
