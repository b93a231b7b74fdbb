//! Verifying a stopped data folder without changing it, and saving what is sound. See `docs/backup.md`.

mod blocks;
mod cluster_format;
mod damage;
mod inspection;
mod replay;
mod salvage;
mod segments;
mod strays;

pub use cluster_format::ClusterFormat;
pub use damage::{Damage, Part};
pub use inspection::{Inspection, inspect};
pub use salvage::Salvage;
