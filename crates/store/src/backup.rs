//! A snapshot as one stream of bytes, and the single node's folder that is made of it.

use crate::checkpoint::DurableState;
use crate::disk::Disk;
use crate::folder::{self, Folder, HEADER_BYTES, Name};
use crate::{Error, FORMAT_VERSION, Result, Snapshot, Tuning};
use std::io::{self, Read};
use std::sync::Arc;

const MAGIC: &[u8; 8] = b"LEVERETB";
const PIECE_BYTES: u64 = 256 << 10;

impl Snapshot {
    /// Returns the length of the stream, and its pieces. Taking a piece blocks on the disk.
    pub fn into_backup(mut self) -> (u64, impl Iterator<Item = Result<Vec<u8>>> + Send) {
        let mut checkpoint = std::mem::take(&mut self.checkpoint);
        folder::seal(&mut checkpoint, 0);
        let length = checkpoint.len() as u64;
        let head = [MAGIC.as_slice(), &FORMAT_VERSION.to_le_bytes(), &length.to_le_bytes(), &checkpoint].concat();
        let bytes = head.len() as u64 + self.lengths().sum::<u64>();
        let pieces = self.pieces(PIECE_BYTES).into_iter().map(move |piece| self.read(piece));
        (bytes, [Ok(head)].into_iter().chain(pieces))
    }
}

/// Fills an empty `disk` from the stream of [`Snapshot::into_backup`]. `seed` should be unpredictable.
pub fn receive_backup(stream: impl Read, disk: Arc<dyn Disk>, tuning: Tuning, seed: u64) -> Result<()> {
    let mut source = BackupReader { stream, folder: Folder(disk) };
    let state = source.checkpoint()?;
    for (&number, &length) in state.durable.files.lengths() {
        let file = source.folder.create(Name::Segment(number))?;
        for offset in (0..length).step_by(PIECE_BYTES as usize) {
            file.write_at(&source.take(PIECE_BYTES.min(length - offset))?, offset)?;
        }
        file.sync()?;
    }
    state.complete_folder(&source.folder, tuning, &mut fastrand::Rng::with_seed(seed))
}

struct BackupReader<R> {
    stream: R,
    folder: Folder,
}

impl<R: Read> BackupReader<R> {
    fn checkpoint(&mut self) -> Result<DurableState> {
        let header = self.take(HEADER_BYTES as u64)?;
        let version = header.strip_prefix(MAGIC).ok_or_else(|| self.failed("what came is not a backup"))?;
        let version = u32::from_le_bytes(version.try_into().expect("the rest of a header"));
        if version > FORMAT_VERSION {
            return Err(Error::Newer { path: self.folder.0.root().into(), version });
        }
        let length = u64::from_le_bytes(self.take(8)?.try_into().expect("eight bytes were taken"));
        let sealed = self.take(length)?;
        let bytes = folder::unseal(&sealed).ok_or_else(|| self.failed("its checkpoint fails its checksum"))?;
        DurableState::decode(bytes).map_err(|cause| self.failed(cause))
    }

    /// Reads `length` bytes. Memory grows with what arrives, since `length` may be wrong.
    fn take(&mut self, length: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(PIECE_BYTES) as usize);
        match self.stream.by_ref().take(length).read_to_end(&mut bytes) {
            Ok(count) if count as u64 == length => Ok(bytes),
            Ok(_) => Err(self.failed("it ended too soon")),
            Err(cause) => Err(self.failed(cause)),
        }
    }

    fn failed(&self, cause: impl ToString) -> Error {
        let cause = io::Error::other(cause.to_string());
        Error::Io { path: self.folder.0.root().into(), action: "receive the backup", cause }
    }
}
