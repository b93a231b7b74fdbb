//! Choosing who gives up space: always the largest.

use std::collections::BinaryHeap;

/// Among virtual hosts or queues of about one size, each gives up one part in this many before the largest is looked
/// for again.
const TURN_SHARE: u64 = 8;

/// The largest of some virtual hosts or queues.
pub(super) struct Largest<K> {
    pub key: K,
    pub bytes: u64,
    /// How much it should give up before the largest is looked for again.
    pub share: u64,
}

pub(super) fn pop_largest<K: Ord>(sizes: &mut BinaryHeap<(u64, K)>) -> Option<Largest<K>> {
    let (bytes, key) = sizes.pop()?;
    let second_bytes = sizes.peek().map_or(0, |(bytes, _)| *bytes);
    Some(Largest { key, bytes, share: (bytes - second_bytes).max(bytes.div_ceil(TURN_SHARE)) })
}
