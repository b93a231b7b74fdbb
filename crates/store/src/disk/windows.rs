//! The calls of `unix.rs`, for Windows. The standard library shares every file, so an open one can be renamed or
//! removed.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;

/// Without this flag, a directory cannot be opened.
const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
/// Flushing needs a right to write. Whoever has made a folder in a directory has this one, even in a drive's root.
const FILE_ADD_SUBDIRECTORY: u32 = 0x0004;

/// There are no modes: a new file is as private as its folder.
pub fn private_file() -> OpenOptions {
    OpenOptions::new()
}

/// The directory inherits its parent's access list.
pub fn create_private_directory(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

pub fn open_directory(path: &Path) -> io::Result<File> {
    OpenOptions::new().access_mode(FILE_ADD_SUBDIRECTORY).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

/// A [`super::DiskFile`] is not `Sync`, so no other thread can move the cursor between the two calls.
pub fn read_at(mut file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(buffer)
}

pub fn write_at(mut file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes)
}
