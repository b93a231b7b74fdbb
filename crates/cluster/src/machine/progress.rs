//! What other tasks may know of the store without waiting their turn.

use crate::format::AppliedState;
use crate::level::FIRST_LEVEL;
use crate::{ClusterId, Level};
use leveret_store::Store;
use serde::{Deserialize, Serialize};

/// What a data folder holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Standing {
    Empty,
    /// The data of a single node, which no snapshot may replace.
    Alone,
    Member(ClusterId),
}

#[derive(Clone, Copy)]
pub(crate) struct StoreProgress {
    pub standing: Standing,
    /// The index of the last entry in the checkpoint.
    pub checkpointed: Option<u64>,
    /// The feature level, as far as the log is applied.
    pub level: Level,
}

impl StoreProgress {
    pub fn of(store: &Store, checkpointed: Option<&AppliedState>) -> Self {
        let standing = match checkpointed {
            Some(state) => Standing::Member(state.cluster),
            None if store.is_unused() => Standing::Empty,
            None => Standing::Alone,
        };
        let level = checkpointed.map_or(FIRST_LEVEL, |state| state.level);
        Self { standing, checkpointed: checkpointed.and_then(|state| state.applied).map(|id| id.index), level }
    }
}
