use super::Failure;
use crate::Error;
use crate::values::header;
use lapin::BasicProperties;
use lapin::options::{BasicNackOptions, BasicRejectOptions};
use lapin::types::{AMQPValue, ShortString};
use serde::de::DeserializeOwned;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// A message as a handler gets it. Clones share it.
#[derive(Debug, Clone)]
pub struct Delivery {
    inner: Arc<lapin::message::Delivery>,
    is_answered: Arc<AtomicBool>,
    pub(super) attempt: u32,
    /// False if the broker expects no answer.
    pub(super) needs_answer: bool,
}

impl Delivery {
    pub(super) fn new(inner: lapin::message::Delivery, needs_answer: bool) -> Self {
        Self { inner: inner.into(), is_answered: Arc::default(), attempt: 1, needs_answer }
    }

    /// Reads the body as JSON, whatever its content type. A body that does not fit is a fatal failure.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        serde_json::from_slice(self.body()).map_err(Failure::fatal)
    }

    /// The body.
    pub fn body(&self) -> &[u8] {
        &self.inner.data
    }

    /// The exchange that it was published to.
    pub fn exchange(&self) -> &str {
        self.inner.exchange.as_str()
    }

    /// The key that it was published with.
    pub fn routing_key(&self) -> &str {
        self.inner.routing_key.as_str()
    }

    /// Its id, if its publisher gave it one.
    pub fn message_id(&self) -> Option<&str> {
        self.properties().message_id().as_ref().map(ShortString::as_str)
    }

    /// One header.
    pub fn header(&self, name: &str) -> Option<&AMQPValue> {
        header(self.properties(), name)
    }

    /// All its properties.
    pub fn properties(&self) -> &BasicProperties {
        &self.inner.properties
    }

    /// Whether a consumer may have seen it before.
    pub fn is_redelivered(&self) -> bool {
        self.inner.redelivered
    }

    /// Which attempt at handling it this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// Tells the broker that it is dealt with. Of this, [`Self::requeue`] and [`Self::reject`], only the first call
    /// has an effect.
    pub async fn ack(&self) -> Result<(), Error> {
        if self.take_answer() {
            self.inner.ack(Default::default()).await?;
        }
        Ok(())
    }

    /// Puts it back in its queue. That counts toward the queue's delivery limit, which is 20 on a quorum queue.
    pub async fn requeue(&self) -> Result<(), Error> {
        if self.take_answer() {
            self.inner.nack(BasicNackOptions { requeue: true, multiple: false }).await?;
        }
        Ok(())
    }

    /// Sends it to the queue's dead-letter exchange. With none, Leveret keeps it in lost and found, and RabbitMQ
    /// discards it.
    pub async fn reject(&self) -> Result<(), Error> {
        if self.take_answer() {
            self.inner.reject(BasicRejectOptions { requeue: false }).await?;
        }
        Ok(())
    }

    /// Whether the broker is still owed an answer, which the caller then gives.
    fn take_answer(&self) -> bool {
        self.needs_answer && !self.is_answered.swap(true, Relaxed)
    }

    pub(super) fn is_answered(&self) -> bool {
        self.is_answered.load(Relaxed)
    }

    /// Whether its channel has closed, so that the broker has put it back.
    pub(super) fn is_taken_back(&self) -> bool {
        self.needs_answer && self.inner.poisoned()
    }

    /// How often the message has gone back to its queue. Only a quorum queue counts that.
    pub(super) fn delivery_count(&self) -> Option<u32> {
        self.header("x-delivery-count")?.as_long_long_int()?.try_into().ok()
    }
}
