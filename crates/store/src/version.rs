//! The version of the files' format.

/// The highest version that is read. Files are written as version 1, and version 2 has the same layout.
pub const FORMAT_VERSION: u32 = 2;
pub(crate) const WRITTEN_VERSION: u32 = 1;
