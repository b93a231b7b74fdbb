use super::{Disk, DiskFile};
use std::io::ErrorKind::Unsupported;
use std::io::{self};
use std::path::Path;

/// The disk of [`crate::Store::empty`]. It holds nothing, and refuses every change.
pub(crate) struct NoDisk;

impl Disk for NoDisk {
    fn root(&self) -> &Path {
        Path::new("")
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn create(&self, _: &str) -> io::Result<Box<dyn DiskFile>> {
        Err(Unsupported.into())
    }

    fn open(&self, _: &str) -> io::Result<Box<dyn DiskFile>> {
        Err(io::ErrorKind::NotFound.into())
    }

    fn rename(&self, _: &str, _: &str) -> io::Result<()> {
        Err(Unsupported.into())
    }

    fn remove(&self, _: &str) -> io::Result<()> {
        Err(Unsupported.into())
    }

    fn sync_directory(&self) -> io::Result<()> {
        Err(Unsupported.into())
    }

    fn free_bytes(&self) -> io::Result<u64> {
        Ok(0)
    }
}
