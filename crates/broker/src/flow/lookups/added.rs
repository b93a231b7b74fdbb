//! What decided publishes have added, and the pages of those behind them in the line may not show.

use crate::batch::recent::Recent;
use crate::keys::QueueKey;
use crate::message::identity::KeyDigest;
use leveret_store::Seq;
use std::collections::BTreeMap;
use std::rc::Rc;

/// A message or a key that a look-up found.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Found {
    pub seq: Seq,
    /// For a filter: when the key stops counting, or 0 for never.
    pub counts_until: u64,
    /// For a cancel.
    pub body_bytes: u32,
    pub routing_key: Option<Rc<[u8]>>,
}

#[derive(Default)]
pub(super) struct Added {
    keys: Recent<(QueueKey, KeyDigest, Found)>,
    /// How many undecided cancels name each id in a schedule. No other delayed message is worth remembering.
    cancels: BTreeMap<(QueueKey, KeyDigest), usize>,
}

impl Added {
    pub fn insert(&mut self, reads_asked: u64, queue: QueueKey, digest: KeyDigest, found: Found) {
        self.keys.insert(reads_asked, (queue, digest, found));
    }

    pub fn under(&self, queue: QueueKey, digest: KeyDigest) -> impl Iterator<Item = Found> {
        let bound = |seq| (queue, digest, Found { seq, ..Found::default() });
        self.keys.range(bound(Seq::MIN)..=bound(Seq::MAX)).map(|(_, _, found)| found.clone())
    }

    /// See [`Recent::forget_before`].
    pub fn forget_before(&mut self, read: u64) {
        self.keys.forget_before(read);
    }

    pub fn begin_cancel(&mut self, schedule: QueueKey, digest: KeyDigest) {
        *self.cancels.entry((schedule, digest)).or_default() += 1;
    }

    pub fn end_cancel(&mut self, schedule: QueueKey, digest: KeyDigest) {
        let others = self.cancels.remove(&(schedule, digest)).expect("it was begun") - 1;
        self.cancels.extend((others > 0).then_some(((schedule, digest), others)));
    }

    pub fn has_cancels(&self) -> bool {
        !self.cancels.is_empty()
    }

    pub fn has_cancel_of(&self, schedule: QueueKey, digest: KeyDigest) -> bool {
        self.cancels.contains_key(&(schedule, digest))
    }
}
