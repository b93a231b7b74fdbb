//! One delivery, from its first attempt to its answer.

use super::{AckMode, Delivery, Failure, Recoverer, Retry};
use crate::values::{short, text};
use crate::{Broker, Error, Message, Publisher};
use futures_util::FutureExt;
use lapin::BasicProperties;
use lru::LruCache;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::panic::AssertUnwindSafe;
use std::sync::Mutex;
use std::time::Duration;
use tokio::sync::watch;

/// How many failing messages a stateful retry remembers. The one that failed longest ago is forgotten first.
const REMEMBERED_MAX: NonZeroUsize = NonZeroUsize::new(65_536).unwrap();
/// Each of the two exception headers is cut to this, so that they fit in a frame.
const EXCEPTION_BYTES_MAX: usize = 16 << 10;
/// A quorum queue drops a message that has come back more than 20 times. One that has come back this often is kept
/// here instead, which leaves the rest of the count for restarts and for other consumers.
const DELIVERY_COUNT_MAX: u32 = 10;

/// What follows an attempt that failed, after a wait.
#[derive(Clone, Copy)]
enum Next {
    Attempt,
    /// The next attempt is a delivery of its own.
    Redelivery,
    /// The next attempt is a delivery of its own, and counts as the first.
    FreshStart,
}

pub(super) struct Handling<H> {
    handler: H,
    mode: AckMode,
    retry: Retry,
    recoverer: Recoverer,
    /// For [`Recoverer::Republish`].
    publisher: Option<Publisher>,
    /// For a stateful retry: how often each message that went back has failed, by the hash of its id or its body.
    failures: Mutex<LruCache<u64, u32, RandomState>>,
    hasher: RandomState,
    is_stopping: watch::Sender<bool>,
}

impl<H: Fn(Delivery) -> F, F: Future<Output = Result<(), Failure>>> Handling<H> {
    pub fn new(handler: H, broker: &Broker, mode: AckMode, retry: Retry, recoverer: Recoverer) -> Self {
        let republishes = matches!(recoverer, Recoverer::Republish { .. });
        Self {
            handler,
            mode,
            retry,
            recoverer,
            publisher: republishes.then(|| Publisher::builder(broker).start()),
            failures: LruCache::unbounded_with_hasher(RandomState::new()).into(),
            hasher: RandomState::new(),
            is_stopping: watch::Sender::new(false),
        }
    }

    /// Cuts every wait between attempts short, now and later.
    pub fn stop(&self) {
        self.is_stopping.send_replace(true);
    }

    pub async fn handle(&self, inner: lapin::message::Delivery) {
        let delivery = Delivery::new(inner, self.mode != AckMode::None);
        if let Err(error) = self.attempt(delivery).await {
            tracing::warn!("cannot answer a delivery, so the broker will make it again: {error}");
        }
    }

    async fn attempt(&self, mut delivery: Delivery) -> Result<(), Error> {
        let (Retry::Stateless(backoff) | Retry::Stateful(backoff)) = self.retry;
        let is_stateful = matches!(self.retry, Retry::Stateful(_)) && delivery.needs_answer;
        if is_stateful && delivery.is_redelivered() {
            delivery.attempt = self.recall_failures(&delivery).saturating_add(1);
        }
        let may_go_back = delivery.needs_answer && delivery.delivery_count() < Some(DELIVERY_COUNT_MAX);
        loop {
            let outcome = AssertUnwindSafe(async { (self.handler)(delivery.clone()).await }).catch_unwind().await;
            let Err(failure) = outcome.unwrap_or_else(|panic| Err(Failure::of_panic(&*panic))) else {
                return if self.mode == AckMode::Auto { delivery.ack().await } else { Ok(()) };
            };
            let id = delivery.message_id().unwrap_or_default();
            tracing::warn!("attempt {} at message {id:?} failed: {:?}", delivery.attempt, failure.to_string());
            // A message that the broker's consumer timeout has taken back is left to be redelivered, unless that could
            // exhaust its delivery limit. In that case the attempts go on with this copy, and the consumer subscribes
            // again only afterwards.
            if delivery.is_answered() || (delivery.is_taken_back() && may_go_back) {
                return Ok(());
            }
            let is_last = failure.is_fatal() || backoff.wait_after(delivery.attempt).is_none();
            let usual = if is_stateful { Next::Redelivery } else { Next::Attempt };
            let next = if is_last { self.recover(&delivery, &failure).await? } else { Some(usual) };
            let Some(next) = next else { return Ok(()) };
            let is_stopping = self.pause(backoff.wait(delivery.attempt)).await;
            match next {
                _ if is_stopping && delivery.needs_answer => return delivery.requeue().await,
                _ if is_stopping && is_last => {
                    tracing::error!(
                        "message {id:?} is lost: it failed until the shutdown, and needs no acknowledgement"
                    );
                    return Ok(());
                }
                Next::Redelivery if may_go_back => {
                    self.remember_failure(&delivery);
                    return delivery.requeue().await;
                }
                Next::FreshStart if may_go_back => return delivery.requeue().await,
                Next::FreshStart => delivery.attempt = 1,
                Next::Attempt | Next::Redelivery => delivery.attempt = delivery.attempt.saturating_add(1),
            }
        }
    }

    /// Ends early if the consumer is stopping, and returns whether it is.
    async fn pause(&self, wait: Duration) -> bool {
        tokio::time::timeout(wait, self.is_stopping.subscribe().wait_for(|&it| it).map(drop)).await.is_ok()
    }

    fn identity(&self, delivery: &Delivery) -> u64 {
        self.hasher.hash_one(delivery.message_id().map_or(delivery.body(), str::as_bytes))
    }

    fn recall_failures(&self, delivery: &Delivery) -> u32 {
        let own = self.failures.lock().expect("nothing panics with it").pop(&self.identity(delivery));
        // A message that this recoverer puts back starts over, which the broker's count would not let it.
        let brokers = delivery.delivery_count().filter(|_| !matches!(self.recoverer, Recoverer::Requeue));
        own.max(brokers).unwrap_or(0)
    }

    fn remember_failure(&self, delivery: &Delivery) {
        let mut failures = self.failures.lock().expect("nothing panics with it");
        failures.put(self.identity(delivery), delivery.attempt);
        if failures.len() > REMEMBERED_MAX.get() {
            failures.pop_lru();
        }
    }

    /// Applies the recoverer to a message whose attempts are over. `None` once the message has left the queue.
    async fn recover(&self, delivery: &Delivery, failure: &Failure) -> Result<Option<Next>, Error> {
        match (&self.recoverer, &self.publisher) {
            (Recoverer::Republish { exchange, routing_key }, Some(publisher)) => {
                let outcome = match error_message(delivery, failure, exchange, routing_key.as_deref()) {
                    Ok(message) => publisher.publish(message).await,
                    Err(error) => crate::Outcome::Nacked { cause: error.to_string() },
                };
                if outcome.is_confirmed() {
                    return delivery.ack().await.map(|()| None);
                }
                tracing::error!("cannot republish a failed message to {exchange:?}: {outcome}");
                Ok(Some(Next::FreshStart))
            }
            (Recoverer::Hold, _) if !failure.is_fatal() => Ok(Some(Next::Attempt)),
            (Recoverer::Requeue, _) if !failure.is_fatal() => Ok(Some(Next::FreshStart)),
            _ => {
                let id = delivery.message_id().unwrap_or_default();
                tracing::error!("rejecting message {id:?}: {:?}", failure.to_string());
                delivery.reject().await.map(|()| None)
            }
        }
    }
}

fn error_message(delivery: &Delivery, failure: &Failure, exchange: &str, key: Option<&str>) -> Result<Message, Error> {
    let cut = |text: &str, bytes: usize| text[..text.floor_char_boundary(bytes)].to_owned();
    let key = key.map_or_else(|| cut(&format!("error.{}", delivery.routing_key()), 255), Into::into);
    let mut message =
        Message::new(exchange, &key, delivery.body())?.with(|fresh| lasting(delivery.properties(), fresh));
    for (name, value) in [
        ("x-exception-message", cut(&failure.to_string(), EXCEPTION_BYTES_MAX)),
        ("x-exception-stacktrace", cut(&failure.trace(), EXCEPTION_BYTES_MAX)),
        ("x-original-exchange", delivery.exchange().into()),
        ("x-original-routingKey", delivery.routing_key().into()),
    ] {
        message = message.set_header(short(name)?, text(&value));
    }
    Ok(message)
}

/// The original's properties over `fresh`, less its expiration, its delivery mode and its publisher's user id.
fn lasting(original: &BasicProperties, mut fresh: BasicProperties) -> BasicProperties {
    macro_rules! copy {
        ($($get:ident $set:ident)*) => {
            $(if let Some(value) = original.$get() {
                fresh = fresh.$set(Clone::clone(value));
            })*
        };
    }
    copy! {
        content_type with_content_type  content_encoding with_content_encoding  headers with_headers
        priority with_priority  correlation_id with_correlation_id  reply_to with_reply_to
        message_id with_message_id  timestamp with_timestamp  kind with_type  app_id with_app_id
    }
    fresh
}
