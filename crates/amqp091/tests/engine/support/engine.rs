//! A broker and its sessions, as a driver holds them.

use leveret_broker::definition::UnreadableDefinition;
use leveret_broker::inspect::Overview;
use leveret_broker::manage::access::Caller;
use leveret_broker::{Broker, BrokerConfig, Now, Principal, Use};
use leveret_session::{AmqpConfig, Protocol, Sessions, report};
use leveret_store::Store;
use leveret_store::pipeline::Notice;
use std::iter;

pub struct Engine {
    pub broker: Broker,
    pub sessions: Sessions,
}

impl Engine {
    pub fn new(
        config: BrokerConfig,
        protocols: &'static [&'static dyn Protocol],
        store: &Store,
        now: Now,
    ) -> Result<Self, UnreadableDefinition> {
        let broker = Broker::new(config, store, now, [7; 32])?;
        Ok(Self { sessions: Sessions::new(AmqpConfig::default(), protocols, &broker), broker })
    }

    pub fn overview(&self) -> Overview {
        let mut survey = report::survey(&self.sessions, &self.broker);
        iter::repeat_with(|| survey.advance(&self.broker)).flatten().next().unwrap()
    }

    pub fn charged(&self, purpose: Use) -> u64 {
        self.broker.budget().used(purpose)
    }

    pub fn tell(&mut self, notice: Notice) {
        match notice {
            Notice::Committed(ticket) => self.broker.handle_committed(ticket),
            Notice::Applied { ticket, pages, .. } => {
                self.broker.handle_applied(ticket);
                pages.into_iter().for_each(|page| self.broker.handle_page(page));
            }
            Notice::Early(page) => self.broker.handle_page(*page),
        }
    }

    /// One who may do anything in this virtual host.
    pub fn owner(&self, vhost: &str) -> Principal {
        Caller::OWNER.in_vhost(&self.broker, vhost).expect("the virtual host exists")
    }
}
