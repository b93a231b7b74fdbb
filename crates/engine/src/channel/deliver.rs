//! Handing a message to a client, and taking its answer.

use super::declare::wire_count;
use super::unacked::Delivery;
use super::{Channel, Mode};
use crate::connection::Unsent;
use crate::error::{Result, refusal};
use crate::queue::{Head, Requeue, Verdict, Wait};
use crate::{ChannelKey, ConsumerKey, Engine, QueueKey};
use leveret_wire::method::{Arguments, BasicDeliver, BasicGetOk};
use leveret_wire::{MethodId, Properties, Value};

const DELIVERY_COUNT: &str = "x-delivery-count";

#[derive(Debug, Clone, Copy)]
pub(crate) enum Recipient {
    Consumer(ConsumerKey),
    Get { channel: ChannelKey, no_ack: bool },
}

impl Engine {
    /// The head must be in memory, with its body.
    #[inline]
    pub(crate) fn deliver(&mut self, queue_key: QueueKey, head: Head, recipient: Recipient) {
        let (channel_key, consumer, no_ack, own_timeout_us) = match recipient {
            Recipient::Get { channel, no_ack } => (channel, None, no_ack, None),
            Recipient::Consumer(key) => {
                let consumer = &mut self.consumers[key];
                consumer.unacked += u32::from(!consumer.no_ack);
                (consumer.channel, Some(key), consumer.no_ack, consumer.own_timeout_us)
            }
        };
        let (connection_key, timeout_us) =
            (self.channels[channel_key].connection, self.timeout_us(queue_key, own_timeout_us));
        self.hold_output(connection_key, self.queues[queue_key].hold_until);
        self.notice(connection_key);

        let (queue, channel) = (&mut self.queues[queue_key], &mut self.channels[channel_key]);
        let connection = &mut self.connections[connection_key];
        let (mut entry, redelivered) = queue.check_out(head);
        let delivery_count = queue.delivery_count(&entry);
        let redelivered = redelivered || delivery_count > 0;
        channel.last_delivery_tag += 1;
        let delivery_tag = channel.last_delivery_tag;
        queue.traffic.count_delivery(consumer.is_some(), no_ack, redelivered);
        channel.traffic.count_delivery(consumer.is_some(), no_ack, redelivered);

        let message = entry.message.as_ref().expect("the caller made sure of the body");
        let (parts, out) = (message.parts(), connection.output.buffer());
        let (exchange, routing_key) = (parts.exchange, parts.routing_key);
        match consumer {
            Some(key) => {
                let consumer_tag = self.consumers[key].tag.as_bytes();
                BasicDeliver { consumer_tag, delivery_tag, redelivered, exchange, routing_key }
                    .write(channel.number, out);
            }
            None => {
                let message_count = wire_count(queue.depth());
                BasicGetOk { delivery_tag, redelivered, exchange, routing_key, message_count }
                    .write(channel.number, out);
            }
        }
        let counted = (delivery_count > 0).then(|| with_delivery_count(parts.properties, delivery_count));
        let properties = counted.as_deref().unwrap_or(parts.properties);
        connection.output.push_content(channel.number, message, properties, parts.body);
        if consumer.is_some() {
            connection.output.mark_delivery();
        }

        // Most deliveries are acknowledged, and then the body is never needed again.
        if self.meter.bytes() > self.config.cache_bytes / 2 {
            entry.message = None;
        }
        if no_ack {
            connection.unsent.push_back(Unsent { end: connection.output.end(), queue: queue_key, entry });
        } else {
            let shares_prefetch = consumer.is_some_and(|key| self.consumers[key].shares_prefetch);
            channel.consumer_unacked += u32::from(consumer.is_some());
            channel.shared_unacked += u32::from(shares_prefetch);
            let (deadline, tag) = (self.now.monotonic_us.saturating_add(timeout_us), delivery_tag);
            channel.first_deadline = channel.first_deadline.min(deadline);
            channel.unacked.push(Delivery {
                tag,
                queue: queue_key,
                consumer,
                shares_prefetch,
                deadline,
                timeout_us,
                entry,
            });
        }
    }

    /// `basic.ack`, `basic.nack` and `basic.reject`. With `multiple`, tag 0 means all, and any other must be open.
    #[inline]
    pub(super) fn acknowledge(&mut self, key: ChannelKey, tag: u64, multiple: bool, verdict: Verdict) -> Result<()> {
        let unknown = || refusal!(PreconditionFailed, "unknown delivery tag {tag}");
        if !multiple {
            let delivery = self.channels[key].unacked.take(tag).ok_or_else(unknown)?;
            return self.judge(key, delivery, verdict);
        }
        if tag != 0 && !self.channels[key].unacked.contains(tag) {
            return Err(unknown());
        }
        while let Some(delivery) = self.channels[key].unacked.take_oldest(if tag == 0 { u64::MAX } else { tag }) {
            self.judge(key, delivery, verdict)?;
        }
        Ok(())
    }

    #[inline]
    fn judge(&mut self, key: ChannelKey, delivery: Delivery, verdict: Verdict) -> Result<()> {
        match &mut self.channels[key].mode {
            Mode::Transaction(transaction) => transaction.add_settlement(delivery, verdict, &self.config),
            _ => {
                self.finish_delivery(key, delivery, verdict);
                Ok(())
            }
        }
    }

    /// Settles a delivery, and frees the prefetch that it used.
    #[inline]
    pub(super) fn finish_delivery(&mut self, key: ChannelKey, delivery: Delivery, verdict: Verdict) {
        if verdict == Verdict::Acknowledge
            && let Some(queue) = self.queues.get_mut(delivery.queue)
        {
            queue.traffic.ack += 1;
            self.channels[key].traffic.ack += 1;
        }
        self.settle(delivery.queue, delivery.entry, verdict);
        let Some(consumer_key) = delivery.consumer else { return };
        if let Some(consumer) = self.consumers.get_mut(consumer_key) {
            consumer.unacked -= 1;
            match consumer.wait {
                Some(Wait::Prefetch) => self.wake(consumer_key, Wait::Prefetch),
                Some(Wait::Election) if consumer.unacked == 0 => self.elect(delivery.queue),
                _ => {}
            }
        }
        let channel = &mut self.channels[key];
        channel.consumer_unacked -= 1;
        channel.shared_unacked -= u32::from(delivery.shares_prefetch);
        if !channel.waiting.is_empty() {
            let waiting = std::mem::take(&mut channel.waiting);
            self.wake_all(waiting, Wait::Channel);
        }
    }

    /// Closes the channel if a delivery has gone unanswered for too long.
    pub(crate) fn check_consumer_timeout(&mut self, key: ChannelKey) {
        let Channel { unacked, mode, number, first_deadline, .. } = &mut self.channels[key];
        unacked.shrink();
        if *first_deadline > self.now.monotonic_us {
            return;
        }
        let transaction = if let Mode::Transaction(transaction) = mode { Some(transaction) } else { None };
        let open = unacked.iter().chain(transaction.into_iter().flat_map(|transaction| transaction.deliveries()));
        let first = open.min_by_key(|delivery| delivery.deadline);
        *first_deadline = first.map_or(u64::MAX, |delivery| delivery.deadline);
        if let Some(late) = first.filter(|delivery| delivery.deadline <= self.now.monotonic_us) {
            let refusal = refusal!(
                PreconditionFailed,
                "delivery acknowledgement on channel {number} timed out. Timeout value used: {} ms. This timeout \
                 value can be configured, see consumers doc guide to learn more",
                late.timeout_us / 1000
            );
            self.vacate_channels(&[key], Requeue::Returned);
            self.fail_channel(key, &refusal, MethodId::default());
        }
    }
}

fn with_delivery_count(properties: &[u8], count: u32) -> Vec<u8> {
    let properties = Properties::parse(properties).expect("checked when it was published");
    let mut headers = properties.headers.unwrap_or_default().without(&[DELIVERY_COUNT]);
    headers.push(DELIVERY_COUNT, Value::I64(count.into()));
    Properties { headers: Some(headers.view()), ..properties }.encode()
}
