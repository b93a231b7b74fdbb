//! The commands that work on data folders: `check`, with its salvage, and `backup`.

mod backup;
mod check;
mod draft;
mod report;
mod salvage;

pub use backup::{BackupOptions, backup};
pub use check::{CheckOptions, check};
