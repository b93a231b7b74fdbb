//! The facts from outside that every part may read, and that only the driver changes.

use std::time::Duration;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Now {
    /// Since the Unix epoch. Deadlines that must survive a restart are on this clock.
    pub wall_us: u64,
    /// Since any fixed moment. This clock never goes back.
    pub monotonic_us: u64,
}

/// Saturates, since a configuration may give any duration.
pub fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

/// What the broker is so short of that publishers are blocked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Alarm {
    Disk,
    Memory,
    Both,
}

impl Alarm {
    /// In RabbitMQ's words.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Disk => "low on disk",
            Self::Memory => "low on memory",
            Self::Both => "low on disk & memory",
        }
    }
}

#[derive(Default)]
pub(crate) struct Conditions {
    pub now: Now,
    pub alarm: Option<Alarm>,
    /// The disk is too full even for the second copy that a move needs until the next checkpoint.
    pub holds_moves: bool,
    pub is_stopping: bool,
    /// Whether the configuration and the disk leave lost and found any room for bodies.
    pub has_room_for_lost: bool,
}
