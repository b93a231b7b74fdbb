//! The token with which whoever can read the broker's data folder needs no password.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Marks a request as that of a `leveret` command. It has the name of the system's user who ran that, URL-encoded.
pub const COMMAND_HEADER: &str = "x-leveret-command";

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
