//! AMQP 0-9-1 as RabbitMQ speaks it: the frames of [`leveret_session::Sessions`], with no socket or clock.

mod channel;
mod connection;
mod fault;
mod protocol;
mod send;
pub mod wire;

pub use connection::refusal::turn_away;
pub use connection::resumption::{Resumption, resume, suspend};
pub use protocol::Amqp091;
