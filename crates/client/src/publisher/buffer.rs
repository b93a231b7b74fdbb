//! The messages that have no outcome yet. They outlive any one connection.

use super::outcome::{Outcome, Returned};
use super::settings::PublisherSettings;
use crate::Message;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

pub(super) struct PublishRequest {
    /// Shared with the publish that is on its way.
    pub message: Arc<Message>,
    /// How often a connection has been lost while this message was on the way.
    pub losses: u32,
    reply: oneshot::Sender<Outcome>,
    /// The message's place in the buffer, which is free again once the request is dropped.
    _place: OwnedSemaphorePermit,
}

impl PublishRequest {
    pub fn new(message: Arc<Message>, reply: oneshot::Sender<Outcome>, place: OwnedSemaphorePermit) -> Self {
        Self { message, losses: 0, reply, _place: place }
    }
}

pub(super) struct Buffer {
    pub settings: PublisherSettings,
    pub inbox: UnboundedReceiver<PublishRequest>,
    /// Requests to send before any in the inbox.
    pub unsent: VecDeque<PublishRequest>,
    /// How many of the next messages are sent one at a time, because one of them made the broker close the channel.
    pub suspects: usize,
}

impl Buffer {
    pub fn answer(&self, request: PublishRequest, outcome: Outcome) {
        if let Outcome::Returned(returned) = &outcome {
            self.announce_return(returned);
        }
        if let Some(callback) = &self.settings.on_confirm {
            shielded(|| callback(&request.message, &outcome));
        }
        // With the receipt dropped and no callback, only the log can tell of a failure.
        if let Err(outcome @ (Outcome::Returned(_) | Outcome::Nacked { .. } | Outcome::Unknown { .. })) =
            request.reply.send(outcome)
            && self.settings.on_confirm.is_none()
        {
            tracing::error!("message {:?} was {outcome}", request.message.message_id().unwrap_or_default());
        }
    }

    pub fn announce_return(&self, returned: &Returned) {
        if let Some(callback) = &self.settings.on_return {
            shielded(|| callback(returned));
        }
    }
}

/// A callback's panic must not take the other messages with it. The panic hook has already reported it.
fn shielded(callback: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(callback));
}
