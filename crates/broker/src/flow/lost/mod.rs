//! Lost and found: what RabbitMQ would discard without being told to is kept, with the reason.
//!
//! Each source and reason has a lost queue. A message enters it in the batch in which the message is dropped.

pub(crate) mod cause;
pub(crate) mod deletions;
pub(crate) mod index;
mod trim;
