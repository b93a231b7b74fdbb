//! Channels as an operator sees them, and what a change of permissions does to them.

use super::Mode;
use crate::access::{Actor, Permission};
use crate::admin::ChannelInfo;
use crate::{ChannelKey, ConsumerKey, Engine};
use std::collections::BTreeSet;
use std::rc::Rc;

impl Engine {
    pub fn channel_info(&self, key: ChannelKey) -> Option<ChannelInfo> {
        let channel = self.channels.get(key)?;
        let (unconfirmed, (uncommitted_publishes, uncommitted_acks)) = match &channel.mode {
            Mode::Plain => (0, (0, 0)),
            Mode::Confirm(confirms) => (confirms.unanswered(), (0, 0)),
            Mode::Transaction(transaction) => (0, transaction.counts()),
        };
        Some(ChannelInfo {
            key,
            endpoints: self.connections[channel.connection].endpoints,
            number: channel.number,
            user: channel.actor.user.clone(),
            vhost: channel.actor.vhost_name.clone(),
            is_closing: channel.is_closing,
            confirm: matches!(channel.mode, Mode::Confirm(_)),
            transactional: matches!(channel.mode, Mode::Transaction(_)),
            prefetch: channel.consumer_prefetch,
            global_prefetch: channel.shared_prefetch,
            consumers: channel.consumers.len(),
            unacknowledged: channel.unacked.len() as u64,
            unconfirmed,
            uncommitted_publishes,
            uncommitted_acks,
            traffic: channel.traffic,
        })
    }

    pub fn consumers_of_channel(&self, key: ChannelKey) -> Vec<ConsumerKey> {
        self.channels.get(key).map_or(Vec::new(), |channel| channel.consumers.values().copied().collect())
    }

    /// Whether the channel holds a delivery that `actor` may not read, or a publish that it may not write.
    pub(crate) fn holds_forbidden(&self, key: ChannelKey, actor: &Actor) -> bool {
        let channel = &self.channels[key];
        let transaction = if let Mode::Transaction(transaction) = &channel.mode { Some(transaction) } else { None };
        let deliveries = channel.unacked.iter().chain(transaction.iter().flat_map(|it| it.deliveries()));
        let queues = BTreeSet::from_iter(deliveries.map(|delivery| delivery.queue));
        let mut queues = queues.into_iter().filter_map(|key| self.queues.get(key));
        let mut publishes = transaction.iter().flat_map(|it| it.publishes());
        queues.any(|queue| actor.authorize(Permission::Read, actor.queue(&queue.definition.name)).is_err())
            || publishes.any(|routed| {
                let exchange = self.exchanges.get(routed.exchange);
                exchange.is_some_and(|exchange| !actor.may_publish(&exchange.definition, &routed.offer.message))
            })
    }

    /// Cancels the consumers whose queues `actor` may not read.
    pub(crate) fn renew_channel_grant(&mut self, key: ChannelKey, actor: Rc<Actor>) {
        for consumer_key in self.consumers_of_channel(key) {
            let consumer = &self.consumers[consumer_key];
            if actor.authorize(Permission::Read, actor.queue(&self.queues[consumer.queue].definition.name)).is_err() {
                let tag = consumer.tag.clone();
                self.channels[key].forget_consumer(&tag);
                self.announce_cancel(key, &tag);
                self.remove_consumer(consumer_key);
            }
        }
        self.channels[key].actor = actor;
    }

    /// Its counts live on in those of its virtual host.
    pub(crate) fn remove_channel(&mut self, key: ChannelKey) -> u16 {
        let channel = self.channels.remove(key).expect("its connection lists it");
        self.vhosts[channel.actor.vhost].past_traffic += channel.traffic;
        self.churn.channel_closed += 1;
        channel.number
    }
}
