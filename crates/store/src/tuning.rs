//! How large the files grow, and how eagerly they are tidied.

/// The sizes that shape the files. Tests shrink them, to reach every path with little data.
#[derive(Debug, Clone, Copy)]
pub struct Tuning {
    /// A journal file takes no further frame once it is this long.
    pub journal_file_bytes: u64,
    /// How much journal a restart may have to read.
    pub checkpoint_bytes: u64,
    /// How much memory the messages not yet in a segment may take, for durable and for other queues.
    pub tail_bytes: u64,
    /// Takes the place of `tail_bytes` while messages only arrive, since nobody then gains from having them in memory.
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

impl Tuning {
    /// The default, with tails and filters that each take at most a thirty-second of `memory_bytes`.
    pub fn within(memory_bytes: u64) -> Self {
        let usual = Self::default();
        let share = (memory_bytes / 32).max(usual.backlog_tail_bytes);
        Self { tail_bytes: usual.tail_bytes.min(share), filter_bytes: usual.filter_bytes.min(share), ..usual }
    }

    /// A frame that is larger is written in pieces.
    pub(crate) fn frame_buffer_bytes(self) -> usize {
        self.tail_bytes as usize / 2
    }
}

/// How much tidying the journal and the store should do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// Batches are arriving: do only what the limits demand, and keep spare journal files.
    Busy,
    /// Nothing is waiting, or disk space is short: give back all the disk space and memory that can be had.
    Idle,
}
