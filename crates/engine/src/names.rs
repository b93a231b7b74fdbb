//! Names that the broker makes up, and the tidying of those that clients give.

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
