//! The feature level, which says what the log and the snapshots may hold, so that nodes can be upgraded one at a time.
//!
//! A release that adds a kind of record, entry or request takes the next level, and uses the addition only once the
//! cluster is at that level. A rise is an entry of the log, and so comes before all that depends on it.

use serde::{Deserialize, Serialize};
use std::fmt;

pub type Level = u32;

/// The level of a data folder that names none.
pub(crate) const FIRST_LEVEL: Level = 1;

/// The levels that a node can work at.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Levels {
    pub min: Level,
    pub max: Level,
}

impl Levels {
    /// The levels that this release supports.
    pub const SUPPORTED: Self = Self { min: FIRST_LEVEL, max: 1 };

    /// Whether a node that supports these levels can be in a cluster that is at `level`.
    pub(crate) fn check(self, level: Level) -> Result<(), Unsupported> {
        if (self.min..=self.max).contains(&level) { Ok(()) } else { Err(Unsupported { level, levels: self }) }
    }
}

#[derive(Debug, Clone, Copy, thiserror::Error)]
pub struct Unsupported {
    level: Level,
    levels: Levels,
}

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { level, levels: Levels { min, max } } = self;
        let (age, remedy) = if level > max { ("old", "upgrade it") } else { ("new", "run an earlier release first") };
        write!(f, "its Leveret is too {age} for the cluster's feature level {level}")?;
        write!(f, ", as it supports {min} to {max}; {remedy}")
    }
}
