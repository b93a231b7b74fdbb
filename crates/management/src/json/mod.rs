//! JSON with repeated keys, and AMQP field tables as JSON.

mod repeats;
mod table;

pub use repeats::{Repeat, without_repeats};
pub use table::{from_table, from_text, to_table};
