//! A log file that rotates by size.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// The file is opened for each write, so `logrotate` may move it at any time and needs to send no signal.
pub struct LogFile {
    path: PathBuf,
    /// The file that was opened last. It takes the lines while the path cannot be opened, as when the process has no
    /// file descriptor left.
    last: File,
    rotation_bytes: u64,
    rotation_count: u32,
}

impl LogFile {
    pub fn open(path: &Path, rotation_bytes: u64, rotation_count: u32) -> io::Result<Self> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(Self { path: path.into(), last: append_to(path)?, rotation_bytes, rotation_count })
    }

    /// The newest old file is `NAME.0`, as with RabbitMQ.
    fn rotate(&self) -> io::Result<()> {
        let old = |number: u32| {
            let mut name = self.path.clone().into_os_string();
            name.push(format!(".{number}"));
            PathBuf::from(name)
        };
        for number in (1..self.rotation_count).rev().filter(|number| old(number - 1).exists()) {
            fs::rename(old(number - 1), old(number))?;
        }
        if self.rotation_count == 0 { fs::remove_file(&self.path) } else { fs::rename(&self.path, old(0)) }
    }
}

fn append_to(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).open(path)
}

impl Write for LogFile {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        if let Ok(file) = append_to(&self.path) {
            self.last = file;
        }
        self.last.write_all(lines)?;
        if self.rotation_bytes > 0 && self.last.metadata()?.len() >= self.rotation_bytes {
            self.rotate()?;
        }
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
