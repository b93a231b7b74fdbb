//! How a reply names a queue, an exchange or a virtual host.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

/// What a path or a user calls the exchange whose name is empty.
pub const DEFAULT_EXCHANGE: &str = "amq.default";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ObjectKind {
    Queue,
    Exchange,
    Vhost,
}

impl fmt::Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Queue => "queue",
            Self::Exchange => "exchange",
            Self::Vhost => "vhost",
        })
    }
}

/// The object need not exist any more
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ObjectName {
    pub kind: ObjectKind,
    /// Empty for the default exchange
    pub name: String,
}

impl ObjectName {
    /// The name that a path needs, which is never empty.
    pub fn spelled(&self) -> &str {
        if self.name.is_empty() { DEFAULT_EXCHANGE } else { &self.name }
    }
}

/// As in `queue 'orders'`.
impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} '{}'", self.kind, self.spelled())
    }
}
