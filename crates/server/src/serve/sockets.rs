//! The AMQP sockets: whose turn it is, and carrying bytes between them and the engine.

use super::arrival::{Arrival, Suspended};
use super::clock::Clock;
use super::io_threads::IoThreads;
use super::linger::Lingering;
use super::plain_listeners::PlainListeners;
use super::socket::{Input, Socket};
use super::tls_session::TlsSession;
use crate::engine::Engine;
use leveret_session::{ConnectionKey, Endpoints};
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use slotmap::{Key, KeyData, SecondaryMap};
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use std::{io, iter, mem, thread};

/// One read of up to this much is a connection's share of a turn.
const READ_BYTES: usize = 256 << 10;
/// Sockets whose last read was less than this can be read together, with as much room each.
const SMALL_READ_BYTES: usize = 2 << 10;
const READS_TOGETHER_MAX: usize = 128;
/// A turn reads from no further connection once it has read this much.
const TURN_BYTES: usize = 1 << 20;
/// A consumer is answered after each slice of this size, which is some 300 acks, so that it works while the engine
/// does.
const CONSUMER_SLICE_BYTES: usize = 6 << 10;
/// How long the sockets of a discarded engine stay half open, so that clients can read their last bytes.
const LINGER: Duration = Duration::from_millis(300);

const _: () = assert!(usize::BITS >= 64, "a token must hold a connection's whole key");

pub struct Sockets {
    listeners: PlainListeners,
    is_stopping: bool,
    open: SecondaryMap<ConnectionKey, Socket>,
    lingering: Lingering,
    threads: IoThreads,
    /// What was read together, and waits for the engine to have steps. These sockets are at the head of the line.
    read_ahead: VecDeque<(ConnectionKey, Input<'static>)>,
    to_read: VecDeque<ConnectionKey>,
    to_write: VecDeque<ConnectionKey>,
    buffer: Box<[u8]>,
    decrypted: Vec<u8>,
}

impl Sockets {
    pub fn new(registry: &Registry, sockets: Vec<std::net::TcpListener>, threads: IoThreads) -> io::Result<Self> {
        Ok(Self {
            listeners: PlainListeners::register(registry, sockets)?,
            is_stopping: false,
            open: SecondaryMap::new(),
            lingering: Lingering::default(),
            threads,
            read_ahead: VecDeque::new(),
            to_read: VecDeque::new(),
            to_write: VecDeque::new(),
            buffer: vec![0; READ_BYTES].into(),
            decrypted: Vec::new(),
        })
    }

    pub fn stop_listening(&mut self) {
        (self.listeners, self.is_stopping) = (PlainListeners::default(), true);
    }

    pub fn is_done(&self) -> bool {
        self.is_stopping && self.open.is_empty()
    }

    /// How long there is nothing to do without a further event.
    pub fn timeout(&self) -> Option<Duration> {
        if !self.to_read.is_empty() || !self.read_ahead.is_empty() {
            return Some(Duration::ZERO);
        }
        let deadlines = self.listeners.accept_at().into_iter().chain(self.lingering.sweep_at());
        deadlines.min().map(|at| at.saturating_duration_since(Instant::now()))
    }

    /// Remembers what a socket has become ready for.
    pub fn note(&mut self, event: &mio::event::Event) {
        if self.listeners.note(event.token()) {
            return;
        }
        let key = KeyData::from_ffi(event.token().0 as u64).into();
        let Some(socket) = self.open.get_mut(key) else {
            return self.lingering.discard_input(event.token());
        };
        if socket.note(event) {
            self.to_write.push_back(key);
        }
        self.line_up(key);
    }

    pub fn accept(&mut self, engine: &mut Engine, registry: &Registry) {
        self.lingering.sweep();
        let mut listeners = mem::take(&mut self.listeners);
        listeners.accept(|stream, endpoints| self.adopt(stream, None, endpoints, engine, registry).map(drop));
        self.listeners = listeners;
    }

    /// Gives the engine a client that another thread has accepted.
    pub fn take_over(&mut self, client: Arrival, engine: &mut Engine, registry: &Registry) {
        if self.is_stopping {
            return;
        }
        let Arrival { stream, session, endpoints, tls, insider, resumption } = client;
        let key = match self.adopt(TcpStream::from_std(stream), session, endpoints, engine, registry) {
            Ok(key) => key,
            Err(error) => return tracing::warn!("cannot take the connection from {}: {error}", endpoints.peer),
        };
        tls.into_iter().for_each(|tls| engine.sessions.handle_tls(key, tls));
        insider.into_iter().for_each(|insider| engine.sessions.vouch_for(key, insider));
        let is_encrypted = self.open[key].is_encrypted();
        if is_encrypted {
            engine.sessions.handle_encryption(key);
        }
        if let Some(resumption) = resumption {
            leveret_amqp091::resume(&mut engine.sessions, &mut engine.broker, key, *resumption);
        }
        if is_encrypted {
            // The client's protocol header may have come with the end of the handshake.
            let mut decrypted = Vec::new();
            let input = self.open[key].decrypt(&[], &mut decrypted);
            self.hand_in(key, input, engine);
        }
    }

    /// Takes the connections that can go on at another engine away from one that is being discarded.
    pub fn suspend(&mut self, engine: &mut Engine, registry: &Registry) -> Vec<Suspended> {
        let mut read_ahead = SecondaryMap::from_iter(mem::take(&mut self.read_ahead));
        let keys = Vec::from_iter(self.open.keys());
        let suspend = |key| {
            send(key, &mut self.open[key], engine).ok()?;
            let (resumption, mut input) = leveret_amqp091::suspend(&engine.sessions, &engine.broker, key)?;
            match read_ahead.remove(key) {
                None | Some(Input::Nothing) => {}
                Some(Input::Bytes { plain, failure: None }) => input.extend_from_slice(&plain),
                Some(_) => return None,
            }
            let (mut stream, session) = self.open.remove(key)?.into_parts();
            registry.deregister(&mut stream).ok()?;
            let peer = &engine.sessions.connections[key].peer;
            let (endpoints, tls, resumption) = (peer.endpoints, peer.tls.as_deref().cloned(), Some(resumption.into()));
            let arrival = Arrival { stream: stream.into(), session, endpoints, tls, insider: None, resumption };
            Some(Suspended { arrival, input })
        };
        keys.into_iter().filter_map(suspend).collect()
    }

    /// Ends every connection of an engine that is being discarded, with the reason if the socket takes that at once.
    pub fn abandon(mut self, engine: &mut Engine, reason: &str) {
        for (key, socket) in &mut self.open {
            if send(key, socket, engine).is_ok()
                && let Some(words) = engine.sessions.parting_words(key, reason)
            {
                let _ = socket.write(iter::once(&words[..]));
            }
        }
        self.close_all();
    }

    /// Stops waiting for the clients that have not answered a close.
    pub fn let_go(&mut self, engine: &mut Engine) {
        self.open.keys().for_each(|key| engine.sessions.handle_disconnect(&mut engine.broker, key));
        self.close_all();
    }

    /// Shuts the sockets for writing, and closes them a little later. Closing a socket with bytes unread resets it, and
    /// the client would lose the last that it was sent.
    fn close_all(&mut self) {
        let open = mem::take(&mut self.open);
        open.values().for_each(Socket::stop_writing);
        let _ = thread::Builder::new().name("linger".into()).spawn(move || {
            thread::sleep(LINGER);
            drop(open);
        });
    }

    fn adopt(
        &mut self,
        mut stream: TcpStream,
        session: Option<TlsSession>,
        endpoints: Endpoints,
        engine: &mut Engine,
        registry: &Registry,
    ) -> io::Result<ConnectionKey> {
        stream.set_nodelay(true)?;
        let key = engine.sessions.handle_connect(&engine.broker, endpoints);
        let registered = registry.register(&mut stream, token_of(key), Interest::READABLE | Interest::WRITABLE);
        registered.inspect_err(|_| engine.sessions.handle_disconnect(&mut engine.broker, key))?;
        self.open.insert(key, Socket::new(stream, session));
        Ok(key)
    }

    /// Reads once from each socket in line, as far as the turn allows.
    pub fn read(&mut self, engine: &mut Engine, clock: &Clock) {
        let (mut buffer, mut decrypted) = (mem::take(&mut self.buffer), mem::take(&mut self.decrypted));
        let (mut left, mut total) = (self.to_read.len(), 0);
        engine.broker.steps().renew();
        while left + self.read_ahead.len() > 0 && total < TURN_BYTES && !engine.broker.steps().is_spent() {
            engine.broker.set_time(clock.now());
            if let Some((key, input)) = self.read_ahead.pop_front() {
                total += self.hand_in(key, input, engine);
            } else if let Some(count) = self.read_together(left, engine) {
                left -= count;
            } else {
                total += self.read_next(&mut buffer, &mut decrypted, engine);
                left -= 1;
            }
        }
        (self.buffer, self.decrypted) = (buffer, decrypted);
    }

    /// Returns how much was read.
    fn read_next(&mut self, buffer: &mut [u8], decrypted: &mut Vec<u8>, engine: &mut Engine) -> usize {
        let key = self.to_read.pop_front().expect("the line was counted");
        let Some(socket) = self.open.get_mut(key) else { return 0 };
        if !engine.sessions.wants_input(key) {
            socket.leave_line();
            if socket.has_ended() {
                engine.sessions.handle_departure(&engine.broker, key);
            }
            return 0;
        }
        let room = engine.sessions.input_bytes_max(&engine.broker, key).min(buffer.len());
        let input = socket.read(&mut buffer[..room], decrypted);
        self.hand_in(key, input, engine)
    }

    /// Reads ahead from up to `most` sockets at the head of the line, if that is worth sharing. Returns how many.
    fn read_together(&mut self, most: usize, engine: &Engine) -> Option<usize> {
        let is_small = |&&key: &&ConnectionKey| {
            self.open.get(key).is_some_and(|socket| socket.last_read_bytes() < SMALL_READ_BYTES)
                && engine.sessions.wants_input(key)
        };
        let count = || self.to_read.iter().take(most.min(READS_TOGETHER_MAX)).take_while(is_small).count();
        let count = self.threads.would_share(most).then(count).filter(|&count| self.threads.would_share(count))?;
        let jobs = self.to_read.drain(..count).map(|key| {
            let room = engine.sessions.input_bytes_max(&engine.broker, key).min(SMALL_READ_BYTES);
            (key, self.open.remove(key).expect("it was found open"), room)
        });
        let done = self.threads.map(jobs.collect(), |(key, mut socket, room)| {
            (key, socket.read(&mut [0; SMALL_READ_BYTES][..room], &mut Vec::new()).into_owned(), socket)
        });
        for (key, input, socket) in done {
            self.open.insert(key, socket);
            self.read_ahead.push_back((key, input));
        }
        Some(count)
    }

    /// Tells the engine what a read gave, and returns how much that took from the socket.
    fn hand_in(&mut self, key: ConnectionKey, input: Input, engine: &mut Engine) -> usize {
        let Some(socket) = self.open.get_mut(key) else { return 0 };
        socket.leave_line();
        let length = socket.last_read_bytes();
        match input {
            Input::Nothing => {}
            Input::Bytes { plain, failure } => {
                feed(key, socket, &plain, engine);
                if let Some(error) = failure {
                    engine.sessions.handle_broken(&mut engine.broker, key, &format!("TLS failed: {error}"));
                    self.close(key, engine);
                } else if socket.is_encrypted() {
                    self.to_write.push_back(key);
                }
            }
            Input::End => self.close(key, engine),
        }
        self.line_up(key);
        length
    }

    /// Sends what the engine has for each connection, and closes those that it is done with.
    pub fn write(&mut self, engine: &mut Engine) {
        if self.threads.exist() {
            self.to_write.extend(iter::from_fn(|| engine.sessions.poll_connection(&engine.broker)));
            self.write_together(engine);
        }
        while let Some(key) = self.to_write.pop_front().or_else(|| engine.sessions.poll_connection(&engine.broker)) {
            let Some(socket) = self.open.get_mut(key) else { continue };
            let (is_broken, is_paused) = (send(key, socket, engine).is_err(), !engine.sessions.wants_input(key));
            if (is_broken && !is_paused) || engine.sessions.is_finished(&engine.broker, key) {
                self.close(key, engine);
            } else if is_broken {
                socket.note_broken();
                engine.sessions.handle_failed_write(&engine.broker, key);
            } else if !is_paused {
                self.line_up(key);
            }
        }
    }

    /// Writes in rounds for as long as many sockets take bytes. The rest, and any error, is left to [`Self::write`].
    fn write_together(&mut self, engine: &mut Engine) {
        let mut keys = Vec::from_iter(self.to_write.iter().copied());
        loop {
            keys.retain(|&key| {
                self.open.get(key).is_some_and(Socket::is_writable) && engine.sessions.output(key).next().is_some()
            });
            if !self.threads.would_share(keys.len()) {
                return;
            }
            // A key may be listed twice, and then finds its socket taken.
            let jobs =
                keys.drain(..).filter_map(|key| Some((key, self.open.remove(key)?, engine.sessions.output(key))));
            let done =
                self.threads.map(jobs.collect(), |(key, mut socket, output)| (key, socket.write(output), socket));
            for (key, written, socket) in done {
                self.open.insert(key, socket);
                if let Ok(Some(bytes)) = written {
                    engine.sessions.handle_written(&mut engine.broker, key, bytes);
                    keys.push(key);
                }
            }
        }
    }

    fn line_up(&mut self, key: ConnectionKey) {
        if self.open.get_mut(key).is_some_and(Socket::join_line) {
            self.to_read.push_back(key);
        }
    }

    fn close(&mut self, key: ConnectionKey, engine: &mut Engine) {
        if let Some(stream) = self.open.remove(key).map(Socket::into_stream)
            && engine.sessions.has_said_goodbye(&engine.broker, key)
        {
            self.lingering.add(token_of(key), stream);
        }
        engine.sessions.handle_disconnect(&mut engine.broker, key);
    }
}

fn token_of(key: ConnectionKey) -> Token {
    Token(key.data().as_ffi() as usize)
}

fn feed(key: ConnectionKey, socket: &mut Socket, mut input: &[u8], engine: &mut Engine) {
    // A client that is sent more than it sends is taken for a consumer.
    let is_consumer = socket.sent_bytes() > input.len();
    while is_consumer && input.len() > CONSUMER_SLICE_BYTES {
        let slice = input.split_off(..CONSUMER_SLICE_BYTES).expect("there is more");
        engine.sessions.handle_input(&mut engine.broker, key, slice);
        // The turn's last write meets the same error, and closes the socket.
        let _ = send(key, socket, engine);
    }
    socket.reset_sent_bytes();
    engine.sessions.handle_input(&mut engine.broker, key, input);
}

fn send(key: ConnectionKey, socket: &mut Socket, engine: &mut Engine) -> io::Result<()> {
    while let Some(bytes) = socket.write(engine.sessions.output(key))? {
        engine.sessions.handle_written(&mut engine.broker, key, bytes);
    }
    Ok(())
}
