//! The token with which whoever can read the broker's data folder needs no password.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TokenLocation {
    pub path: String,
}

/// The contents of the file that a [`TokenLocation`] names.
#[derive(Serialize, Deserialize)]
pub struct TokenFile {
    pub token: String,
    /// The broker's HTTP ports. A command sends the token to no other.
    pub ports: Vec<u16>,
}

impl TokenFile {
    pub const NAME: &str = "ctl.token";
}
