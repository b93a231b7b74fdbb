//! What an import of definitions did.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ImportQuery {
    /// Answers 200 with the report, even if nothing was left out
    pub report: Option<bool>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ImportReport {
    /// How many things of each kind are new
    pub created: BTreeMap<String, u64>,
    /// How many of each kind were there already, and are now as the file has them
    pub existing: BTreeMap<String, u64>,
    /// A sentence for each thing that is not as the file has it
    #[serde(rename = "unsupported")]
    pub left_out: Vec<String>,
}

impl fmt::Display for ImportReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let list = |counts: &BTreeMap<String, u64>| match counts.is_empty() {
            true => "nothing".into(),
            false => Vec::from_iter(counts.iter().map(|(kind, count)| format!("{kind} {count}"))).join(", "),
        };
        write!(f, "Created: {}. There already: {}.", list(&self.created), list(&self.existing))
    }
}
