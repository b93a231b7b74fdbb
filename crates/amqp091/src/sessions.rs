//! The tables of connections and channels. This file only lends them out.

use crate::attention::Attention;
use crate::channel::state::{Call, Channel};
use crate::config::AmqpConfig;
use crate::connection::state::Connection;
use crate::intake::Intake;
use crate::outbox::Sender;
use crate::peer::ConnectionKey;
use crate::usage::Usage;
use leveret_broker::traffic::{Churn, Octets};
use leveret_broker::{Broker, ClientKey};
use slotmap::{SecondaryMap, SlotMap};
use std::rc::Rc;

pub struct Sessions {
    pub(crate) config: AmqpConfig,
    pub(crate) connections: SlotMap<ConnectionKey, Connection>,
    /// Each channel is a client of the broker, and goes by that key.
    pub(crate) channels: SecondaryMap<ClientKey, Channel>,
    pub(crate) attention: Attention,
    pub(crate) intake: Rc<Intake>,
    pub(crate) usage: Usage,
    /// The counts of connections and channels. The broker keeps those of queues.
    pub(crate) churn: Churn,
    /// On the monotonic clock.
    pub(crate) next_sweep_at: u64,
}

impl Sessions {
    pub fn new(config: AmqpConfig, broker: &Broker) -> Self {
        let (connections, channels, attention, usage, churn) = Default::default();
        let intake = Intake::new(broker.budget().clone()).into();
        Self { config, connections, channels, attention, intake, usage, churn, next_sweep_at: 0 }
    }

    pub(crate) fn count_octets(&mut self, key: ConnectionKey, octets: Octets) {
        let connection = &mut self.connections[key];
        connection.octets += octets;
        connection.principal().into_iter().for_each(|who| self.usage.count_octets(who, octets));
    }

    pub fn config(&self) -> &AmqpConfig {
        &self.config
    }

    #[inline]
    pub(crate) fn sender(&mut self, key: ConnectionKey) -> Sender<'_> {
        Sender { key, outbox: &mut self.connections[key].outbox, attention: &mut self.attention }
    }

    #[inline]
    pub(crate) fn call<'a>(&'a mut self, broker: &'a mut Broker, client: ClientKey) -> Call<'a> {
        let channel = &mut self.channels[client];
        let key = channel.connection;
        let Connection { outbox, account, .. } = &mut self.connections[key];
        let out = Sender { key, outbox, attention: &mut self.attention };
        Call { channel, out, account, broker, config: &self.config }
    }
}
