//! The engine's thread: wait for something to happen, tell the engine, and carry out what it decides.

use super::clock::Clock;
use super::inbox::{Errand, Event, WAKER};
use super::sockets::Sockets;
use super::storage::Storage;
use leveret_engine::Engine;
use mio::{Events, Poll};
use std::collections::VecDeque;
use std::io;
use std::net::TcpListener;
use std::sync::mpsc::Receiver;

const EVENTS_MAX: usize = 1024;

pub struct Reactor {
    engine: Engine,
    clock: Clock,
    poll: Poll,
    sockets: Sockets,
    inbox: Receiver<Event>,
    arrived: VecDeque<Event>,
    errands: Vec<Errand>,
    storage: Storage,
}

impl Reactor {
    pub fn new(
        engine: Engine,
        clock: Clock,
        poll: Poll,
        listeners: Vec<TcpListener>,
        inbox: Receiver<Event>,
        storage: Storage,
    ) -> io::Result<Self> {
        let sockets = Sockets::new(poll.registry(), listeners)?;
        Ok(Self { engine, clock, poll, sockets, inbox, arrived: VecDeque::new(), errands: Vec::new(), storage })
    }

    /// Returns after a signal, once every connection is closed and a checkpoint is written.
    pub fn run(mut self) -> io::Result<()> {
        let mut events = Events::with_capacity(EVENTS_MAX);
        while !self.sockets.is_done() {
            let timeout = self.engine.poll_timeout().into_iter().chain(self.sockets.timeout()).min();
            match self.poll.poll(&mut events, timeout) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => self.turn(&events),
            }
        }
        self.engine.finish_stop();
        self.submit();
        self.storage.stop();
        Ok(())
    }

    fn turn(&mut self, events: &Events) {
        self.engine.set_time(self.clock.now());
        for event in events.iter().filter(|event| event.token() != WAKER) {
            self.sockets.note(event);
        }
        // Only those that are here now. Whoever answers one call with the next could else keep the turn from ending.
        self.arrived.extend(self.inbox.try_iter());
        while let Some(event) = self.arrived.pop_front() {
            self.handle(event);
        }
        // Confirms go out before any reading, so that publishers can work while the engine does.
        self.sockets.write(&mut self.engine);
        self.sockets.accept(&mut self.engine, self.poll.registry());
        self.sockets.read(&mut self.engine, &self.clock);
        self.engine.run();
        self.errands.retain_mut(|errand| errand(&mut self.engine).is_pending());
        self.submit();
        self.sockets.write(&mut self.engine);
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Committed(ticket) => self.engine.handle_committed(ticket),
            Event::Applied(ticket, pages) => {
                self.engine.handle_applied(ticket);
                pages.into_iter().for_each(|page| self.engine.handle_page(page));
            }
            Event::Call(job) => job(&mut self.engine),
            Event::Errand(errand) => self.errands.push(errand),
            Event::Secured(client) => self.sockets.adopt_secured(*client, &mut self.engine, self.poll.registry()),
            Event::Stop => {
                tracing::info!("stopping: closing every connection");
                self.sockets.stop_listening();
                self.engine.begin_stop();
            }
        }
    }

    fn submit(&mut self) {
        if let Some(batch) = self.engine.poll_batch() {
            self.storage.submit(batch);
        }
    }
}
