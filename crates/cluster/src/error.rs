use crate::Unsupported;
use std::path::PathBuf;

/// Why a node cannot use its data folder.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] leveret_store::Error),
    #[error("the cluster's state in the data folder cannot be read: {0}")]
    Unreadable(#[from] postcard::Error),
    #[error("the cluster's log in the data folder is damaged: entry {0} is missing")]
    Gap(u64),
    #[error("{0}: the data folder does not belong to a cluster")]
    NotClustered(PathBuf),
    #[error("this node cannot use its data folder: {0}")]
    Level(#[from] Unsupported),
}
