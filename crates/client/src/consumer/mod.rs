mod delivery;
mod failure;
mod handling;
mod policy;

pub use delivery::Delivery;
pub use failure::Failure;
pub use policy::{AckMode, Recoverer, Retry};

use crate::broker::OpenChannel;
use crate::values::short;
use crate::{Backoff, Broker, Error};
use futures_util::StreamExt;
use handling::Handling;
use lapin::options::BasicConsumeOptions;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

/// Runs a handler on each message of a queue, through any number of reconnections.
#[derive(Clone)]
#[must_use]
pub struct Consumer {
    broker: Broker,
    queue: String,
    mode: AckMode,
    prefetch: u16,
    concurrency: usize,
    retry: Retry,
    recoverer: Recoverer,
    grace: Duration,
}

impl Consumer {
    /// By default it handles one message at a time, and tries a passing failure again until it has passed, one to ten
    /// seconds apart. Only a [fatal](Failure::fatal) failure is rejected.
    pub fn new(broker: &Broker, queue: impl Into<String>) -> Self {
        Self {
            broker: broker.clone(),
            queue: queue.into(),
            mode: AckMode::default(),
            prefetch: 250,
            concurrency: 1,
            retry: Retry::Stateless(Backoff::new(Duration::from_secs(1))),
            recoverer: Recoverer::default(),
            grace: Duration::from_secs(30),
        }
    }

    /// The default is [`AckMode::Auto`].
    pub fn ack_mode(self, mode: AckMode) -> Self {
        Self { mode, ..self }
    }

    /// How many unacknowledged messages the broker may send. The default is 250.
    pub fn prefetch(self, prefetch: u16) -> Self {
        Self { prefetch: prefetch.max(1), ..self }
    }

    /// How many handlers may run at once, each on a task of its own. With more than one, order is lost.
    pub fn concurrency(self, handlers: usize) -> Self {
        Self { concurrency: handlers.max(1), ..self }
    }

    /// How a passing failure is tried again. The default is three stateless attempts, from a second apart.
    pub fn retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    /// What becomes of a message whose attempts have run out. The default is [`Recoverer::Hold`].
    pub fn recoverer(self, recoverer: Recoverer) -> Self {
        Self { recoverer, ..self }
    }

    /// How long running handlers have to finish at a shutdown. The default is 30 seconds.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Consumes until `shutdown` completes, lets the running handlers finish, and leaves the rest in the queue.
    ///
    /// A handler's panic is a passing failure, unless the program is built to abort on one. An outage is waited out;
    /// only a refusal, such as a wrong password or a queue that does not exist, ends it with an error.
    pub async fn run<H, F>(self, handler: H, shutdown: impl Future<Output = ()>) -> Result<(), Error>
    where
        H: Fn(Delivery) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let handling = Arc::new(Handling::new(handler, &self.broker, self.mode, self.retry, self.recoverer.clone()));
        let (mut running, mut subscription) = (JoinSet::new(), None);
        let consuming = async {
            loop {
                match self.subscribe().await {
                    Ok(opened) => {
                        let (_, deliveries) = subscription.insert(opened);
                        self.dispatch(deliveries, &handling, &mut running).await;
                    }
                    Err(error) if error.is_refusal() => return error,
                    Err(error) => tracing::error!("cannot consume from {:?}: {error}", self.queue),
                }
                // If only the consumer was cancelled, the running handlers can still acknowledge.
                while running.join_next().await.is_some() {}
                if let Some((link, _)) = subscription.take() {
                    link.close().await;
                }
                sleep(self.broker.backoff.wait(1)).await;
            }
        };
        tokio::select! {
            error = consuming => return Err(error),
            () = pin!(shutdown) => {}
        }

        handling.stop();
        let finishing = async {
            if let Some((link, deliveries)) = &mut subscription {
                let _ = link.channel.basic_cancel(deliveries.tag(), Default::default()).await;
                // Without acknowledgements the broker has already forgotten what it sent, so that must still be
                // handled.
                if self.mode == AckMode::None {
                    self.dispatch(deliveries, &handling, &mut running).await;
                }
            }
            while running.join_next().await.is_some() {}
        };
        if timeout(self.grace, finishing).await.is_err() {
            tracing::warn!("stopping {} handlers that did not finish in time", running.len());
            running.shutdown().await;
        }
        if let Some((link, _)) = subscription {
            link.close().await;
        }
        Ok(())
    }

    async fn subscribe(&self) -> Result<(OpenChannel, lapin::Consumer), Error> {
        let link = self.broker.connect(false).await?;
        link.channel.basic_qos(self.prefetch, Default::default()).await?;
        let options = BasicConsumeOptions { no_ack: self.mode == AckMode::None, ..Default::default() };
        let deliveries =
            link.channel.basic_consume(short(&self.queue)?, "".into(), options, Default::default()).await?;
        Ok((link, deliveries))
    }

    /// Returns when the channel is gone or the consumer is cancelled.
    async fn dispatch<H, F>(
        &self,
        deliveries: &mut lapin::Consumer,
        handling: &Arc<Handling<H>>,
        running: &mut JoinSet<()>,
    ) where
        H: Fn(Delivery) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        loop {
            while running.len() >= self.concurrency {
                running.join_next().await;
            }
            let Some(Ok(delivery)) = deliveries.next().await else { return };
            // A delivery that was prefetched on a channel that has since closed is back in its queue.
            if self.mode == AckMode::None || !delivery.poisoned() {
                let handling = handling.clone();
                running.spawn(async move { handling.handle(delivery).await });
            }
        }
    }
}
