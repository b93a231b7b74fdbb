//! The budget for what clients have yet to read.
//!
//! As it fills, the broker first stops writing ahead of its clients, then holds back huge and large messages, and at last
//! all but the smallest. So a few consumers that do not read harm nobody whose messages are smaller than theirs.

use crate::intake::Account;
use leveret_broker::{Budget, Use};

/// Deliveries stop at this much, so a consumer that does not read holds no more than this and one message.
pub const DELIVERY_BYTES_MAX: u64 = 256 << 10;
/// The same for messages that would be dropped if they had to wait. A burst may not even have reached the socket yet.
const PERISHABLE_BYTES_MAX: u64 = 4 << 20;
/// The same once the budget is tight. A message of this size is covered by what a connection itself is charged.
pub const SMALL_BYTES: u64 = 2 << 10;

/// Where [`Size::Medium`] and [`Size::Huge`] begin. [`Size::Large`] begins at [`DELIVERY_BYTES_MAX`].
const MEDIUM_BYTES: u64 = 16 << 10;
const HUGE_BYTES: u64 = 4 << 20;

/// Of a message that is not small.
#[derive(Clone, Copy)]
pub enum Size {
    Modest,
    Medium,
    Large,
    Huge,
}

impl Size {
    pub const ALL: [Self; 4] = [Self::Modest, Self::Medium, Self::Large, Self::Huge];

    #[inline]
    pub fn of(bytes: u64) -> Option<Self> {
        match bytes {
            ..=SMALL_BYTES => None,
            HUGE_BYTES.. => Some(Self::Huge),
            DELIVERY_BYTES_MAX.. => Some(Self::Large),
            MEDIUM_BYTES.. => Some(Self::Medium),
            _ => Some(Self::Modest),
        }
    }

    /// Each size leaves room for the smaller ones. None needs so little in use that slow readers alone could starve it.
    #[inline]
    pub fn has_room(self, budget: &Budget) -> bool {
        let eighths = match self {
            // A return or a direct reply of any size may pass seven eighths.
            Self::Modest => 12,
            Self::Medium => 8,
            Self::Large => 6,
            Self::Huge => 3,
        };
        budget.used(Use::Output) < budget.limit(Use::Output) / 8 * eighths
    }

    /// The connection for whose transaction others wait may need its next message in order to commit. Those others
    /// do not read meanwhile, so their output would never make room.
    #[inline]
    pub fn has_room_for(self, budget: &Budget, account: &Account) -> bool {
        self.has_room(budget) || (account.is_awaited() && Self::Medium.has_room(budget))
    }
}

/// For a large publish, which may come back as a return. Unread returns thus leave room for deliveries.
pub fn has_room_for_return(budget: &Budget) -> bool {
    budget.used(Use::Output) < budget.limit(Use::Output) / 8 * 7
}

#[inline]
pub fn is_tight(budget: &Budget) -> bool {
    budget.used(Use::Output) >= budget.limit(Use::Output) / 4
}

/// A connection with this much unsent gets no delivery.
#[inline]
pub fn unsent_max(budget: &Budget, is_perishable: bool) -> u64 {
    match is_perishable {
        _ if is_tight(budget) => SMALL_BYTES,
        true => PERISHABLE_BYTES_MAX,
        false => DELIVERY_BYTES_MAX,
    }
}
