//! Lists that are read a page at a time, with a cursor.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct PageQuery {
    /// At most this many items, from 1 to 10,000; 100 by default
    pub limit: Option<usize>,
    /// The `next` of the previous page
    pub after: Option<String>,
    /// Shortens each payload to this many bytes
    pub truncate: Option<usize>,
}

impl PageQuery {
    pub const LIMIT_DEFAULT: usize = 100;
    pub const LIMIT_MAX: usize = 10_000;
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct ListPage<T> {
    pub items: Vec<T>,
    /// Give this as `after` for the next page. Null on the last
    pub next: Option<String>,
}
