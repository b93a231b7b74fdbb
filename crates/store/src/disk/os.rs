use super::{Disk, DiskFile, system};
use crate::{Error, Result};
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// A real folder, locked for as long as this value lives.
pub struct OsDisk {
    root: PathBuf,
    directory: File,
    /// A descriptor reports a failed sync once, so the thread that comes second would hear of success.
    has_failed_sync: Mutex<bool>,
    _lock: File,
}

impl OsDisk {
    /// Creates the folder if need be. The folder holds messages and password hashes, so only its owner may enter.
    pub fn lock(root: &Path) -> Result<Self> {
        let failed = |path: &Path, action| {
            let path = path.to_owned();
            move |cause| Error::Io { path, action, cause }
        };
        create_durably(root).map_err(failed(root, "create the data folder"))?;
        let path = root.join("lock");
        let lock = options().create(true).open(&path).map_err(failed(&path, "open"))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Error::Locked { path }),
            Err(TryLockError::Error(cause)) => return Err(failed(&path, "lock")(cause)),
        }
        let directory = system::open_directory(root).map_err(failed(root, "open"))?;
        // The folder is locked too, where the system can, so that deleting the lock file lets no second broker in.
        if matches!(directory.try_lock(), Err(TryLockError::WouldBlock)) {
            return Err(Error::Locked { path });
        }
        Ok(Self { root: root.to_owned(), directory, has_failed_sync: Mutex::default(), _lock: lock })
    }
}

/// A folder is only as safe as its entry in its parent, so that is synced too, even for a folder that exists:
/// it may have been copied a moment ago.
fn create_durably(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let Some(parent) = folder.parent() else { return Ok(()) };
    if folder.exists() {
        // The parent may be closed to us, or on a file system that has no sync.
        let _ = system::open_directory(parent).and_then(|parent| parent.sync_all());
        return Ok(());
    }
    create_durably(parent)?;
    system::create_private_directory(&folder)?;
    system::open_directory(parent)?.sync_all()
}

fn options() -> OpenOptions {
    let mut options = system::private_file();
    options.read(true).write(true);
    options
}

impl Disk for OsDisk {
    fn root(&self) -> &Path {
        &self.root
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.root)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(options().create(true).truncate(true).open(self.root.join(name))?))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(options().open(self.root.join(name))?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.root.join(from), self.root.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.root.join(name))
    }

    fn sync_directory(&self) -> io::Result<()> {
        let mut has_failed = self.has_failed_sync.lock().expect("no thread panics while it syncs");
        if *has_failed {
            return Err(io::Error::other("an earlier sync failed"));
        }
        self.directory.sync_all().inspect_err(|_| *has_failed = true)
    }

    fn free_bytes(&self) -> io::Result<u64> {
        fs4::available_space(&self.root)
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        system::read_at(self, buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        system::write_at(self, bytes, offset)
    }

    /// `fdatasync` also flushes a change of length, which is all the metadata that matters here.
    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
