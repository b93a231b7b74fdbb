//! Giving back the empty slots that a burst leaves in a deque.

use std::collections::VecDeque;

/// A deque with room for no more items than this is not worth shrinking.
pub(crate) const SLOTS_KEPT: usize = 8;

/// Shrinks a deque that is less than a quarter full.
#[inline]
pub(crate) fn shrink_after_burst<T>(items: &mut VecDeque<T>) {
    if items.capacity() > SLOTS_KEPT.max(4 * items.len()) {
        items.shrink_to(2 * items.len());
    }
}
