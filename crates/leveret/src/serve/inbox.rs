//! How other threads reach the engine's.

use super::session::Secured;
use crate::node::Node;
use leveret_engine::Engine;
use leveret_store::{Page, Ticket};
use mio::{Registry, Token, Waker};
use std::io;
use std::sync::{Arc, mpsc};
use std::task::Poll;
use tokio::sync::oneshot;

pub const WAKER: Token = Token(0);

/// Runs at the end of every turn until it is ready.
pub type Errand = Box<dyn FnMut(&mut Engine) -> Poll<()> + Send>;

pub enum Event {
    Committed(Ticket),
    Applied(Ticket, Vec<Page>),
    Call(Box<dyn FnOnce(&mut Engine) + Send>),
    Errand(Errand),
    Secured(Box<Secured>),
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

    /// The gauges are read on the engine's thread, so two threads that announce at once cannot undo each other.
    pub(super) fn announce_alarm(&self, node: &Arc<Node>) {
        let node = node.clone();
        self.send(Event::Call(Box::new(move |engine| engine.set_alarm(node.alarm()))));
    }

    /// Runs `job` on the engine's thread, between two turns. `None` if the engine has stopped.
    pub async fn call<T: Send + 'static>(&self, job: impl FnOnce(&mut Engine) -> T + Send + 'static) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.send(Event::Call(Box::new(|engine| drop(reply.send(job(engine))))));
        answer.await.ok()
    }

    /// As [`Self::call`], but returns only once what `job` did is in effect and would survive a power cut.
    pub async fn change<T: Send + 'static>(&self, job: impl FnOnce(&mut Engine) -> T + Send + 'static) -> Option<T> {
        let (outcome, point) = self.call(|engine| (job(engine), engine.safe_point())).await?;
        self.poll(move |engine| if engine.is_safe(point) { Poll::Ready(()) } else { Poll::Pending }).await?;
        Some(outcome)
    }

    /// Runs `job` at the end of every turn until it is ready, even if the caller has stopped waiting. A job that is
    /// pending must have left the engine something to do or to hear of.
    pub async fn poll<T: Send + 'static>(
        &self,
        mut job: impl FnMut(&mut Engine) -> Poll<T> + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        let mut reply = Some(reply);
        let errand =
            move |engine: &mut Engine| job(engine).map(|outcome| drop(reply.take().map(|it| it.send(outcome))));
        self.send(Event::Errand(Box::new(errand)));
        answer.await.ok()
    }
}
