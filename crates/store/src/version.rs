//! The version of the files' format.

/// Files are written in this version, and every lower one is read.
pub const FORMAT_VERSION: u32 = 3;
/// From this version on, a checkpoint ends with tagged sections.
pub(crate) const SECTIONS_VERSION: u32 = 3;
