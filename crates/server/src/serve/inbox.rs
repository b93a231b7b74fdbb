//! How other threads reach the engine's.

use super::arrival::{Arrival, Suspended};
use crate::engine::Engine;
use leveret_broker::inspect::Overview;
use leveret_cluster::Leader;
use leveret_session::{Endpoints, Insider, report};
use leveret_store::pipeline::Notice;
use mio::{Registry, Token, Waker};
use socket2::SockRef;
use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, mpsc};
use std::task::Poll;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;

/// The kernel would let each buffer of a shovel's local connections grow to megabytes, which a container is charged.
const INSIDER_BUFFER_BYTES: usize = 128 << 10;

pub const WAKER: Token = Token(0);

/// A job that runs at the end of every turn until it is ready.
pub type Errand = Box<dyn FnMut(&mut Engine) -> Poll<()> + Send>;

pub enum Event {
    Storage(Notice),
    Call(Box<dyn FnOnce(&mut Engine) + Send>),
    Errand(Errand),
    /// An errand that waits for somebody else to act, and so hurries no batch.
    Watch(Errand),
    Arrival(Box<Arrival>),
    End(Ending),
}

/// Why an engine stops.
pub enum Ending {
    Stop,
    HandOver(Leader, oneshot::Sender<Result<(), String>>),
    /// The engine's node leads no more, so nothing further can be committed. These clients can go on at the next leader.
    Deposed(Vec<Suspended>),
}

#[derive(Clone)]
pub struct EngineHandle {
    events: mpsc::Sender<Event>,
    waker: Option<Arc<Waker>>,
}

pub fn channel(registry: &Registry) -> io::Result<(EngineHandle, mpsc::Receiver<Event>)> {
    let (events, inbox) = mpsc::channel();
    Ok((EngineHandle { events, waker: Some(Waker::new(registry, WAKER)?.into()) }, inbox))
}

impl EngineHandle {
    /// A handle with no engine behind it, which answers as if its engine had stopped.
    pub fn vacant() -> Self {
        Self { events: mpsc::channel().0, waker: None }
    }

    pub(crate) fn send(&self, event: Event) {
        self.leave(event);
        self.wake();
    }

    pub(super) fn notify(&self, notice: Notice) {
        if notice.is_urgent() { self.send(Event::Storage(notice)) } else { self.leave(Event::Storage(notice)) }
    }

    pub(super) fn wake(&self) {
        self.waker.iter().for_each(|waker| waker.wake().expect("waking only writes to a descriptor of our own"));
    }

    /// Leaves an event for the engine's next turn, whenever that is. An engine that has stopped drops it.
    fn leave(&self, event: Event) {
        let _ = self.events.send(event);
    }

    /// An AMQP connection to the engine that needs no listener and no password.
    pub async fn connect_as(&self, insider: Insider) -> io::Result<TcpStream> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let own = TcpStream::connect(listener.local_addr()?).await?;
        own.set_nodelay(true)?;
        let endpoints = Endpoints { peer: own.local_addr()?, local: own.peer_addr()? };
        // Another process could have connected first.
        let stream = loop {
            if let (stream, peer) = listener.accept().await?
                && peer == endpoints.peer
            {
                break stream.into_std()?;
            }
        };
        for end in [SockRef::from(&own), SockRef::from(&stream)] {
            end.set_recv_buffer_size(INSIDER_BUFFER_BYTES)?;
            end.set_send_buffer_size(INSIDER_BUFFER_BYTES)?;
        }
        self.send(Event::Arrival(
            Arrival { stream, session: None, endpoints, tls: None, insider: Some(insider), resumption: None }.into(),
        ));
        Ok(own)
    }

    /// Closes the clients in good order, and returns once `successor` leads. `None` if the engine has stopped.
    pub async fn hand_over(&self, successor: Leader) -> Option<Result<(), String>> {
        let (reply, answer) = oneshot::channel();
        self.send(Event::End(Ending::HandOver(successor, reply)));
        answer.await.ok()
    }

    /// Runs `job` on the engine's thread, between two turns. `None` if the engine has stopped.
    pub async fn call<T: Send + 'static>(&self, job: impl FnOnce(&mut Engine) -> T + Send + 'static) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.send(Event::Call(Box::new(|engine| drop(reply.send(job(engine))))));
        answer.await.ok()
    }

    /// As [`Self::call`], but returns only once what `job` did is in effect and would survive a power cut.
    pub async fn change<T: Send + 'static>(&self, job: impl FnOnce(&mut Engine) -> T + Send + 'static) -> Option<T> {
        let change = |engine: &mut Engine| {
            let outcome = job(engine);
            // What the sessions do about the change, such as closing a deleted user's connections, is part of it.
            engine.sessions.catch_up(&mut engine.broker);
            (outcome, engine.broker.safe_point())
        };
        let (outcome, point) = self.call(change).await?;
        self.poll(move |engine| if engine.broker.is_safe(point) { Poll::Ready(()) } else { Poll::Pending }).await?;
        Some(outcome)
    }

    /// `None` if the engine has stopped.
    pub async fn overview(&self) -> Option<Overview> {
        let mut survey = None;
        loop {
            let advance = move |Engine { broker, sessions }: &mut Engine| {
                (survey.get_or_insert_with(|| report::survey(sessions, broker)).advance(broker), survey)
            };
            match self.call(advance).await? {
                (Some(overview), _) => return Some(overview),
                (None, unfinished) => survey = unfinished,
            }
        }
    }

    /// Runs `job` at the end of every turn until it is ready, even if the caller has stopped waiting. A job that is
    /// pending must have left the engine something to do or to hear of, and has each turn's batch synced at once.
    pub async fn poll<T: Send + 'static>(&self, job: impl FnMut(&mut Engine) -> Poll<T> + Send + 'static) -> Option<T> {
        self.repeat(Event::Errand, job).await
    }

    /// Waits, perhaps for ever, until a turn ends with `is_so`. `None` if the engine has stopped.
    pub async fn watch(&self, is_so: impl Fn(&Engine) -> bool + Send + 'static) -> Option<()> {
        self.repeat(Event::Watch, move |engine| if is_so(engine) { Poll::Ready(()) } else { Poll::Pending }).await
    }

    async fn repeat<T: Send + 'static>(
        &self,
        kind: fn(Errand) -> Event,
        mut job: impl FnMut(&mut Engine) -> Poll<T> + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        let mut reply = Some(reply);
        let errand =
            move |engine: &mut Engine| job(engine).map(|outcome| drop(reply.take().map(|it| it.send(outcome))));
        self.send(kind(Box::new(errand)));
        answer.await.ok()
    }
}
