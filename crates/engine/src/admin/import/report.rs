//! What an import did.

use crate::error::Result;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

/// By kind, as in `queues`. A kind of which there were none is absent.
type Counts = BTreeMap<Cow<'static, str>, u64>;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Imported {
    pub created: Counts,
    /// What was there already, and is now as the definitions have it.
    pub existing: Counts,
    /// A sentence for each thing that is not as the definitions have it.
    #[serde(rename = "unsupported")]
    pub left_out: Vec<String>,
}

impl Imported {
    pub(super) fn count(&mut self, kind: &'static str, is_new: bool) {
        let counts = if is_new { &mut self.created } else { &mut self.existing };
        *counts.entry(kind.into()).or_default() += 1;
    }

    /// A queue or an exchange that exists with other settings is named, and does not fail the import.
    pub(super) fn count_declared(&mut self, kind: &'static str, exists: bool, outcome: Result<bool>) -> Result<()> {
        match outcome {
            Ok(is_new) => self.count(kind, is_new),
            Err(refusal) if exists => self.left_out.push(format!("kept as it is: {}", refusal.reason)),
            Err(refusal) => return Err(refusal),
        }
        Ok(())
    }
}

impl fmt::Display for Imported {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let list = |counts: &Counts| match counts.is_empty() {
            true => "nothing".into(),
            false => Vec::from_iter(counts.iter().map(|(kind, count)| format!("{kind} {count}"))).join(", "),
        };
        write!(f, "Created: {}. There already: {}.", list(&self.created), list(&self.existing))
    }
}
