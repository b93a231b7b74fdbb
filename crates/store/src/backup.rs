//! A snapshot as one stream of bytes, and the single node's folder that is made of it.

use crate::checkpoint::State;
use crate::disk::Disk;
use crate::folder::{self, Folder, HEADER_BYTES, Name};
use crate::{Error, FORMAT_VERSION, Result, Snapshot, Tuning};
use std::io::{self, Read};
use std::sync::Arc;

const MAGIC: &[u8; 8] = b"LEVERETB";
const PIECE_BYTES: u64 = 256 << 10;

impl Snapshot {
    /// The length of the stream, and its pieces. Each of those blocks on the disk.
    pub fn into_backup(mut self) -> (u64, impl Iterator<Item = Result<Vec<u8>>> + Send) {
        let mut checkpoint = std::mem::take(&mut self.checkpoint);
        folder::seal(&mut checkpoint, 0);
        let length = checkpoint.len() as u64;
        let head = [MAGIC.as_slice(), &FORMAT_VERSION.to_le_bytes(), &length.to_le_bytes(), &checkpoint].concat();
        let lengths: Vec<u64> = self.lengths().collect();
        let bytes = head.len() as u64 + lengths.iter().sum::<u64>();
        let places = lengths.into_iter().enumerate().flat_map(|(part, length)| {
            (0..length).step_by(PIECE_BYTES as usize).map(move |at| (part, at, PIECE_BYTES.min(length - at)))
        });
        (bytes, [Ok(head)].into_iter().chain(places.map(move |(part, at, length)| self.read(part, at, length))))
    }
}

/// Fills an empty `disk` from the stream of [`Snapshot::into_backup`]. `seed` should be unpredictable.
pub fn receive_backup(stream: impl Read, disk: Arc<dyn Disk>, tuning: Tuning, seed: u64) -> Result<()> {
    let mut source = Source { stream, folder: Folder(disk) };
    let state = source.checkpoint()?;
    for (&number, &length) in &state.shelf.files {
        let file = source.folder.create(Name::Segment(number))?;
        for offset in (0..length).step_by(PIECE_BYTES as usize) {
            file.write_at(&source.take(PIECE_BYTES.min(length - offset))?, offset)?;
        }
        file.sync()?;
    }
    state.found(&source.folder, tuning, &mut fastrand::Rng::with_seed(seed))
}

struct Source<R> {
    stream: R,
    folder: Folder,
}

impl<R: Read> Source<R> {
    fn checkpoint(&mut self) -> Result<State> {
        let header = self.take(HEADER_BYTES as u64)?;
        let version = header.strip_prefix(MAGIC).ok_or_else(|| self.failed("what came is not a backup"))?;
        let version = u32::from_le_bytes(version.try_into().expect("the rest of a header"));
        if version > FORMAT_VERSION {
            return Err(Error::Newer { path: self.folder.0.root().into(), version });
        }
        let length = u64::from_le_bytes(self.take(8)?.try_into().expect("eight bytes were taken"));
        let sealed = self.take(length)?;
        let bytes = folder::unseal(&sealed).ok_or_else(|| self.failed("its checkpoint fails its checksum"))?;
        State::decode(bytes).map_err(|cause| self.failed(cause))
    }

    /// Memory grows with what comes, not with what `length` claims.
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
