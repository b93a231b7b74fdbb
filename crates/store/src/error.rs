use crate::FORMAT_VERSION;
use std::io;
use std::path::PathBuf;

pub type Result<T> = std::result::Result<T, Error>;

/// Turns a full disk into `None`, for a call that will be made again later.
pub fn unless_full<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is_disk_full() => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Every error of a file names it, and the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{path}: cannot {action}: {cause}")]
    Io { path: PathBuf, action: &'static str, cause: io::Error },
    /// Never retried: the kernel may have dropped the dirty pages, and would then report success.
    #[error("{path}: sync failed, so what was written can no longer be trusted: {cause}")]
    Sync { path: PathBuf, cause: io::Error },
    #[error("{path}: the data folder is locked by another running Leveret")]
    Locked { path: PathBuf },
    #[error(
        "{path}: the data folder belongs to a cluster; start with --cluster-listen and --cluster-peers, or see \
         `leveret leave-cluster --help`"
    )]
    Clustered { path: PathBuf },
    #[error("{path}: damaged at offset {offset}: {cause}")]
    Damaged { path: PathBuf, offset: u64, cause: String },
    #[error("{path}: the data folder is damaged: this file is missing")]
    Missing { path: PathBuf },
    #[error("{path}: written by a newer Leveret, in format version {version}; this one reads up to {FORMAT_VERSION}")]
    Newer { path: PathBuf, version: u32 },
    /// No fault: the reader has set too little memory aside, and can ask again.
    #[error("the page has a message of {largest} bytes, which is more than was expected")]
    PageTooLarge { largest: u64 },
}

impl Error {
    /// Returns `Err` for a denied permission, which is no sign of damage, and `Ok` for any other error.
    pub(crate) fn unless_denied(self) -> Result<Self> {
        match &self {
            Self::Io { cause, .. } if cause.kind() == io::ErrorKind::PermissionDenied => Err(self),
            _ => Ok(self),
        }
    }

    /// Whether the disk was full. The failed call then changed nothing, and can be made again.
    pub fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded))
    }
}
