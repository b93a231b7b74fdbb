use crate::{Page, Ticket};

/// What an engine is told of its batches. A ticket stands for every batch up to it.
#[derive(Debug)]
pub enum Notice {
    /// The batches would survive a power cut.
    Committed(Ticket),
    /// The store has the batches, so the engine's memory for them is free.
    Applied {
        ticket: Ticket,
        /// The answers to their reads.
        pages: Vec<Page>,
        /// If this is false, the notice can wait for whenever the engine next runs.
        is_urgent: bool,
    },
    /// The answer to a read whose batch the store has yet to apply.
    Early(Box<Page>),
}

impl Notice {
    /// Whether a sleeping engine should be woken for this notice.
    pub fn is_urgent(&self) -> bool {
        !matches!(self, Self::Applied { is_urgent: false, .. })
    }
}
