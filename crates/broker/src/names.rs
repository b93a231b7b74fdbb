//! Names that the broker makes up, and the checking and tidying of those that clients give.

use crate::definition::DestinationKind;
use crate::refusal::{Result, refuse};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use sha2::{Digest as _, Sha256};
use std::borrow::Cow;

pub(crate) const RESERVED_PREFIX: &str = "amq.";
/// The exchange that gets a copy of each publish and delivery while its virtual host is traced.
pub(crate) const TRACE_EXCHANGE: &str = "amq.rabbitmq.trace";
/// A client consumes from this name to get direct replies, and gives it as `reply_to` to ask for them.
pub const REPLY_QUEUE: &str = "amq.rabbitmq.reply-to";
pub const REPLY_ADDRESS_PREFIX: &str = "amq.rabbitmq.reply-to.";

/// A queue or an exchange by name. It may no longer exist.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectName {
    pub kind: DestinationKind,
    pub name: String,
}

impl ObjectName {
    pub fn queue(name: &str) -> Self {
        Self { kind: DestinationKind::Queue, name: name.into() }
    }

    pub fn exchange(name: &str) -> Self {
        Self { kind: DestinationKind::Exchange, name: name.into() }
    }
}

/// Values that nobody can guess without the seed, and that a test can repeat with it.
pub(crate) struct Tokens {
    seed: [u8; 32],
    issued: u64,
}

impl Tokens {
    pub fn new(seed: [u8; 32]) -> Self {
        Self { seed, issued: 0 }
    }

    pub fn bytes<const N: usize>(&mut self) -> [u8; N] {
        self.issued += 1;
        let digest = Sha256::new().chain_update(self.seed).chain_update(self.issued.to_le_bytes()).finalize();
        std::array::from_fn(|index| digest[index])
    }

    pub fn name(&mut self, prefix: &str) -> String {
        format!("{prefix}{}", BASE64_URL_SAFE_NO_PAD.encode(self.bytes::<16>()))
    }
}

/// RabbitMQ drops line breaks from a name when it declares, binds or deletes.
pub fn without_line_breaks(name: &str) -> Cow<'_, str> {
    const BREAKS: [char; 2] = ['\r', '\n'];
    if name.contains(BREAKS) { name.replace(BREAKS, "").into() } else { name.into() }
}

/// A name that comes from outside AMQP must still fit in the protocol's short strings.
pub fn check_length(kind: &str, name: &str) -> Result<()> {
    if name.len() > 255 {
        refuse!(PreconditionFailed, "a {kind} name is at most 255 bytes long, and this one has {}", name.len());
    }
    Ok(())
}

pub fn check_name(kind: &str, name: &str) -> Result<()> {
    if name.is_empty() {
        refuse!(PreconditionFailed, "a {kind} name must be a string that is not empty");
    }
    check_length(kind, name)
}
