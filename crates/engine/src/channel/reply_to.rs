//! Direct reply-to: replies that go straight to the channel that asked, with no queue, at most once.

use super::Channel;
use crate::access::Actor;
use crate::definition::DestinationKind;
use crate::error::{Result, refuse};
use crate::lost::{Explanation, Loss, Source};
use crate::queue::Cause;
use crate::{ChannelKey, Engine};
use leveret_store::{DropReason, Message, MessageParts};
use leveret_wire::method::BasicDeliver;

pub(super) const REPLY_QUEUE: &str = "amq.rabbitmq.reply-to";
pub(crate) const REPLY_ADDRESS_PREFIX: &str = "amq.rabbitmq.reply-to.";

pub(super) struct ReplyConsumer {
    tag: String,
    address: String,
}

impl Channel {
    pub(super) fn has_reply_consumer(&self, tag: &str) -> bool {
        self.reply_consumer.as_ref().is_some_and(|consumer| consumer.tag == tag)
    }

    pub(super) fn reply_address(&self) -> Option<&str> {
        self.reply_consumer.as_ref().map(|consumer| consumer.address.as_str())
    }
}

impl Engine {
    pub(super) fn start_reply_consumer(&mut self, key: ChannelKey, tag: &str, no_ack: bool) -> Result<()> {
        if self.channels[key].reply_consumer.is_some() {
            refuse!(PreconditionFailed, "reply consumer already set");
        }
        if !no_ack {
            refuse!(PreconditionFailed, "reply consumer cannot acknowledge");
        }
        let address = self.tokens.name(REPLY_ADDRESS_PREFIX);
        self.reply_addresses.insert(address.clone(), key);
        self.channels[key].reply_consumer = Some(ReplyConsumer { tag: tag.into(), address }.into());
        Ok(())
    }

    pub(super) fn cancel_reply_consumer(&mut self, key: ChannelKey) {
        if let Some(consumer) = self.channels[key].reply_consumer.take() {
            self.reply_addresses.swap_remove(&consumer.address);
        }
    }

    /// Declaring an address is how a server asks whether its requester is still there.
    pub(super) fn is_reply_queue(&self, actor: &Actor, name: &str) -> Result<bool> {
        let is_address = name.starts_with(REPLY_ADDRESS_PREFIX);
        if is_address && !self.reply_addresses.contains_key(name) {
            return Err(actor.queue(name).not_found());
        }
        Ok(is_address || name == REPLY_QUEUE)
    }

    /// Whether the requester is still there, and reading.
    pub(crate) fn takes_reply(&self, key: ChannelKey) -> bool {
        let channel = &self.channels[key];
        channel.reply_consumer.is_some() && !self.connections[channel.connection].output.is_overflowing()
    }

    /// Returns whether it went. With no queue to wait in, a reply that the requester does not take is dropped.
    pub(super) fn deliver_reply(&mut self, key: ChannelKey, message: &Message, cause: Cause) -> bool {
        let is_taken = self.takes_reply(key);
        let Channel { reply_consumer, last_delivery_tag, connection, actor, .. } = &mut self.channels[key];
        let Some(consumer) = reply_consumer.as_ref().filter(|_| is_taken) else {
            let (vhost, source) = (actor.vhost, Source { kind: DestinationKind::Exchange, name: String::new() });
            self.count_losses(Loss { vhost, source, reason: DropReason::Undelivered }, 1, &Explanation::UNDELIVERED);
            self.drop_unqueued(DropReason::Undelivered);
            return false;
        };
        *last_delivery_tag += 1;
        let (tag, delivery_tag, connection) = (consumer.tag.clone(), *last_delivery_tag, *connection);
        if cause != Cause::Publish {
            let ticket = self.log.await_open_batch();
            self.hold_output(connection, ticket);
        }
        let MessageParts { exchange, routing_key, .. } = message.parts();
        let deliver =
            BasicDeliver { consumer_tag: tag.as_bytes(), delivery_tag, redelivered: false, exchange, routing_key };
        self.send_message(key, &deliver, message);
        true
    }
}
