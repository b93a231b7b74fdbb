//! RabbitMQ's salted password hashes, so that exported users can log in.

use serde::{Deserialize, Serialize};
use sha2::Digest as _;
use std::fmt;
use subtle::ConstantTimeEq;

const SALT_BYTES: usize = 4;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HashAlgorithm {
    #[default]
    Sha256,
    Sha512,
    Md5,
}

impl HashAlgorithm {
    fn digest(self, salt: &[u8], password: &[u8]) -> Vec<u8> {
        let input = [salt, password].concat();
        match self {
            Self::Sha256 => sha2::Sha256::digest(input).to_vec(),
            Self::Sha512 => sha2::Sha512::digest(input).to_vec(),
            Self::Md5 => md5::Md5::digest(input).to_vec(),
        }
    }
}

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PasswordHash {
    pub algorithm: HashAlgorithm,
    /// The salt, then the digest of salt and password. Empty for a user who has no password.
    #[serde(with = "serde_bytes")]
    pub salted: Vec<u8>,
}

impl PasswordHash {
    pub fn new(algorithm: HashAlgorithm, password: &[u8], salt: [u8; SALT_BYTES]) -> Self {
        Self { algorithm, salted: [salt.as_slice(), &algorithm.digest(&salt, password)].concat() }
    }

    /// A hash that accepts nothing, and costs as much to check as a real one.
    pub(crate) fn decoy() -> Self {
        Self { algorithm: HashAlgorithm::Sha256, salted: vec![0; SALT_BYTES + 32] }
    }

    pub fn accepts(&self, password: &[u8]) -> bool {
        let Some((salt, digest)) = self.salted.split_at_checked(SALT_BYTES) else { return false };
        !password.is_empty() && self.algorithm.digest(salt, password).ct_eq(digest).into()
    }
}

impl fmt::Debug for PasswordHash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("PasswordHash").field("algorithm", &self.algorithm).finish_non_exhaustive()
    }
}
