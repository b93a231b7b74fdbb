//! Durable topology and users as they are stored: CBOR with named fields, so that a field can be added later.

use crate::access::PasswordHash;
use leveret_store::DefinitionId;
use leveret_wire::TableBuf;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Definition {
    Vhost(VhostDefinition),
    User(UserDefinition),
    Exchange { vhost: String, exchange: ExchangeDefinition },
    Queue { vhost: String, queue: QueueDefinition },
    Binding { vhost: String, binding: BindingDefinition },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct VhostDefinition {
    pub name: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UserDefinition {
    pub name: String,
    pub password: PasswordHash,
    pub tags: Vec<String>,
    /// By virtual host.
    pub permissions: BTreeMap<String, Permissions>,
}

/// Patterns for the names of queues and exchanges.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Permissions {
    pub configure: String,
    pub write: String,
    pub read: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExchangeDefinition {
    pub name: String,
    pub kind: String,
    pub durable: bool,
    pub auto_delete: bool,
    pub internal: bool,
    pub arguments: TableBuf,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct QueueDefinition {
    pub name: String,
    pub kind: QueueKind,
    pub durable: bool,
    pub auto_delete: bool,
    pub arguments: TableBuf,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueKind {
    #[default]
    Classic,
    Quorum,
}

impl QueueKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Quorum => "quorum",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BindingDefinition {
    pub source: String,
    pub destination: String,
    pub destination_kind: DestinationKind,
    pub routing_key: String,
    pub arguments: TableBuf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DestinationKind {
    Queue,
    Exchange,
}

/// The data folder holds a definition that this version cannot put into effect.
#[derive(Debug, thiserror::Error)]
#[error("stored definition {} cannot be used, perhaps because a newer Leveret wrote it: {cause}", id.0)]
pub struct UnreadableDefinition {
    pub(crate) id: DefinitionId,
    pub(crate) cause: String,
}

impl Definition {
    pub fn encode(&self) -> Vec<u8> {
        let mut body = Vec::new();
        ciborium::into_writer(self, &mut body).expect("a Vec accepts every write");
        body
    }

    pub fn decode(body: &[u8]) -> Result<Self, String> {
        ciborium::from_reader(body).map_err(|error| error.to_string())
    }
}
