//! Starting and stopping a channel's consumers.

use crate::channel::state::{Call, Consumer};
use leveret_broker::{CLIENT_TEXT_FACTOR, Charge, Code, QueueKey, Refusal, Subscription, Terms, Use, reached};

/// About the memory of a consumer, here and in its queue, beside its tag and arguments.
const CONSUMER_BYTES: u64 = 768;

pub fn check_count<T>(call: &Call<T>) -> Result<(), Refusal> {
    match reached(call.config.limits.consumers_per_channel, call.channel.consumers.len()) {
        Some(max) => {
            Err(Refusal { code: Code::NotAllowed, reason: format!("reached maximum ({max}) of consumers per channel") })
        }
        None => Ok(()),
    }
}

/// The tag must be new to the channel. A `prefetch` of 0 is no limit.
pub fn start<T>(call: &mut Call<T>, queue: QueueKey, terms: Terms, prefetch: u16) -> Result<Subscription, Refusal> {
    let (Call { channel, broker, .. }, tag) = (call, terms.tag.clone());
    let bytes = CONSUMER_BYTES + CLIENT_TEXT_FACTOR * (2 * tag.len() + terms.arguments.view().as_bytes().len()) as u64;
    broker.budget().check_room(Use::Clients, bytes, "another consumer")?;
    let subscription = broker.subscribe(channel.client, queue, terms, (prefetch > 0).then_some(prefetch.into()))?;
    let charge = Charge::new(broker.budget(), Use::Clients, bytes);
    channel.consumers.insert(tag, Consumer { subscription, prefetch, _charge: charge });
    Ok(subscription)
}

/// Returns whether there was a consumer with this tag. Its unacknowledged messages stay with the channel.
pub fn stop<T>(Call { channel, broker, .. }: &mut Call<T>, tag: &str) -> bool {
    channel.consumers.swap_remove(tag).map(|consumer| broker.unsubscribe(consumer.subscription)).is_some()
}
