//! The one seam between the store and a file system: a single flat folder.

#[cfg(feature = "testing")]
mod memory;
mod none;
mod os;
mod read_only;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

#[cfg(feature = "testing")]
pub use memory::{Fault, MemoryDisk};
pub(crate) use none::NoDisk;
pub use os::OsDisk;
pub use read_only::ReadOnlyDisk;
pub use system::private_file;

use std::io;
use std::path::Path;

/// A power cut may undo any creation, rename or removal, each on its own, until [`Disk::sync_directory`] returns.
pub trait Disk: Send + Sync {
    /// The folder, for messages to people.
    fn root(&self) -> &Path;
    fn list(&self) -> io::Result<Vec<String>>;
    /// Makes an empty file, in place of any by that name.
    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync_directory(&self) -> io::Result<()>;
    fn free_bytes(&self) -> io::Result<u64>;
}

/// A power cut may undo any sector of any write until [`DiskFile::sync`] returns.
pub trait DiskFile: Send {
    fn size(&self) -> io::Result<u64>;
    /// Fills the whole buffer, or fails.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}
