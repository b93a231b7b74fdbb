//! What an import did.

use crate::refusal::Result;
use std::collections::BTreeMap;

/// By kind, as in `queues`. A kind of which there were none is absent.
type Counts = BTreeMap<&'static str, u64>;

#[derive(Debug, Default, PartialEq)]
pub struct Imported {
    pub created: Counts,
    /// What was there already, and is now as the definitions have it.
    pub existing: Counts,
    /// A sentence for each thing that is not as the definitions have it.
    pub left_out: Vec<String>,
}

impl Imported {
    pub(super) fn count(&mut self, kind: &'static str, is_new: bool) {
        let counts = if is_new { &mut self.created } else { &mut self.existing };
        *counts.entry(kind).or_default() += 1;
    }

    /// An object that exists with other settings is named, and does not fail the import.
    pub(super) fn count_existing(&mut self, kind: &'static str, comparison: Result<()>) {
        match comparison {
            Ok(()) => self.count(kind, false),
            Err(refusal) => self.left_out.push(format!("kept as it is: {refusal}")),
        }
    }
}
