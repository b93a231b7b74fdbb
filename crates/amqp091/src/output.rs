//! The budget for what clients have yet to read.
//!
//! As it fills, the broker first stops writing ahead of its clients, then holds back large messages, and at last all but
//! the smallest. So a few consumers that do not read harm nobody whose messages are smaller than theirs.

use leveret_broker::{Budget, Use};

/// Deliveries stop at this much, so a consumer that does not read holds no more than this and one message.
pub(crate) const DELIVERY_BYTES_MAX: u64 = 256 << 10;
/// The same for messages that would be dropped if they had to wait. A burst may not even have reached the socket yet.
const PERISHABLE_BYTES_MAX: u64 = 4 << 20;
/// The same once the budget is tight. A body of this size is covered by what a connection itself is charged.
pub(crate) const SMALL_BYTES: u64 = 2 << 10;

/// Of a body that is not small.
#[derive(Clone, Copy)]
pub(crate) enum Size {
    Medium,
    Large,
}

impl Size {
    pub const ALL: [Self; 2] = [Self::Medium, Self::Large];

    #[inline]
    pub fn of(body_bytes: u64) -> Option<Self> {
        (body_bytes > SMALL_BYTES).then_some(if body_bytes < DELIVERY_BYTES_MAX { Self::Medium } else { Self::Large })
    }

    #[inline]
    pub fn has_room(self, budget: &Budget) -> bool {
        budget.used(Use::Output) < budget.limit(Use::Output) / if matches!(self, Self::Large) { 2 } else { 1 }
    }
}

#[inline]
pub(crate) fn is_tight(budget: &Budget) -> bool {
    budget.used(Use::Output) >= budget.limit(Use::Output) / 4
}

/// A connection with this much unsent gets no delivery.
#[inline]
pub(crate) fn unsent_max(budget: &Budget, is_perishable: bool) -> u64 {
    match is_perishable {
        _ if is_tight(budget) => SMALL_BYTES,
        true => PERISHABLE_BYTES_MAX,
        false => DELIVERY_BYTES_MAX,
    }
}
