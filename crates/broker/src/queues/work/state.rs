//! What a work queue holds. A message is ready, leased, departing, or waiting for a retry.

use crate::batch::budget::Charge;
use crate::conditions::Now;
use crate::queues::common::{Common, QueueMut};
use crate::queues::entry::{Entry, Span, WAITING_LANE};
use crate::queues::key_order::Blockage;
use crate::queues::outflow::Outflow;
use crate::queues::ready::Ready;
use crate::queues::subscribers::Subscribers;
use crate::queues::waiting::Waiting;
use crate::queues::watch::Watch;
use crate::queues::work::line::{Departure, Departures, Fate};
use crate::queues::work::loop_watch::LoopWatch;
use crate::settings::queue::{OverflowPolicy, QueueSettings};
use crate::traffic::Traffic;
use leveret_codec::BOOKKEEPING_BYTES;
use leveret_store::{Books, DropReason, Exit, QueueId, QueueSummary, Seq, Ticket};
use std::rc::Rc;

/// A queue that drops its head may be over its limit by one part in this many of the cache.
const OVERRUN_SHARE: u64 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Oldest {
    /// When the message entered the queue, in microseconds since the Unix epoch.
    pub received_at: u64,
    /// The property that its publisher set.
    pub timestamp: Option<u64>,
}

impl Oldest {
    pub(crate) fn age_us(self, now: Now) -> u64 {
        now.wall_us.saturating_sub(self.received_at)
    }
}

/// Counts of a queue's messages, and of the bytes in their bodies.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Depth {
    pub ready: u64,
    /// With clients, or waiting to be dead-lettered or dropped.
    pub unacknowledged: u64,
    pub retrying: u64,
    pub ready_bytes: u64,
    pub unacknowledged_bytes: u64,
    pub retrying_bytes: u64,
}

impl Depth {
    pub fn messages(self) -> u64 {
        self.ready + self.unacknowledged + self.retrying
    }

    pub fn bytes(self) -> u64 {
        self.ready_bytes + self.unacknowledged_bytes + self.retrying_bytes
    }

    pub fn add(&mut self, other: Self) {
        self.ready += other.ready;
        self.unacknowledged += other.unacknowledged;
        self.retrying += other.retrying;
        self.ready_bytes += other.ready_bytes;
        self.unacknowledged_bytes += other.unacknowledged_bytes;
        self.retrying_bytes += other.retrying_bytes;
    }
}

/// A queue's books beside what it really holds. `books.held()` always equals the sum of the four counts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QueueAudit {
    pub id: QueueId,
    pub books: Books,
    pub ready: u64,
    pub unacknowledged: u64,
    pub dead_lettering: u64,
    pub retrying: u64,
}

/// The messages that clients have, and have yet to answer for.
#[derive(Default)]
pub(in crate::queues) struct Leased {
    pub count: u64,
    pub body_bytes: u64,
}

/// The messages that wait for a retry.
pub(in crate::queues) struct Retrying {
    pub waiting: Waiting,
    pub watch: Watch,
}

#[derive(Default)]
pub(super) struct Paging {
    pub is_fetching_bodies: bool,
    /// A client that is no subscriber waits for the head.
    pub is_asked_for: bool,
    /// The last message that overran the queue was no wide fan-out.
    pub has_own_publisher: bool,
    pub outflow: Outflow,
}

/// What only operators look at.
#[derive(Default)]
pub(in crate::queues) struct Observations {
    pub traffic: Traffic,
    pub loop_watch: LoopWatch,
    /// As the last survey found it.
    pub oldest: Option<Oldest>,
}

pub(crate) struct Work {
    pub(super) settings: Rc<QueueSettings>,
    /// Set if the queue has been removed, and stays out of sight only until its last messages have gone on.
    pub(super) abandoned_for: Option<DropReason>,
    pub(in crate::queues) ready: Ready,
    pub(in crate::queues) expiry: Watch,
    pub(in crate::queues) leased: Leased,
    pub(in crate::queues) retrying: Retrying,
    pub(in crate::queues) departures: Departures,
    pub(super) subscribers: Subscribers,
    /// Deliveries wait for this batch, so that nobody sees the result of a move or a transaction that is not yet safe.
    pub(super) hold_until: Ticket,
    /// The queue was over its limit with no subscriber to take the excess, so the excess goes even if one turns up.
    pub(super) is_trimming: bool,
    /// The excess has had to wait for a turn with steps to spare.
    pub(super) is_behind: bool,
    /// How many requeues are under way that take several turns. Nothing leaves meanwhile, or it would overtake them.
    pub(super) returns_under_way: u32,
    /// For the requeued messages and the departures.
    pub(super) charge: Charge,
    /// When the queue was last used, on the monotonic clock.
    pub(in crate::queues) used_at: u64,
    pub(super) paging: Paging,
    pub(in crate::queues) observations: Observations,
}

impl Work {
    pub fn new(settings: Rc<QueueSettings>, stored: &QueueSummary) -> Self {
        let waiting = Waiting::new(stored);
        Self {
            abandoned_for: None,
            ready: Ready::new(&settings, stored),
            expiry: Watch::new(stored.lanes.iter().any(|lane| lane.may_fall_due && lane.lane != WAITING_LANE)),
            leased: Leased::default(),
            retrying: Retrying { watch: Watch::new(waiting.count > 0), waiting },
            departures: Departures::default(),
            subscribers: Subscribers::default(),
            hold_until: Ticket::default(),
            is_trimming: false,
            is_behind: false,
            returns_under_way: 0,
            charge: Charge::default(),
            used_at: 0,
            paging: Paging::default(),
            observations: Observations::default(),
            settings,
        }
    }

    #[inline]
    pub fn settings(&self) -> &Rc<QueueSettings> {
        &self.settings
    }

    pub fn abandoned_for(&self) -> Option<DropReason> {
        self.abandoned_for
    }

    /// Why all that the queue holds is on its way to lost and found, if it is.
    pub fn draining_for(&self) -> Option<DropReason> {
        self.abandoned_for.filter(|_| self.settings.max_length == 0)
    }

    /// What the queue gives up on after it was removed is no dead letter, but goes for the reason of the removal.
    pub fn reason_to_drop(&self, reason: DropReason) -> DropReason {
        self.abandoned_for.unwrap_or(reason)
    }

    pub(super) fn discarded(&self, entry: Entry, reason: DropReason) -> Departure {
        Departure { entry, fate: Fate::Discard(self.reason_to_drop(reason)), by: None }
    }

    pub fn blockages(&self) -> Vec<Blockage> {
        self.ready.blockages()
    }

    pub fn subscribers(&self) -> &Subscribers {
        &self.subscribers
    }

    /// Whether a message that came now might go straight to a subscriber.
    #[inline]
    pub fn has_taker(&self) -> bool {
        self.subscribers.any_in_line() && !self.settings.is_paused
    }

    /// When the retry of a message that waits in its place is due.
    pub fn waits_until(&self, seq: Seq) -> Option<u64> {
        self.ready.by_key.as_ref()?.waits_until(seq)
    }

    pub fn traffic(&self) -> Traffic {
        self.observations.traffic
    }

    pub fn loop_watch(&self) -> &LoopWatch {
        &self.observations.loop_watch
    }

    /// Messages that only wait for the disk in order to be dropped are held, but not ready.
    pub fn depth(&self) -> Depth {
        let doomed = if self.is_trimming { self.ready.count.saturating_sub(self.settings.max_length) } else { 0 };
        let (in_place, in_place_bytes) = self.ready.by_key.as_ref().map_or((0, 0), |order| order.waiting());
        Depth {
            ready: self.ready.count - doomed,
            unacknowledged: self.leased.count + self.departures.len() as u64 + doomed,
            retrying: self.retrying.waiting.count + in_place,
            ready_bytes: self.ready.body_bytes,
            unacknowledged_bytes: self.leased.body_bytes,
            retrying_bytes: self.retrying.waiting.body_bytes + in_place_bytes,
        }
    }

    pub fn audit(&self, common: &Common) -> QueueAudit {
        QueueAudit {
            id: common.id,
            books: common.books.clone(),
            ready: self.ready.count,
            unacknowledged: self.leased.count,
            dead_lettering: self.departures.len() as u64,
            retrying: self.depth().retrying,
        }
    }

    pub fn has_return_under_way(&self) -> bool {
        self.returns_under_way > 0
    }

    /// About the size of the next message.
    pub fn head_bytes(&self) -> u64 {
        self.ready.head().map_or(0, |head| self.ready.head_bytes(head))
    }

    /// The memory that the ready messages take.
    pub fn resident_bytes(&self) -> u64 {
        self.ready.lanes().iter().map(|lane| lane.resident_bytes).sum()
    }

    /// Whether the queue would turn away a body after taking `load` first.
    #[inline]
    pub fn refuses(&self, load: Load, body_bytes: u32) -> bool {
        let count = self.ready.count + self.departures.len() as u64 + load.count;
        self.settings.refuses(count, self.ready.body_bytes + load.body_bytes, body_bytes.into())
    }

    /// Whether a body that came after `load` would be turned away, or would push another message out.
    pub fn is_full_for(&self, load: Load, body_bytes: u32) -> bool {
        let (count, bytes) = (self.ready.count + load.count, self.ready.body_bytes + load.body_bytes);
        let QueueSettings { max_length, max_bytes, .. } = *self.settings;
        self.refuses(load, body_bytes) || count >= max_length || bytes + u64::from(body_bytes) > max_bytes
    }

    /// About how many more messages fit, if there is a limit. A queue that may hold none only passes messages on.
    pub fn room(&self) -> Option<u64> {
        let (Ready { count, body_bytes, .. }, &QueueSettings { max_length, max_bytes, .. }) =
            (&self.ready, &*self.settings);
        let by_size = match body_bytes.checked_div(*count) {
            _ if max_bytes == u64::MAX => u64::MAX,
            Some(mean_bytes) => max_bytes.saturating_sub(*body_bytes) / mean_bytes.max(1),
            None => 1,
        };
        (1..u64::MAX).contains(&max_length.min(max_bytes)).then(|| max_length.saturating_sub(*count).min(by_size))
    }

    /// About the footprint of the messages that are over the limit, if each has `head_bytes` beside its body.
    fn excess_bytes(&self, head_bytes: u64) -> u64 {
        let (Ready { count, body_bytes, .. }, settings) = (&self.ready, &self.settings);
        let mean_bytes = body_bytes.checked_div(*count).unwrap_or(0);
        let by_size = body_bytes.saturating_sub(settings.max_bytes) / mean_bytes.max(1);
        count.saturating_sub(settings.max_length).max(by_size) * (mean_bytes + head_bytes.max(BOOKKEEPING_BYTES))
    }

    #[inline]
    pub(super) fn is_over_limit(&self) -> bool {
        let QueueSettings { overflow, max_length, max_bytes, .. } = *self.settings;
        overflow == OverflowPolicy::DropHead && (self.ready.count > max_length || self.ready.body_bytes > max_bytes)
    }
}

/// Some messages, such as those that are about to be added to a queue.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Load {
    pub count: u64,
    pub body_bytes: u64,
}

impl Load {
    pub fn add(&mut self, body_bytes: u32) {
        (self.count, self.body_bytes) = (self.count + 1, self.body_bytes + u64::from(body_bytes));
    }
}

impl QueueMut<'_, Work> {
    /// Whether the queue is so far behind with dropping its head that its publishers must wait. The head may have to be
    /// read back in order to be dropped, and that is slower than publishing.
    #[inline]
    pub fn is_overrun(&self) -> bool {
        let is_far_over =
            || self.excess_bytes(self.common.largest_head()) > self.batch.cache.capacity() / OVERRUN_SHARE;
        self.is_trimming && (self.is_behind || is_far_over()) && self.is_dropping()
    }

    fn is_dropping(&self) -> bool {
        self.common.damage.is_none() && !self.is_stalled()
    }

    /// Whether lost and found should have what the queue drops. That is durable, so it keeps no message of a transient
    /// queue.
    pub fn wants_lost_kept(&self) -> bool {
        self.settings.keeps_lost && self.common.id.is_durable()
    }

    /// Whether a message that the queue gives up on goes somewhere, so that its body is needed.
    pub fn needs_dead_bodies(&self) -> bool {
        self.settings.dead_letter.is_some() || (self.wants_lost_kept() && self.conditions.has_room_for_lost)
    }

    /// As [`Self::leave`], for a queue whose oldest message operators watch.
    #[inline]
    pub(in crate::queues) fn let_go(&mut self, messages: Span, exit: Exit) {
        self.ask_for_survey();
        self.leave(messages, exit);
        if self.body.ready.release(messages) {
            // After a crash these messages could otherwise come again, behind their successors.
            self.body.hold_until = self.batch.records.latest_ticket();
            self.wake();
        }
    }

    #[inline]
    pub(super) fn ask_for_survey(&mut self) {
        self.run_queue.ask_for_survey(self.key, &mut self.common.standing, self.conditions.now);
    }
}
