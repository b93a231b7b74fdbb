mod outcome;
mod session;
mod worker;

pub use outcome::{Outcome, Receipt, Returned};

use crate::{Broker, Message};
use std::fmt;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

/// How the broker answers for what is published.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ConfirmMode {
    /// It does not. A message is [`Outcome::Sent`] once the socket has it, and may still be lost.
    None,
    /// Each message is confirmed before the next is sent.
    Simple,
    /// Many are on their way at once, and each has its own outcome.
    #[default]
    Correlated,
}

type ConfirmCallback = Box<dyn Fn(&Message, &Outcome) + Send + Sync>;
type ReturnCallback = Box<dyn Fn(&Returned) + Send + Sync>;

/// Sets up a [`Publisher`].
#[must_use]
pub struct PublisherBuilder {
    broker: Broker,
    mode: ConfirmMode,
    buffer: u32,
    on_confirm: Option<ConfirmCallback>,
    on_return: Option<ReturnCallback>,
}

/// Publishes in order, on a connection that a task of its own keeps up. Clones share both.
///
/// What a lost connection leaves unconfirmed is sent again under the same id, so a consumer may see it twice.
#[derive(Clone)]
pub struct Publisher {
    requests: mpsc::UnboundedSender<Request>,
    room: Arc<Semaphore>,
    buffer: u32,
}

/// The message that [`Publisher::try_send`] had no room for.
#[derive(Debug, thiserror::Error)]
#[error("the publisher's buffer is full")]
pub struct BufferFull(pub Box<Message>);

struct Request {
    message: Box<Message>,
    reply: oneshot::Sender<Outcome>,
    /// How often a connection has been lost with it on the way.
    losses: u32,
    _room: OwnedSemaphorePermit,
}

impl PublisherBuilder {
    /// The default is [`ConfirmMode::Correlated`].
    pub fn confirms(self, mode: ConfirmMode) -> Self {
        Self { mode, ..self }
    }

    /// How many messages may be without an outcome, sent or not. The default is 10,000.
    pub fn buffer(self, messages: u32) -> Self {
        Self { buffer: messages.max(1), ..self }
    }

    /// Is told of every outcome, with the message and so with its [correlation data](Message::correlation). It runs
    /// on the publisher's task, and must not block.
    pub fn on_confirm(self, callback: impl Fn(&Message, &Outcome) + Send + Sync + 'static) -> Self {
        Self { on_confirm: Some(Box::new(callback)), ..self }
    }

    /// Is told of every returned message, in any mode, before [`PublisherBuilder::on_confirm`] is.
    pub fn on_return(self, callback: impl Fn(&Returned) + Send + Sync + 'static) -> Self {
        Self { on_return: Some(Box::new(callback)), ..self }
    }

    /// Returns at once, and connects in the background. It needs a tokio runtime.
    pub fn start(self) -> Publisher {
        let ((requests, inbox), buffer) = (mpsc::unbounded_channel(), self.buffer);
        tokio::spawn(worker::run(self, inbox));
        Publisher { requests, room: Semaphore::new(buffer as usize).into(), buffer }
    }
}

impl Publisher {
    /// Starts to set one up.
    pub fn builder(broker: &Broker) -> PublisherBuilder {
        PublisherBuilder {
            broker: broker.clone(),
            mode: ConfirmMode::default(),
            buffer: 10_000,
            on_confirm: None,
            on_return: None,
        }
    }

    /// Sends a message and waits for its outcome.
    pub async fn publish(&self, message: Message) -> Outcome {
        self.send(message).await.await
    }

    /// Puts a message in the buffer, waiting only if that is full.
    pub async fn send(&self, message: Message) -> Receipt {
        self.submit(message, self.room.clone().acquire_owned().await.expect("it is never closed"))
    }

    /// Puts a message in the buffer, and never waits.
    pub fn try_send(&self, message: Message) -> Result<Receipt, BufferFull> {
        match self.room.clone().try_acquire_owned() {
            Ok(room) => Ok(self.submit(message, room)),
            Err(_) => Err(BufferFull(message.into())),
        }
    }

    /// Waits until every message in the buffer has its outcome. Call it before the process ends.
    pub async fn flush(&self) {
        drop(self.room.acquire_many(self.buffer).await);
    }

    fn submit(&self, message: Message, room: OwnedSemaphorePermit) -> Receipt {
        let (reply, outcome) = oneshot::channel();
        // If the task has gone, the receipt says so.
        let _ = self.requests.send(Request { message: message.into(), reply, losses: 0, _room: room });
        Receipt(outcome)
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Publisher").field("buffered", &(self.buffer as usize - self.room.available_permits())).finish()
    }
}
