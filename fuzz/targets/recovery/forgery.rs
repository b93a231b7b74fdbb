//! Edits to a data folder, with the checksums mended if need be. `docs/storage.md` gives the formats.

use arbitrary::Arbitrary;
use leveret_store::disk::{Disk, DiskFile, MemoryDisk};
use std::io;
use std::path::Path;
use std::sync::Arc;

const MAGIC_AND_VERSION_BYTES: usize = 12;
const PAGE_BYTES: usize = 4096;
const JOURNAL_HEADER_BYTES: usize = 32;
const FRAME_HEAD_BYTES: usize = 40;

#[derive(Debug, Arbitrary)]
pub struct Edit {
    piece: u8,
    at: u16,
    change: Change,
}

#[derive(Debug, Arbitrary)]
enum Change {
    Flip(u8),
    /// A varint, over the bytes that are there.
    Overwrite(u64, u8),
    /// A varint, in place of the one that is there.
    Replace(u64, u8),
    Remove(u8),
    Repeat(u8),
    Truncate,
}

/// A whole file, or of a journal file its header or one frame, so that no edit is wasted on padding.
#[derive(Clone)]
struct Piece {
    file: String,
    offset: usize,
    bytes: Vec<u8>,
    /// For a frame.
    salt: Option<u32>,
}

pub struct Original(Vec<Piece>);

impl Original {
    pub fn of(disk: &MemoryDisk) -> Self {
        let mut pieces = Vec::new();
        for name in disk.list().unwrap() {
            let file = disk.open(&name).unwrap();
            let mut bytes = vec![0; file.size().unwrap() as usize];
            file.read_at(&mut bytes, 0).unwrap();
            let piece = |offset, length, salt| Piece {
                file: name.clone(),
                offset,
                bytes: bytes[offset..][..length].into(),
                salt,
            };
            let Some(generation) = name.strip_prefix("journal-") else {
                pieces.push(piece(0, bytes.len(), None));
                continue;
            };
            let salt = crc32fast::hash(&[&bytes[20..28], &generation.parse::<u64>().unwrap().to_le_bytes()].concat());
            pieces.push(piece(0, JOURNAL_HEADER_BYTES, None));
            for (page, frame) in bytes.chunks(PAGE_BYTES).enumerate() {
                if checksum(salt, &frame[..36]) == frame[36..FRAME_HEAD_BYTES] {
                    pieces.push(piece(page * PAGE_BYTES, FRAME_HEAD_BYTES + payload_bytes(frame) as usize, Some(salt)));
                }
            }
        }
        assert!(pieces.iter().any(|it| it.salt.is_some()) && pieces.iter().any(|it| it.file.starts_with("segment")));
        Self(pieces)
    }

    pub fn edited(&self, edits: &[Edit], mends_checksums: bool) -> Arc<dyn Disk> {
        let mut pieces = self.0.clone();
        for edit in edits {
            edit.apply(&mut pieces[usize::from(edit.piece) % self.0.len()].bytes);
        }
        let disk = MemoryDisk::with_seed(1);
        for (mut piece, original) in pieces.into_iter().zip(&self.0) {
            if let Some(salt) = piece.salt.filter(|_| mends_checksums && piece.bytes.len() >= FRAME_HEAD_BYTES) {
                mend_frame(&mut piece.bytes, original.bytes.len(), salt);
            }
            if piece.file.starts_with("journal-") {
                piece.bytes.resize(piece.bytes.len().next_multiple_of(PAGE_BYTES), 0);
            }
            let file = if piece.offset == 0 { disk.create(&piece.file) } else { disk.open(&piece.file) };
            file.unwrap().write_at(&piece.bytes, piece.offset as u64).unwrap();
        }
        if mends_checksums { Arc::new(MendingDisk(disk)) } else { Arc::new(disk) }
    }
}

impl Edit {
    fn apply(&self, bytes: &mut Vec<u8>) {
        let Some(at) = usize::from(self.at).checked_rem(bytes.len()) else { return };
        let end = bytes.len();
        let span = |length: usize| at..end.min(at + length);
        match self.change {
            Change::Flip(bits) => bytes[at] ^= bits,
            Change::Overwrite(number, shift) => {
                bytes[at..].iter_mut().zip(varint(number, shift)).for_each(|(old, new)| *old = new);
            }
            Change::Replace(number, shift) => {
                let old = span(1 + bytes[at..].iter().take_while(|&&byte| byte >= 0x80).count());
                bytes.splice(old, varint(number, shift));
            }
            Change::Remove(length) => drop(bytes.drain(span(length.into()))),
            Change::Repeat(length) => {
                let copy = bytes[span(length.into())].to_vec();
                bytes.splice(at..at, copy);
            }
            Change::Truncate => bytes.truncate(at),
        }
    }
}

/// The shift makes numbers of every magnitude equally likely.
fn varint(number: u64, shift: u8) -> Vec<u8> {
    let (mut rest, mut bytes) = (!number >> (shift % 64), Vec::new());
    while rest >= 0x80 {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    bytes.push(rest as u8);
    bytes
}

fn checksum(salt: u32, bytes: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(salt);
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}

fn payload_bytes(frame: &[u8]) -> u64 {
    u64::from_le_bytes(*frame.first_chunk().unwrap())
}

/// The length moves with the payload's, so that an edit to the length itself stays.
fn mend_frame(frame: &mut [u8], original_bytes: usize, salt: u32) {
    let length = payload_bytes(frame).wrapping_add(frame.len() as u64).wrapping_sub(original_bytes as u64);
    let (head, payload) = frame.split_at_mut(FRAME_HEAD_BYTES);
    head[..8].copy_from_slice(&length.to_le_bytes());
    head[32..36].copy_from_slice(&checksum(salt, payload));
    let (fields, own) = head.split_at_mut(36);
    own.copy_from_slice(&checksum(salt, fields));
}

/// Apart from headers and frames, the store reads only whole blocks that end with their checksum. Mending each as it
/// is read also covers the blocks that an edited offset makes up.
struct MendingDisk(MemoryDisk);

struct MendingFile {
    file: Box<dyn DiskFile>,
    is_journal: bool,
}

impl Disk for MendingDisk {
    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(MendingFile { file: self.0.open(name)?, is_journal: name.starts_with("journal") }))
    }

    fn root(&self) -> &Path {
        self.0.root()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.0.list()
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        self.0.create(name)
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

impl DiskFile for MendingFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_at(buffer, offset)?;
        let is_block = if offset == 0 { buffer.len() != MAGIC_AND_VERSION_BYTES } else { !self.is_journal };
        if is_block && let Some((data, sum)) = buffer.split_last_chunk_mut() {
            *sum = checksum(0, data);
        }
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync()
    }
}
