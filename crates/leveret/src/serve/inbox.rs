//! How other threads reach the engine's.

use leveret_engine::Engine;
use leveret_store::{Page, Ticket};
use mio::{Registry, Token, Waker};
use std::io;
use std::sync::{Arc, mpsc};
use tokio::sync::oneshot;

pub const WAKER: Token = Token(0);

pub enum Event {
    Committed(Ticket),
    Applied(Ticket, Vec<Page>),
    Call(Box<dyn FnOnce(&mut Engine) + Send>),
    Stop,
}

#[derive(Clone)]
pub struct EngineHandle {
    events: mpsc::Sender<Event>,
    waker: Arc<Waker>,
}

pub fn channel(registry: &Registry) -> io::Result<(EngineHandle, mpsc::Receiver<Event>)> {
    let (events, inbox) = mpsc::channel();
    Ok((EngineHandle { events, waker: Arc::new(Waker::new(registry, WAKER)?) }, inbox))
}

impl EngineHandle {
    pub(super) fn send(&self, event: Event) {
        self.leave(event);
        self.waker.wake().expect("waking only writes to a descriptor of our own");
    }

    /// Leaves an event for the engine's next turn, whenever that is. Once it has stopped, nobody needs to know.
    pub(super) fn leave(&self, event: Event) {
        let _ = self.events.send(event);
    }

    /// Runs `job` on the engine's thread, between two turns. `None` if the engine has stopped.
    pub async fn call<T: Send + 'static>(&self, job: impl FnOnce(&mut Engine) -> T + Send + 'static) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.send(Event::Call(Box::new(|engine| drop(reply.send(job(engine))))));
        answer.await.ok()
    }
}
