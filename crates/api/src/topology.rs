//! The routing map of a virtual host.

use crate::object::{ObjectKind, ObjectName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TopologyFocus {
    /// Shows only what messages pass through before and after this exchange
    pub exchange: Option<String>,
    /// Shows only what messages pass through before and after this queue
    pub queue: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TopologyMap {
    /// The object whose neighbourhood is shown. Null if the map has the whole virtual host
    pub focus: Option<ObjectName>,
    pub nodes: Vec<TopologyNode>,
    pub routes: Vec<TopologyEdge>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TopologyNode {
    pub kind: ObjectKind,
    pub name: String,
    /// False for something that only a route names
    pub exists: bool,
    /// The type of the queue or the exchange
    #[serde(rename = "type")]
    pub object_type: Option<String>,
    pub messages: Option<u64>,
    /// Some routes from here are left out
    pub has_more_routes: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TopologyEdge {
    pub kind: EdgeKind,
    pub from: ObjectName,
    pub to: ObjectName,
    pub routing_key: Option<String>,
    #[schemars(with = "Map<String, Json>")]
    pub arguments: Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EdgeKind {
    Binding,
    Alternate,
    DeadLetter,
}
