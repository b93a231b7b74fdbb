//! One AMQP socket and its TLS session. It knows nothing of the engine, so any thread may read or write it. Readiness
//! is edge-triggered, so it remembers whether it may have more to give or take.

use super::tls_session::TlsSession;
use mio::event::Event;
use mio::net::TcpStream;
use std::borrow::Cow;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::mem;
use std::net::Shutdown;
use std::ops::ControlFlow;

const SLICES_MAX: usize = 32;
/// With epoll and kqueue, whatever arrives after a short read is a new event, which saves the call that would find the
/// socket empty. Elsewhere mio only imitates edges, and reports a socket again only after it has seen `WouldBlock`.
const SHORT_READ_DRAINS: bool = cfg!(any(target_os = "linux", target_os = "macos", target_os = "freebsd"));

pub struct Socket {
    stream: TcpStream,
    session: Option<Box<TlsSession>>,
    is_readable: bool,
    is_writable: bool,
    /// The end of the stream has arrived, and no further event will say so.
    has_ended: bool,
    /// The socket waits for its turn to be read.
    is_in_line: bool,
    last_read_bytes: usize,
    sent_bytes: usize,
}

/// What one read gave.
pub enum Input<'a> {
    Nothing,
    /// `failure` is what TLS met after `plain`.
    Bytes {
        plain: Cow<'a, [u8]>,
        failure: Option<io::Error>,
    },
    End,
}

impl Input<'_> {
    pub fn into_owned(self) -> Input<'static> {
        match self {
            Self::Nothing => Input::Nothing,
            Self::Bytes { plain, failure } => Input::Bytes { plain: plain.into_owned().into(), failure },
            Self::End => Input::End,
        }
    }
}

impl Socket {
    pub fn new(stream: TcpStream, session: Option<TlsSession>) -> Self {
        Self {
            stream,
            session: session.map(Box::new),
            is_readable: false,
            is_writable: true,
            has_ended: false,
            is_in_line: false,
            last_read_bytes: 0,
            sent_bytes: 0,
        }
    }

    pub fn is_encrypted(&self) -> bool {
        self.session.is_some()
    }

    pub fn is_writable(&self) -> bool {
        self.is_writable
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub fn last_read_bytes(&self) -> usize {
        self.last_read_bytes
    }

    pub fn sent_bytes(&self) -> usize {
        self.sent_bytes
    }

    pub fn reset_sent_bytes(&mut self) {
        self.sent_bytes = 0;
    }

    /// Remembers what the socket has become ready for, and returns whether writing can now go on.
    pub fn note(&mut self, event: &Event) -> bool {
        self.has_ended |= event.is_read_closed() || event.is_error();
        self.is_readable |= event.is_readable() || self.has_ended;
        (event.is_writable() || event.is_error()) && !mem::replace(&mut self.is_writable, true)
    }

    /// Writing has failed, and what the client sent before it went has yet to be read.
    pub fn note_broken(&mut self) {
        (self.is_writable, self.is_readable, self.has_ended) = (false, true, true);
    }

    /// Returns false if there is nothing to read, or it is in line already.
    pub fn join_line(&mut self) -> bool {
        self.is_readable && !mem::replace(&mut self.is_in_line, true)
    }

    pub fn leave_line(&mut self) {
        self.is_in_line = false;
    }

    /// Reads once.
    pub fn read<'a>(&mut self, buffer: &'a mut [u8], decrypted: &'a mut Vec<u8>) -> Input<'a> {
        self.last_read_bytes = 0;
        match self.stream.read(buffer) {
            Ok(length @ 1..) => {
                self.is_readable = !SHORT_READ_DRAINS || length == buffer.len() || self.has_ended;
                self.last_read_bytes = length;
                self.decrypt(&buffer[..length], decrypted)
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.is_readable = false;
                Input::Nothing
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => Input::Nothing,
            Ok(0) | Err(_) => Input::End,
        }
    }

    /// Gives all that `received` decrypts to, so that no input hides in the session.
    pub fn decrypt<'a>(&mut self, received: &'a [u8], decrypted: &'a mut Vec<u8>) -> Input<'a> {
        let Some(session) = &mut self.session else { return Input::Bytes { plain: received.into(), failure: None } };
        decrypted.clear();
        let outcome = session.decrypt(received, decrypted);
        // The engine may pause with input in hand. The next read, once it wants one, finds the end.
        if let Ok(ControlFlow::Break(())) = outcome {
            let _ = self.stream.shutdown(Shutdown::Read);
            (self.has_ended, self.is_readable) = (true, true);
        }
        Input::Bytes { plain: decrypted.as_slice().into(), failure: outcome.err() }
    }

    /// Writes once, and returns how much of `output` the socket took. `None` if it is full, or there is nothing to send.
    /// After an error, the next write meets one too.
    pub fn write<'a>(&mut self, output: impl Iterator<Item = &'a [u8]>) -> io::Result<Option<usize>> {
        let mut slices = [IoSlice::new(&[]); SLICES_MAX];
        let count = slices.iter_mut().zip(output).map(|(slot, piece)| *slot = IoSlice::new(piece)).count();
        while self.is_writable {
            let written = match (&slices[..count], &mut self.session) {
                (pieces, Some(session)) if !pieces.is_empty() || session.has_output() => {
                    session.send(pieces, &mut self.stream)
                }
                ([], _) => break,
                ([only], _) => self.stream.write(only),
                (several, _) => self.stream.write_vectored(several),
            };
            match written {
                Ok(bytes) => {
                    self.sent_bytes += bytes;
                    return Ok(Some(bytes));
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.is_writable = false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    pub fn stop_writing(&self) {
        let _ = self.stream.shutdown(Shutdown::Write);
    }

    pub fn into_parts(self) -> (TcpStream, Option<TlsSession>) {
        (self.stream, self.session.map(|session| *session))
    }

    /// Ends the TLS session, if there is one.
    pub fn into_stream(mut self) -> TcpStream {
        self.session.into_iter().for_each(|session| session.close(&mut self.stream));
        self.stream
    }
}
