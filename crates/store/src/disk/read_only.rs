use super::{Disk, DiskFile, system};
use crate::{Error, Result};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// A real folder that cannot be changed through this value, and on which no broker starts while it lives.
pub struct ReadOnlyDisk {
    root: PathBuf,
    /// The lock file, which a copy may lack, and the folder, which not every system can lock.
    _locks: [Option<File>; 2],
}

impl ReadOnlyDisk {
    pub fn lock(root: &Path) -> Result<Self> {
        let path = root.join("lock");
        let lock = match File::open(&path) {
            Ok(lock) => Some(lock),
            Err(cause) if cause.kind() == ErrorKind::NotFound => None,
            Err(cause) => return Err(Error::Io { path, action: "open", cause }),
        };
        let directory = system::open_directory(root).ok();
        if matches!(directory.as_ref().map(File::try_lock_shared), Some(Err(TryLockError::WouldBlock))) {
            return Err(Error::Locked { path });
        }
        match lock.as_ref().map_or(Ok(()), File::try_lock_shared) {
            Ok(()) => Ok(Self { root: root.to_owned(), _locks: [lock, directory] }),
            Err(TryLockError::WouldBlock) => Err(Error::Locked { path }),
            Err(TryLockError::Error(cause)) => Err(Error::Io { path, action: "lock", cause }),
        }
    }
}

impl Disk for ReadOnlyDisk {
    fn root(&self) -> &Path {
        &self.root
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.root)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create(&self, _: &str) -> io::Result<Box<dyn DiskFile>> {
        Err(ErrorKind::ReadOnlyFilesystem.into())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::open(self.root.join(name))?))
    }

    fn rename(&self, _: &str, _: &str) -> io::Result<()> {
        Err(ErrorKind::ReadOnlyFilesystem.into())
    }

    fn remove(&self, _: &str) -> io::Result<()> {
        Err(ErrorKind::ReadOnlyFilesystem.into())
    }

    fn sync_directory(&self) -> io::Result<()> {
        Err(ErrorKind::ReadOnlyFilesystem.into())
    }

    fn free_bytes(&self) -> io::Result<u64> {
        Ok(0)
    }
}
