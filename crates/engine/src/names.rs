//! Names that the broker makes up, and the checking and tidying of those that clients give.

use crate::error::{Result, refuse};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use sha2::{Digest, Sha256};
use std::borrow::Cow;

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
pub(crate) fn without_line_breaks(name: &str) -> Cow<'_, str> {
    const BREAKS: [char; 2] = ['\r', '\n'];
    if name.contains(BREAKS) { name.replace(BREAKS, "").into() } else { name.into() }
}

/// What comes from outside AMQP must still fit in its short strings.
pub(crate) fn check_length(kind: &str, name: &str) -> Result<()> {
    if name.len() > 255 {
        refuse!(PreconditionFailed, "a {kind} name is at most 255 bytes long, and this one has {}", name.len());
    }
    Ok(())
}

pub(crate) fn check_name(kind: &str, name: &str) -> Result<()> {
    if name.is_empty() {
        refuse!(PreconditionFailed, "a {kind} name must be a string that is not empty");
    }
    check_length(kind, name)
}
