//! The engine's thread: wait for something to happen, tell the engine, and carry out what it decides.

use super::clock::Clock;
use super::committer::Committer;
use super::inbox::{self, Ending, EngineHandle, Errand, Event, WAKER};
use super::io_threads::IoThreads;
use super::sockets::Sockets;
use crate::engine::Engine;
use crate::node::Node;
use leveret_store::pipeline::Notice;
use mio::{Events, Poll};
use std::collections::VecDeque;
use std::io;
use std::net::TcpListener;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

const EVENTS_MAX: usize = 1024;
/// A whole cluster waits while its leader's clients close, so a client that does not answer is given little time.
const HAND_OVER_PATIENCE: Duration = Duration::from_millis(100);

/// The poller and the inbox of a reactor that is yet to be made, so that other threads can be given the handle first.
pub struct Inlet {
    pub handle: EngineHandle,
    poll: Poll,
    inbox: Receiver<Event>,
}

impl Inlet {
    pub fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        let (handle, inbox) = inbox::channel(poll.registry())?;
        Ok(Self { handle, poll, inbox })
    }
}

pub struct Reactor<'a> {
    engine: Engine,
    node: &'a Node,
    clock: &'a Clock,
    committer: &'a dyn Committer,
    poll: Poll,
    sockets: Sockets,
    inbox: Receiver<Event>,
    arrived: VecDeque<Event>,
    errands: Vec<Errand>,
    watches: Vec<Errand>,
    /// Why the engine is stopping, and since when.
    ending: Option<(Ending, Instant)>,
}

impl<'a> Reactor<'a> {
    /// Makes `engine` the node's.
    pub fn new(
        mut engine: Engine,
        Inlet { handle, poll, inbox }: Inlet,
        listeners: Vec<TcpListener>,
        io_threads: Option<usize>,
        node: &'a Node,
        clock: &'a Clock,
        committer: &'a dyn Committer,
    ) -> io::Result<Self> {
        let sockets = Sockets::new(poll.registry(), listeners, IoThreads::start(io_threads)?)?;
        node.attach(handle, &mut engine);
        let (arrived, errands, watches) = Default::default();
        Ok(Self { engine, node, clock, committer, poll, sockets, inbox, arrived, errands, watches, ending: None })
    }

    /// Returns once every connection is closed. Unless the engine was deposed, its last batch is then submitted.
    pub fn run(mut self) -> io::Result<Ending> {
        let mut events = Events::with_capacity(EVENTS_MAX);
        while !self.sockets.is_done() {
            let timeout =
                self.engine.sessions.poll_timeout(&self.engine.broker).into_iter().chain(self.sockets.timeout()).min();
            match self.poll.poll(&mut events, timeout) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ if self.committer.is_current() => self.turn(&events),
                _ => {
                    self.node.detach();
                    let reason = "this node has lost the lead, or the cluster its majority; connect again";
                    // Only a node that has given way knows that there is a next leader, and that it can reach it.
                    let has_given_way = self.node.disk_hang().is_some();
                    let suspended = match has_given_way {
                        true => self.sockets.suspend(&mut self.engine, self.poll.registry()),
                        false => Vec::new(),
                    };
                    match suspended.len() {
                        0 => tracing::warn!("closing every connection: {reason}"),
                        count => tracing::warn!("passing {count} publishers on, and closing the others: {reason}"),
                    }
                    self.sockets.abandon(&mut self.engine, reason);
                    return Ok(Ending::Deposed(suspended));
                }
            }
        }
        self.engine.broker.finish_stop();
        self.engine.broker.poll_batch().into_iter().for_each(|batch| self.committer.submit(batch));
        Ok(self.ending.expect("the sockets are done only when it is set").0)
    }

    fn turn(&mut self, events: &Events) {
        self.engine.broker.set_time(self.clock.now());
        for event in events.iter().filter(|event| event.token() != WAKER) {
            self.sockets.note(event);
        }
        // Only the events that are here now, or a caller that follows each answer with a new call would never let the
        // turn end.
        self.arrived.extend(self.inbox.try_iter());
        while let Some(event) = self.arrived.pop_front() {
            self.handle(event);
        }
        // Confirms go out before any reading, so that publishers can work while the engine does.
        self.engine.sessions.catch_up(&mut self.engine.broker);
        self.sockets.write(&mut self.engine);
        self.sockets.accept(&mut self.engine, self.poll.registry());
        self.sockets.read(&mut self.engine, self.clock);
        self.engine.sessions.run(&mut self.engine.broker);
        self.errands.retain_mut(|errand| errand(&mut self.engine).is_pending());
        self.watches.retain_mut(|watch| watch(&mut self.engine).is_pending());
        self.engine.sessions.catch_up(&mut self.engine.broker);
        if !self.engine.broker.is_batch_awaited() {
            self.sockets.write(&mut self.engine);
        }
        // An errand may be waiting for no more than the next turn, which a commit brings.
        let broker = &mut self.engine.broker;
        let batch = if self.errands.is_empty() { broker.poll_due_batch() } else { broker.poll_batch() };
        batch.into_iter().for_each(|batch| self.committer.submit(batch));
        self.sockets.write(&mut self.engine);
        let is_overdue = self.ending.as_ref().is_some_and(|(_, since)| since.elapsed() > HAND_OVER_PATIENCE);
        if is_overdue
            && self.node.cluster.get().is_some()
            && self.engine.broker.is_safe(self.engine.broker.safe_point())
        {
            self.sockets.let_go(&mut self.engine);
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Storage(Notice::Committed(ticket)) => self.engine.broker.handle_committed(ticket),
            Event::Storage(Notice::Applied { ticket, pages, .. }) => {
                self.engine.broker.handle_applied(ticket);
                pages.into_iter().for_each(|page| self.engine.broker.handle_page(page));
            }
            Event::Storage(Notice::Early(page)) => self.engine.broker.handle_page(*page),
            Event::Call(job) => job(&mut self.engine),
            Event::Errand(errand) => self.errands.push(errand),
            Event::Watch(watch) => self.watches.push(watch),
            Event::Arrival(client) => self.sockets.take_over(*client, &mut self.engine, self.poll.registry()),
            Event::End(_) if self.ending.is_some() => {}
            Event::End(ending) => {
                let why = if matches!(ending, Ending::Stop) { "stopping" } else { "handing over" };
                tracing::info!("{why}: closing every connection");
                self.ending = Some((ending, Instant::now()));
                self.node.detach();
                self.sockets.stop_listening();
                self.engine.sessions.begin_stop(&mut self.engine.broker);
            }
        }
    }
}
