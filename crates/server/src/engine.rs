//! What lives on the engine's thread, where the sockets and other threads' jobs reach it.

use leveret_amqp10::Amqp10;
use leveret_amqp091::Amqp091;
use leveret_broker::Broker;
use leveret_session::{Protocol, Sessions};

pub const PROTOCOLS: &[&dyn Protocol] = &[&Amqp091, &Amqp10];

pub struct Engine {
    pub broker: Broker,
    pub sessions: Sessions,
}
