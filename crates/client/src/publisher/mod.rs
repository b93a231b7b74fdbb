mod buffer;
mod outcome;
mod session;
mod settings;
mod worker;

pub use outcome::{Outcome, Receipt, Returned};
pub use settings::ConfirmMode;

use crate::{Broker, Message};
use buffer::PublishRequest;
use settings::PublisherSettings;
use std::fmt;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

/// Sets up a [`Publisher`].
#[must_use]
pub struct PublisherBuilder {
    settings: PublisherSettings,
    buffer: u32,
}

/// Publishes in order, on a connection that a task of its own keeps up. Clones share both.
///
/// What a lost connection leaves unconfirmed is sent again under the same id, so a consumer may see it twice.
#[derive(Clone)]
pub struct Publisher {
    requests: mpsc::UnboundedSender<PublishRequest>,
    /// One permit for each free place in the buffer.
    places: Arc<Semaphore>,
    buffer: u32,
}

/// The message that [`Publisher::try_send`] had no room for.
#[derive(Debug, thiserror::Error)]
#[error("the publisher's buffer is full")]
pub struct BufferFull(pub Box<Message>);

impl PublisherBuilder {
    /// The default is [`ConfirmMode::Correlated`].
    pub fn confirms(self, mode: ConfirmMode) -> Self {
        Self { settings: PublisherSettings { mode, ..self.settings }, ..self }
    }

    /// How many messages may be without an outcome, sent or not. The default is 10,000.
    pub fn buffer(self, messages: u32) -> Self {
        Self { buffer: messages.max(1), ..self }
    }

    /// `callback` is told of every outcome, with the message and so with its
    /// [correlation data](Message::correlation). It runs on the publisher's task, and must not block.
    pub fn on_confirm(self, callback: impl Fn(&Message, &Outcome) + Send + Sync + 'static) -> Self {
        Self { settings: PublisherSettings { on_confirm: Some(Box::new(callback)), ..self.settings }, ..self }
    }

    /// `callback` is told of every returned message, in any mode, before [`PublisherBuilder::on_confirm`] is.
    pub fn on_return(self, callback: impl Fn(&Returned) + Send + Sync + 'static) -> Self {
        Self { settings: PublisherSettings { on_return: Some(Box::new(callback)), ..self.settings }, ..self }
    }

    /// Returns at once, and connects in the background. It needs a tokio runtime.
    pub fn start(self) -> Publisher {
        let ((requests, inbox), buffer) = (mpsc::unbounded_channel(), self.buffer);
        tokio::spawn(worker::run(self.settings, inbox));
        Publisher { requests, places: Semaphore::new(buffer as usize).into(), buffer }
    }
}

impl Publisher {
    /// Starts to set up a publisher.
    pub fn builder(broker: &Broker) -> PublisherBuilder {
        let settings = PublisherSettings {
            broker: broker.clone(),
            mode: ConfirmMode::default(),
            on_confirm: None,
            on_return: None,
        };
        PublisherBuilder { settings, buffer: 10_000 }
    }

    /// Sends a message and waits for its outcome.
    pub fn publish(&self, message: Message) -> impl Future<Output = Outcome> {
        let sending = self.send(message);
        async { sending.await.await }
    }

    /// Puts a message in the buffer, waiting only if that is full.
    pub fn send(&self, message: Message) -> impl Future<Output = Receipt> {
        // Moved to the heap at once, so that no future has to make room for it.
        self.send_shared(message.into())
    }

    async fn send_shared(&self, message: Arc<Message>) -> Receipt {
        self.submit(message, self.places.clone().acquire_owned().await.expect("it is never closed"))
    }

    /// Puts a message in the buffer, and never waits.
    pub fn try_send(&self, message: Message) -> Result<Receipt, BufferFull> {
        match self.places.clone().try_acquire_owned() {
            Ok(place) => Ok(self.submit(message.into(), place)),
            Err(_) => Err(BufferFull(message.into())),
        }
    }

    /// Waits until every message in the buffer has its outcome. Call it before the process ends.
    pub async fn flush(&self) {
        drop(self.places.acquire_many(self.buffer).await);
    }

    fn submit(&self, message: Arc<Message>, place: OwnedSemaphorePermit) -> Receipt {
        let (reply, outcome) = oneshot::channel();
        // If the task has gone, the receipt says so.
        let _ = self.requests.send(PublishRequest::new(message, reply, place));
        Receipt(outcome)
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Publisher")
            .field("buffered", &(self.buffer as usize - self.places.available_permits()))
            .finish()
    }
}
