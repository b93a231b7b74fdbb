//! What the disk has room for.
//!
//! A message takes its size twice for a moment: in the journal, and in the segment that a checkpoint must write before
//! it can free the journal. A disk with no room for that second copy could never be drained, so the copy counts from
//! the start.

/// What is kept for acknowledgements, and for one more message to come in. The limit on free space is never below it.
pub const DISK_RESERVE_BYTES: u64 = 64 << 20;
/// Of the reserve, the part that nothing but acknowledgements may take: a file of the journal, and a checkpoint.
const ACKS_BYTES: u64 = 24 << 20;
/// With less than this free, moves are rationed. That is a little more than any move needs, and no more than is left
/// once a message of the usual limit has come in.
pub const DISK_TIGHT_BYTES: u64 = 48 << 20;
/// A move that frees its original and is not rationed stops here, which leaves the rations some room.
const PLAIN_MOVES_BYTES: u64 = 42 << 20;
/// Everybody waits at four times the pipeline's capacity, and all of that is written twice.
const PIPELINE_SHARE: u64 = 8;
const PIPELINE_BYTES_MIN: u64 = 256 << 10;
/// Less than this may be on its way, or wait for a checkpoint, for as long as the broker is busy.
const STANDING_BYTES: u64 = 16 << 20;

/// The latest measurement. In a cluster it is that of the member with least space.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DiskRoom {
    pub free_bytes: u64,
    /// What the store has yet to copy into segments.
    pub owed_bytes: u64,
    /// What the journal may take before it gives any back, however little the queues hold.
    pub journal_growth_bytes: u64,
}

impl Default for DiskRoom {
    fn default() -> Self {
        Self { free_bytes: u64::MAX, owed_bytes: 0, journal_growth_bytes: 0 }
    }
}

/// Whether something that must be written whole can be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    Now,
    /// Once the store has caught up.
    Later,
    /// Not until consumers or an operator make room.
    No,
}

impl DiskRoom {
    /// The least limit on free space with which a message of this size fits whenever there is no alarm.
    pub fn least_limit(message_bytes: u64) -> u64 {
        (ACKS_BYTES + 2 * message_bytes).max(DISK_RESERVE_BYTES)
    }

    /// The free space that something of this size needs.
    pub(crate) fn needed_for(bytes: u64) -> u64 {
        ACKS_BYTES + 2 * bytes
    }

    /// The pipeline narrows as the disk fills, so that what is in it when the alarm comes still fits.
    #[inline]
    pub(crate) fn pipeline_bytes_max(self) -> u64 {
        let spare = self.free_bytes.saturating_sub(self.owed_bytes + self.journal_growth_bytes + DISK_RESERVE_BYTES);
        (spare / PIPELINE_SHARE).max(PIPELINE_BYTES_MIN)
    }

    /// Whether the disk would be tight after `bytes` that follow the `pipeline_bytes` that are on their way.
    pub(crate) fn is_tight_after(self, bytes: u64, pipeline_bytes: u64) -> bool {
        let spoken_for = 2 * pipeline_bytes + self.owed_bytes + self.journal_growth_bytes;
        self.free_bytes < DISK_TIGHT_BYTES + bytes + spoken_for
    }

    pub(crate) fn has_room_for_plain_moves(self) -> bool {
        self.free_bytes >= PLAIN_MOVES_BYTES + self.owed_bytes + self.journal_growth_bytes
    }

    /// For `bytes` that would follow the `pipeline_bytes` that are on their way.
    pub(crate) fn fit(self, bytes: u64, pipeline_bytes: u64) -> Fit {
        let (own, others) = (Self::needed_for(bytes), 2 * pipeline_bytes + self.owed_bytes);
        match self.free_bytes {
            free if own + others <= free => Fit::Now,
            free if own <= free && others > STANDING_BYTES => Fit::Later,
            _ => Fit::No,
        }
    }
}
