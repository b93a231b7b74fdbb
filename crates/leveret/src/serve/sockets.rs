//! The AMQP sockets. Readiness is edge-triggered, so each remembers whether it may have more to give or take.

use super::clock::Clock;
use leveret_engine::{ConnectionKey, Endpoints, Engine};
use mio::net::{TcpListener, TcpStream};
use mio::{Interest, Registry, Token};
use slotmap::{Key, KeyData, SecondaryMap};
use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

/// A connection's token is its key, whose upper half is never zero.
const LISTENER: Token = Token(1);
/// One read of this much is a connection's share of a turn.
const READ_BYTES: usize = 256 << 10;
/// A turn reads from no further connection once it has read this much.
const TURN_BYTES: usize = 1 << 20;
const ACCEPTS_MAX: usize = 64;
/// How long to wait after `accept` fails, as when the process has no file descriptor left.
const ACCEPT_RETRY: Duration = Duration::from_millis(500);
const SLICES_MAX: usize = 32;

pub struct Sockets {
    listener: Option<TcpListener>,
    /// When to accept, if a client may be waiting.
    accept_at: Option<Instant>,
    open: SecondaryMap<ConnectionKey, Socket>,
    to_read: VecDeque<ConnectionKey>,
    to_write: Vec<ConnectionKey>,
    buffer: Box<[u8]>,
}

struct Socket {
    stream: TcpStream,
    is_readable: bool,
    is_writable: bool,
    is_in_line: bool,
    /// The end of the stream has arrived, and no further event will say so.
    has_ended: bool,
}

impl Sockets {
    pub fn new(registry: &Registry, listener: std::net::TcpListener) -> io::Result<Self> {
        let mut listener = TcpListener::from_std(listener);
        registry.register(&mut listener, LISTENER, Interest::READABLE)?;
        Ok(Self {
            listener: Some(listener),
            accept_at: None,
            open: SecondaryMap::new(),
            to_read: VecDeque::new(),
            to_write: Vec::new(),
            buffer: vec![0; READ_BYTES].into(),
        })
    }

    pub fn stop_listening(&mut self) {
        (self.listener, self.accept_at) = (None, None);
    }

    pub fn is_done(&self) -> bool {
        self.listener.is_none() && self.open.is_empty()
    }

    /// How long there is nothing to do without a further event.
    pub fn timeout(&self) -> Option<Duration> {
        let until_accept = || self.accept_at.map(|at| at.saturating_duration_since(Instant::now()));
        if self.to_read.is_empty() { until_accept() } else { Some(Duration::ZERO) }
    }

    pub fn note(&mut self, event: &mio::event::Event) {
        if event.token() == LISTENER {
            self.accept_at.get_or_insert_with(Instant::now);
            return;
        }
        let key = KeyData::from_ffi(event.token().0 as u64).into();
        let Some(socket) = self.open.get_mut(key) else { return };
        socket.has_ended |= event.is_read_closed() || event.is_error();
        socket.is_readable |= event.is_readable() || socket.has_ended;
        if (event.is_writable() || event.is_error()) && !std::mem::replace(&mut socket.is_writable, true) {
            self.to_write.push(key);
        }
        self.line_up(key);
    }

    pub fn accept(&mut self, engine: &mut Engine, registry: &Registry) {
        for _ in 0..ACCEPTS_MAX {
            let Some(listener) =
                self.listener.as_ref().filter(|_| self.accept_at.is_some_and(|at| at <= Instant::now()))
            else {
                return;
            };
            match listener.accept().and_then(|(stream, peer)| self.adopt(stream, peer, engine, registry)) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.accept_at = None,
                Err(error) if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::Interrupted) => {}
                Err(error) => {
                    tracing::error!("cannot accept a connection: {error}");
                    self.accept_at = Some(Instant::now() + ACCEPT_RETRY);
                }
            }
        }
    }

    fn adopt(
        &mut self,
        mut stream: TcpStream,
        peer: SocketAddr,
        engine: &mut Engine,
        registry: &Registry,
    ) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let key = engine.handle_connect(Endpoints { peer, local: stream.local_addr()? });
        let token = Token(key.data().as_ffi() as usize);
        let registered = registry.register(&mut stream, token, Interest::READABLE | Interest::WRITABLE);
        registered.inspect_err(|_| engine.handle_disconnect(key))?;
        self.open
            .insert(key, Socket { stream, is_readable: false, is_writable: true, is_in_line: false, has_ended: false });
        Ok(())
    }

    /// Reads once from each socket in line, as far as the turn allows.
    pub fn read(&mut self, engine: &mut Engine, clock: &Clock) {
        let mut total = 0;
        for _ in 0..self.to_read.len() {
            let Some(key) = self.to_read.pop_front() else { return };
            let Some(socket) = self.open.get_mut(key) else { continue };
            socket.is_in_line = false;
            if !engine.wants_input(key) {
                continue;
            }
            match socket.stream.read(&mut self.buffer) {
                Ok(length @ 1..) => {
                    // A short read has emptied the socket, which saves the call that would say so.
                    socket.is_readable = length == READ_BYTES || socket.has_ended;
                    engine.set_time(clock.now());
                    engine.handle_input(key, &self.buffer[..length]);
                    total += length;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => socket.is_readable = false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => self.close(key, engine),
            }
            self.line_up(key);
            if total >= TURN_BYTES {
                return;
            }
        }
    }

    /// Sends what the engine has for each connection, and closes those that it is done with.
    pub fn write(&mut self, engine: &mut Engine) {
        while let Some(key) = self.to_write.pop().or_else(|| engine.poll_connection()) {
            let Some(socket) = self.open.get_mut(key) else { continue };
            if socket.send(key, engine).is_err() || engine.is_finished(key) {
                self.close(key, engine);
            } else if engine.wants_input(key) {
                self.line_up(key);
            }
        }
    }

    fn line_up(&mut self, key: ConnectionKey) {
        if let Some(socket) = self.open.get_mut(key).filter(|socket| socket.is_readable && !socket.is_in_line) {
            socket.is_in_line = true;
            self.to_read.push_back(key);
        }
    }

    fn close(&mut self, key: ConnectionKey, engine: &mut Engine) {
        self.open.remove(key);
        engine.handle_disconnect(key);
    }
}

impl Socket {
    fn send(&mut self, key: ConnectionKey, engine: &mut Engine) -> io::Result<()> {
        while self.is_writable {
            let mut slices = [IoSlice::new(&[]); SLICES_MAX];
            let count =
                slices.iter_mut().zip(engine.output(key)).map(|(slot, piece)| *slot = IoSlice::new(piece)).count();
            let written = match &slices[..count] {
                [] => break,
                [only] => self.stream.write(only),
                several => self.stream.write_vectored(several),
            };
            match written {
                Ok(bytes) => engine.handle_written(key, bytes),
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.is_writable = false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
