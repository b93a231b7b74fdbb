//! Everything that Leveret keeps: a journal of outcomes, and the state that they add up to.
//!
//! A [`Batch`] goes first to the [`Journal`], which makes it durable, and then to the [`Store`], which applies it.
//! The two share no state, so each can have a thread. [`open`] recovers both. `docs/storage.md` gives the formats.

mod backup;
mod batch;
mod books;
pub mod check;
mod checkpoint;
pub mod disk;
mod error;
mod folder;
mod index;
mod journal;
mod lane;
mod message;
mod read;
mod record;
mod recovery;
mod replica;
mod segment;
mod sense;
mod shelf;
mod store;

pub use backup::receive_backup;
pub use batch::{Batch, BatchId, Ticket};
pub use books::{Books, DropReason, Exit};
pub use error::{Error, Result, unless_full};
pub use folder::FORMAT_VERSION;
pub use index::{FINGERPRINT_ANNOTATION, Key, KeyKind, SPRING_CORRELATION_HEADER};
pub use journal::{Change, Journal, Location, Position};
pub use lane::LaneSummary;
pub use message::{Message, MessageParts};
pub use read::{Mark, Page, Read, Selection, Stored};
pub use record::{DefinitionId, QueueId, Record, Seq};
pub use recovery::{open, open_replica};
pub use replica::{Contents, PartWriter, Replica, Snapshot};
pub use store::{Pace, QueueSummary, Release, Store};

/// The sizes that shape the files. Tests shrink them, to reach every path with little data.
#[derive(Debug, Clone, Copy)]
pub struct Tuning {
    /// A journal file takes no further frame once it is this long.
    pub journal_file_bytes: u64,
    /// How much journal a restart may have to read.
    pub checkpoint_bytes: u64,
    /// How much memory the messages not yet in a segment may take, for durable and for other queues.
    pub tail_bytes: u64,
    /// The same while messages only arrive, since nobody then gains from having them in memory.
    pub backlog_tail_bytes: u64,
    /// A queue with at least this much to write gets a file to itself; smaller ones share one.
    pub own_file_bytes: u64,
    /// The unit in which segments are read and checksummed.
    pub block_bytes: usize,
    /// How much memory the filters of keys may take, for durable and for other queues. Past it, look-ups read more.
    pub filter_bytes: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            journal_file_bytes: 16 << 20,
            checkpoint_bytes: 128 << 20,
            tail_bytes: 16 << 20,
            backlog_tail_bytes: 3 << 20,
            own_file_bytes: 1 << 20,
            block_bytes: 16 << 10,
            filter_bytes: 64 << 20,
        }
    }
}
