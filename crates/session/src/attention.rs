//! The connections and channels that need something done, so that no turn has to look at them all.

use crate::channel::settlement::Settlement;
use crate::output::Size;
use crate::peer::ConnectionKey;
use leveret_broker::{ClientKey, Subscription};
use std::collections::VecDeque;

#[derive(Default)]
pub struct Attention {
    /// Connections that the driver should look at.
    pub noticed: VecDeque<ConnectionKey>,
    /// Connections with output that waits for a commit.
    pub holding: Vec<ConnectionKey>,
    /// Connections whose input waits, and whether something has happened that may let it go on.
    pub paused: VecDeque<ConnectionKey>,
    pub may_resume: bool,
    /// Channels whose shared prefetch may have room for a consumer that waits.
    pub with_room: Vec<ClientKey>,
    /// Connections whose output may have room for a subscription that waits.
    pub drained: Vec<ConnectionKey>,
    /// Subscriptions that wait for the budget of output, by the size of their next message.
    pub starved: [VecDeque<Subscription>; Size::ALL.len()],
    /// When anything last had to wait for that budget, on the monotonic clock.
    pub starved_at: Option<u64>,
    pub settling: VecDeque<Settlement>,
    /// Channels that are owed confirms, and whether any of those confirms waits for no commit.
    pub confirming: Vec<ClientKey>,
    pub has_due_confirms: bool,
    /// Channels that wait for something of which no event tells. Their protocol is asked once in each turn.
    pub waiting: Vec<ClientKey>,
}
