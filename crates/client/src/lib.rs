//! The application's half of reliable messaging, for Leveret and RabbitMQ alike.
//!
//! A [`Publisher`] tells what became of each message, and resends what a lost connection left in doubt. A
//! [`Consumer`] acknowledges a message only once it has been handled or put somewhere safe. Together they deliver at
//! least once; with the `exactly-once` feature, an inbox and an outbox make each effect happen just once.
//!
//! ```no_run
//! use leveret_client::{Broker, Consumer, Delivery, Message, Publisher, Queue, Topology};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let broker = Broker::new(["amqp://guest:guest@127.0.0.1:5672"])?.topology(Topology::new().queue(Queue::new("paid")));
//!
//! let publisher = Publisher::builder(&broker).start();
//! let outcome = publisher.publish(Message::json("", "paid", &4711)?).await;
//! assert!(outcome.is_confirmed(), "{outcome}");
//!
//! let ship = |delivery: Delivery| async move {
//!     println!("shipping order {}", delivery.json::<u64>()?);
//!     Ok(())
//! };
//! Consumer::new(&broker, "paid").run(ship, std::future::pending()).await?;
//! # Ok(())
//! # }
//! ```

#![deny(missing_docs)]

mod backoff;
mod broker;
mod consumer;
mod error;
#[cfg(feature = "exactly-once")]
pub mod exactly_once;
mod message;
mod publisher;
mod topology;
mod values;

pub use backoff::Backoff;
pub use broker::Broker;
pub use consumer::{AckMode, Consumer, Delivery, Failure, Recoverer, Retry};
pub use error::Error;
pub use lapin;
pub use message::Message;
pub use publisher::{BufferFull, ConfirmMode, Outcome, Publisher, PublisherBuilder, Receipt, Returned};
pub use topology::{Exchange, Queue, Topology};
