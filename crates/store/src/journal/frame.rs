//! The journal's two units: a file, and the frame that one write and one sync add to it.

use crate::folder::{self, CHECKSUM_BYTES, DataFile, Folder, HEADER_BYTES, Name};
use crate::{BatchId, Record, Result};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// Frames start on page boundaries, so that a torn write cannot touch a frame that was already synced.
pub(super) const ALIGNMENT: u64 = 4096;
pub(super) const HEAD_BYTES: usize = 40;

/// Stored by position, so a new kind goes at the end.
#[derive(Serialize, Deserialize)]
pub(super) enum JournalEntry<'a> {
    Batch {
        id: BatchId,
        records: Cow<'a, [Record]>,
    },
    #[serde(borrow)]
    Replicated(LogChange<'a>),
}

/// A change to a cluster's log. The journal is only ever appended to, so cutting off a suffix is an entry too.
///
/// Stored by position, so a new kind goes at the end.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum LogChange<'a> {
    /// `head` is meant to be kept in memory, and `body` to be read back when it is needed.
    Append {
        index: u64,
        #[serde(with = "serde_bytes")]
        head: &'a [u8],
        #[serde(with = "serde_bytes")]
        body: &'a [u8],
    },
    /// Voids the entries from this index on.
    Cut { from: u64 },
}

/// An open journal file.
pub(super) struct JournalFile {
    pub file: DataFile,
    pub size: u64,
    /// A frame that ends at or past this offset is the file's last.
    pub full_at: u64,
    /// The seed of every checksum. It differs with each generation, so a recycled file's old frames are void, and it is
    /// random, so no publisher can put a valid frame inside a body.
    salt: u32,
}

impl JournalFile {
    pub fn create(folder: &Folder, generation: u64, full_at: u64, random: u64) -> Result<()> {
        let mut page = Name::NextJournal.header();
        page.extend([full_at, random].map(u64::to_le_bytes).as_flattened());
        folder::seal(&mut page, 0);
        page.resize(ALIGNMENT as usize, 0);
        folder.publish(Name::NextJournal, Name::Journal(generation), &page)
    }

    pub fn open(folder: &Folder, generation: u64) -> Result<Self> {
        let file = folder.open(Name::Journal(generation))?;
        let header = file.read_sealed(0, (HEADER_BYTES + 16 + CHECKSUM_BYTES) as u64)?;
        let [full_at, random] = words(&header[HEADER_BYTES..]);
        let salt = crc32fast::hash([random, generation].map(u64::to_le_bytes).as_flattened());
        Ok(Self { size: file.size()?, file, full_at, salt })
    }

    /// Opens a file whose header is damaged. The salt is worked back from the head of the first frame, whose payload
    /// must then agree. A recycled file's old frames thus look sound, and only their indexes show that they are stale.
    pub fn open_without_header(folder: &Folder, generation: u64) -> Result<Self> {
        let file = folder.open_unchecked(Name::Journal(generation))?;
        let (size, bytes) = (file.size()?, file.read(ALIGNMENT, HEAD_BYTES as u64)?);
        let (data, &checksum) = bytes.split_last_chunk().expect("a head ends with its checksum");
        let journal = Self { file, size, full_at: u64::MAX, salt: salt_of(data, u32::from_le_bytes(checksum)) };
        let head = FrameHead::decode(&bytes, &journal).filter(|head| head.payload_bytes < size);
        let payload = head.map(|head| journal.file.read(ALIGNMENT + HEAD_BYTES as u64, head.payload_bytes));
        match head.zip(payload.transpose()?) {
            Some((head, payload)) if journal.checksum(&payload) == head.payload_checksum => Ok(journal),
            _ => Err(journal.file.damaged(ALIGNMENT, "the first frame is not sound")),
        }
    }

    pub fn hasher(&self) -> crc32fast::Hasher {
        crc32fast::Hasher::new_with_initial(self.salt)
    }

    pub fn checksum(&self, bytes: &[u8]) -> u32 {
        let mut hasher = self.hasher();
        hasher.update(bytes);
        hasher.finalize()
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct FrameHead {
    pub payload_bytes: u64,
    /// Entries are numbered without gaps across all frames and files.
    pub first_index: u64,
    pub entries: u64,
    /// Entries below this index are committed once the frame is synced: all on a single node, and none in a cluster.
    pub commit_index: u64,
    pub payload_checksum: u32,
}

impl FrameHead {
    pub fn encode(self, file: &JournalFile) -> [u8; HEAD_BYTES] {
        let mut bytes = [0; HEAD_BYTES];
        let words = [self.payload_bytes, self.first_index, self.entries, self.commit_index];
        bytes[..32].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        bytes[32..36].copy_from_slice(&self.payload_checksum.to_le_bytes());
        let checksum = file.checksum(&bytes[..36]);
        bytes[36..].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8], file: &JournalFile) -> Option<Self> {
        let [payload_bytes, first_index, entries, commit_index, checksums] = words(bytes);
        let sound = entries > 0 && file.checksum(&bytes[..36]) == (checksums >> 32) as u32;
        sound.then_some(Self { payload_bytes, first_index, entries, commit_index, payload_checksum: checksums as u32 })
    }

    /// The size of the whole frame, padding included.
    pub fn frame_bytes(self) -> u64 {
        (HEAD_BYTES as u64 + self.payload_bytes).next_multiple_of(ALIGNMENT)
    }
}

/// The salt with which `data` has `checksum`, found by running CRC-32 backwards, a bit at a time.
fn salt_of(data: &[u8], checksum: u32) -> u32 {
    const POLYNOMIAL: u32 = 0xEDB8_8320;
    let step_back = |state: u32, _| if state >> 31 == 1 { (state ^ POLYNOMIAL) << 1 | 1 } else { state << 1 };
    !data.iter().rfold(!checksum, |state, &byte| (0..8).fold(state, step_back) ^ u32::from(byte))
}

fn words<const N: usize>(bytes: &[u8]) -> [u64; N] {
    std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index]))
}
