//! Everything that Leveret keeps: a journal of outcomes, and the state that they add up to.
//!
//! A [`Batch`] goes first to the [`Journal`], which makes it durable, and then to the [`Store`], which applies it.
//! The two share no state, so each can have a thread. [`open`] recovers both, and [`pipeline`] drives them.
//! `docs/storage.md` gives the formats.

mod backup;
mod batch;
mod books;
pub mod check;
mod checkpoint;
pub mod disk;
mod early;
mod error;
mod folder;
mod history;
mod index;
mod journal;
mod lane;
mod live_set;
pub mod pipeline;
mod queue_set;
mod read;
mod record;
mod recovery;
mod replica;
mod segment;
mod snapshot;
mod spool;
mod store;
mod tuning;
mod validate;
mod version;

pub use backup::receive_backup;
pub use batch::{Batch, BatchId, Ticket};
pub use books::{Books, DropReason, Exit};
pub use early::{EarlyPost, EarlyReads, early_reads};
pub use error::{Error, Result, unless_full};
pub use history::Departure;
pub use index::{
    FINGERPRINT_ANNOTATION, ID_HEADERS, Ids, Key, KeyKind, LONG_CORRELATION_ID, LONG_ID, SPRING_CORRELATION_HEADER,
};
pub use journal::{Journal, Location, LogChange, Position, Release};
pub use lane::LaneSummary;
pub use leveret_codec::{Message, MessageParts};
pub use read::{Mark, Page, Prefix, Read, Selection, Stored};
pub use record::{DefinitionId, Detail, Keeping, Leavers, LeavingRun, Passage, QueueId, Record, Seq};
pub use recovery::{open, open_replica};
pub use replica::Replica;
pub use snapshot::{PartContents, PartWriter, Piece, Snapshot};
pub use store::{QueueSummary, Store};
pub use tuning::{Pace, Tuning};
pub use version::FORMAT_VERSION;
