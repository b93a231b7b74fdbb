//! The sizes of lost and found and of history, as a measurement of the disk has seen them.

use crate::batch::builder::BatchBuilder;
use leveret_store::Ticket;

#[derive(Clone, Copy, Default)]
pub(crate) struct Kept {
    pub lost_bytes: u64,
    pub history_bytes: u64,
}

/// Until the store has applied what was given up for one measurement, the next ones show the same shortage. They are
/// taken against the same sizes, so that it is not given up twice.
#[derive(Default)]
pub(crate) struct Baseline {
    kept: Kept,
    until: Ticket,
}

impl Baseline {
    pub fn for_measurement(&mut self, now: Kept, records: &BatchBuilder) -> Kept {
        if records.applied() >= self.until {
            *self = Self { kept: now, until: records.open_ticket() };
        }
        self.kept
    }
}
