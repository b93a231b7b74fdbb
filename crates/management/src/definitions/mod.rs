//! RabbitMQ's definitions file: users, virtual hosts, policies and topology as one JSON document.

mod access;
mod arguments;
mod export;
mod file;
mod parse;
mod policies;
pub(crate) mod preload;
mod priorities;
mod reader;
mod topology;

pub(crate) use access::ALGORITHMS;
pub use access::hash_password;
pub(crate) use export::{export, policy_value, user_entry};
pub use parse::{BYTES_MAX, too_large};
pub(crate) use parse::{parse, parse_with_default};
pub(crate) use reader::ParsedDefinitions;
