//! The shapes that RabbitMQ 3 and 4 export, over HTTP and with `rabbitmqctl`, and that people write by hand.

use leveret_api::lenient;
use leveret_broker::definition::{ApplyTo, DestinationKind};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value as Json};
use std::collections::BTreeSet;

/// The lists of a [`DefinitionsFile`].
pub const SECTIONS: [&str; 10] = [
    "users",
    "vhosts",
    "permissions",
    "topic_permissions",
    "global_parameters",
    "parameters",
    "policies",
    "exchanges",
    "queues",
    "bindings",
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DefinitionsFile {
    pub rabbitmq_version: Option<String>,
    pub product_name: Option<String>,
    /// This and `metadata` are only in the export of one virtual host.
    pub original_vhost_name: Option<String>,
    pub metadata: Metadata,
    pub users: Vec<User>,
    pub vhosts: Vec<Vhost>,
    pub permissions: Vec<Permission>,
    pub topic_permissions: Vec<TopicPermission>,
    pub global_parameters: Vec<GlobalParameter>,
    pub parameters: Vec<Parameter>,
    pub policies: Vec<Policy<Json>>,
    pub exchanges: Vec<Exchange>,
    pub queues: Vec<Queue>,
    pub bindings: Vec<Binding>,
}

impl DefinitionsFile {
    /// Every virtual host that the file defines, or has an entry for.
    pub fn vhost_names(&self) -> BTreeSet<&str> {
        let optional = (self.parameters.iter().map(|it| &it.vhost).chain(self.policies.iter().map(|it| &it.vhost)))
            .chain(self.exchanges.iter().map(|it| &it.vhost).chain(self.queues.iter().map(|it| &it.vhost)))
            .chain(self.bindings.iter().map(|it| &it.vhost).chain([&self.original_vhost_name]));
        optional.flatten().chain(self.vhosts.iter().map(|it| &it.name)).map(String::as_str).collect()
    }
}

#[derive(Deserialize)]
pub struct User {
    pub name: String,
    pub password: Option<Secret>,
    pub password_hash: Option<Secret>,
    pub hashing_algorithm: Option<String>,
    pub tags: Option<Tags>,
    pub limits: Option<Object>,
}

#[derive(Default, Deserialize)]
pub struct Vhost {
    pub name: String,
    pub description: Option<String>,
    pub tags: Option<Tags>,
    pub default_queue_type: Option<String>,
    #[serde(default, deserialize_with = "lenient::scalar")]
    pub tracing: Option<bool>,
    #[serde(default)]
    pub metadata: Metadata,
    #[serde(default)]
    pub limits: Object,
}

#[derive(Default, Deserialize)]
pub struct Metadata {
    pub description: Option<String>,
    pub tags: Option<Tags>,
    pub default_queue_type: Option<String>,
    #[serde(default, deserialize_with = "lenient::scalar")]
    pub protected_from_deletion: Option<bool>,
}

#[derive(Deserialize)]
pub struct Permission {
    pub user: String,
    pub vhost: String,
    pub configure: String,
    pub write: String,
    pub read: String,
}

#[derive(Deserialize)]
pub struct TopicPermission {
    pub user: String,
    pub vhost: String,
    pub exchange: String,
    pub write: String,
    pub read: String,
}

#[derive(Deserialize)]
pub struct GlobalParameter {
    pub name: String,
    pub value: Json,
}

#[derive(Deserialize)]
pub struct Parameter {
    pub vhost: Option<String>,
    pub component: String,
    pub name: String,
    pub value: Json,
}

#[derive(Deserialize)]
pub struct Policy<Priority = i64> {
    pub vhost: Option<String>,
    /// An operator policy has its name in the parameter that holds it.
    #[serde(default)]
    pub name: String,
    pub pattern: String,
    #[serde(rename = "apply-to")]
    pub apply_to: Option<ApplyTo>,
    pub priority: Option<Priority>,
    pub definition: Object,
}

#[derive(Deserialize)]
pub struct Exchange {
    pub vhost: Option<String>,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default, deserialize_with = "lenient::scalar")]
    pub durable: Option<bool>,
    #[serde(default, deserialize_with = "lenient::scalar")]
    pub auto_delete: Option<bool>,
    #[serde(default, deserialize_with = "lenient::scalar")]
    pub internal: Option<bool>,
    #[serde(default)]
    pub arguments: Object,
    pub amqp_arguments: Option<String>,
}

#[derive(Deserialize)]
pub struct Queue {
    pub vhost: Option<String>,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    #[serde(default, deserialize_with = "lenient::scalar")]
    pub durable: Option<bool>,
    #[serde(default, deserialize_with = "lenient::scalar")]
    pub auto_delete: Option<bool>,
    #[serde(default)]
    pub arguments: Object,
    pub amqp_arguments: Option<String>,
}

#[derive(Deserialize)]
pub struct Binding {
    pub vhost: Option<String>,
    pub source: String,
    pub destination: String,
    pub destination_type: DestinationKind,
    pub routing_key: Option<String>,
    #[serde(default)]
    pub arguments: Object,
    pub amqp_arguments: Option<String>,
}

/// Erlang keeps a table as a list of pairs, and RabbitMQ writes some that way: an empty one is `[]`.
#[derive(Default, Deserialize)]
#[serde(try_from = "Json")]
pub struct Object(pub Map<String, Json>);

impl TryFrom<Json> for Object {
    type Error = &'static str;

    fn try_from(json: Json) -> Result<Self, Self::Error> {
        match json {
            Json::Object(object) => Ok(Self(object)),
            Json::Null => Ok(Self::default()),
            pairs => match serde_json::from_value::<Vec<(String, Json)>>(pairs) {
                Ok(pairs) => Ok(Self(pairs.into_iter().collect())),
                Err(_) => Err("expected an object"),
            },
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of strings, or one string with commas")]
pub enum Tags {
    List(Vec<String>),
    Joined(String),
}

impl From<Tags> for Vec<String> {
    fn from(tags: Tags) -> Self {
        match tags {
            Tags::List(tags) => tags.into_iter().filter(|tag| !tag.is_empty()).collect(),
            Tags::Joined(tags) => {
                tags.split(',').map(str::trim).filter(|tag| !tag.is_empty()).map(Into::into).collect()
            }
        }
    }
}

/// A string that an error never quotes.
pub struct Secret(pub String);

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Json::deserialize(deserializer)? {
            Json::String(secret) => Ok(Self(secret)),
            _ => Err(D::Error::custom("expected a string")),
        }
    }
}
