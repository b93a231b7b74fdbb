//! A planted bug: each sync of a journal file is put off until the next write.

use leveret_store::disk::{Disk, DiskFile, MemoryDisk};
use std::io;
use std::path::Path;

pub struct Lazy(pub MemoryDisk);

struct LazyFile(Box<dyn DiskFile>);

impl Disk for Lazy {
    fn root(&self) -> &Path {
        self.0.root()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.0.list()
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        self.0.create(name)
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        self.0.open(name).map(|file| if name.starts_with("journal-") { Box::new(LazyFile(file)) } else { file })
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.rename(from, to)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.remove(name)
    }

    fn sync_directory(&self) -> io::Result<()> {
        self.0.sync_directory()
    }

    fn free_bytes(&self) -> io::Result<u64> {
        self.0.free_bytes()
    }
}

impl DiskFile for LazyFile {
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.0.read_at(buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.0.sync().and_then(|()| self.0.write_at(bytes, offset))
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for LazyFile {
    fn drop(&mut self) {
        let _ = self.0.sync();
    }
}
