//! AMQP 0-9-1 as RabbitMQ speaks it: the connections and channels of one broker, with no socket or clock.
//!
//! Bytes go in through [`Sessions::handle_input`], and come out through [`Sessions::output`]. A driver's turn is: set
//! the broker's time, hand over what happened, [`Sessions::run`], write what each connection from
//! [`Sessions::poll_connection`] has to say, and pass the broker's batch to the journal.

mod attention;
mod channel;
mod config;
mod connection;
mod driver;
mod fault;
mod intake;
mod outbox;
mod output;
mod peer;
mod pump;
pub mod report;
mod send_buffer;
mod sessions;
mod settling;
mod usage;
pub mod wire;

pub use config::{AmqpConfig, ClientLimits, Mechanism};
pub use connection::close::forced_close;
pub use connection::handshake::{COMPATIBLE_VERSION, PRODUCT};
pub use peer::{Certificate, ConnectionKey, Endpoints, Tls};
pub use sessions::Sessions;
