//! A broker and its sessions, as a driver holds them.

use leveret_amqp091::{AmqpConfig, Sessions};
use leveret_broker::definition::UnreadableDefinition;
use leveret_broker::manage::access::Caller;
use leveret_broker::{Broker, BrokerConfig, Now, Principal};
use leveret_store::Store;
use leveret_store::pipeline::Notice;

pub struct Engine {
    pub broker: Broker,
    pub sessions: Sessions,
}

impl Engine {
    pub fn new(config: BrokerConfig, store: &Store, now: Now) -> Result<Self, UnreadableDefinition> {
        Ok(Self { broker: Broker::new(config, store, now, [7; 32])?, sessions: Sessions::new(AmqpConfig::default()) })
    }

    pub fn tell(&mut self, notice: Notice) {
        match notice {
            Notice::Committed(ticket) => self.broker.handle_committed(ticket),
            Notice::Applied { ticket, pages, .. } => {
                self.broker.handle_applied(ticket);
                pages.into_iter().for_each(|page| self.broker.handle_page(page));
            }
        }
    }

    /// One who may do anything in this virtual host.
    pub fn owner(&self, vhost: &str) -> Principal {
        Caller::Owner.in_vhost(&self.broker, vhost).expect("the virtual host exists")
    }
}
