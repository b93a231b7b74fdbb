//! What lives on the engine's thread, where the sockets and other threads' jobs reach it.

use leveret_amqp091::Sessions;
use leveret_broker::Broker;

pub struct Engine {
    pub broker: Broker,
    pub sessions: Sessions,
}
