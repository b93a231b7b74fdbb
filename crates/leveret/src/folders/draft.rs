//! A data folder that is being made. It gets its name only once it is whole.

use crate::failure::{ExitKind, Result};
use leveret_store::disk::OsDisk;
use std::fs;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

pub struct Draft {
    pub path: PathBuf,
    target: PathBuf,
}

impl Draft {
    /// Fails if `target` or its draft exists. Returns where the draft would be.
    pub fn check_vacant(target: &Path) -> Result<PathBuf> {
        let mut name = target.file_name().unwrap_or_default().to_owned();
        name.push(".partial");
        let path = target.with_file_name(name);
        for (path, advice) in [(target, "name a new folder"), (&*path, "it is not whole, so delete or rename it")] {
            if path.symlink_metadata().is_ok() {
                return Err(ExitKind::Usage.because(format!("{} already exists; {advice}", path.display())));
            }
        }
        Ok(path)
    }

    /// Makes the draft and has `write` fill it. If that fails, the draft is removed.
    pub fn fill<T>(target: &Path, write: impl FnOnce(Arc<OsDisk>) -> Result<T>) -> Result<(Self, T)> {
        let path = Self::check_vacant(target)?;
        let outcome = write(OsDisk::lock(&path)?.into()).inspect_err(|_| drop(fs::remove_dir_all(&path)))?;
        Ok((Self { path, target: path::absolute(target)? }, outcome))
    }

    /// Gives the draft its final name.
    pub fn publish(self) -> Result {
        let failed = |cause| ExitKind::Io.because(format!("cannot rename {}: {cause}", self.path.display()));
        fs::rename(&self.path, &self.target).map_err(failed)?;
        #[cfg(unix)]
        if let Some(parent) = self.target.parent() {
            fs::File::open(parent).and_then(|parent| parent.sync_all()).map_err(failed)?;
        }
        Ok(())
    }
}

/// The seed that the store wants for a new folder.
pub fn random_seed() -> Result<u64> {
    getrandom::u64().map_err(|error| ExitKind::Software.because(error.to_string()))
}
