//! What a queue needs in order to write to the store and to read from it.

use crate::batch::budget::{Budget, Use};
use crate::batch::builder::BatchBuilder;
use crate::batch::cache::Cache;
use crate::batch::disk::{DiskRoom, Fit};
use crate::batch::reads::{Purpose, Question, Reads};
use crate::batch::steps::Steps;
use crate::batch::throttle::RoundShare;
use crate::conditions::Alarm;
use crate::config::BrokerConfig;
use crate::keys::QueueKey;
use leveret_store::{Read, Selection, Ticket};

/// Of the cache, one part in this many makes a page: large enough to hide the wait for the next.
const PAGE_SHARE: u64 = 32;
/// With the cache full, pages shrink by this much again, so that many queues can all make progress.
const CROWDED_PAGE_DIVISOR: u64 = 64;
/// A page whose messages are all moved on arrival is no larger than this, which bounds the turn.
const WORK_PAGE_BYTES: u64 = 128 << 10;
/// After a start only the sizes of bodies are known, and a message may well have this much beside its body.
const HEADERS_BYTES: u64 = 4 << 10;
/// While such messages are being read, queues with smaller ones have one part in this many of the budget on top.
/// So have consumers, while pages are being read for others.
const LARGE_MESSAGE_BYTES: u32 = 128 << 10;
const PASSING_SHARE: u64 = 4;
/// The moves of a large message are rationed early enough to leave room for this many copies along its way.
const WAY_COPIES: u64 = 8;

pub(crate) struct OpenBatch {
    pub records: BatchBuilder,
    pub reads: Reads,
    pub cache: Cache,
    pub budget: Budget,
    pub steps: Steps,
    disk: DiskRoom,
    fan_outs: RoundShare,
}

impl OpenBatch {
    pub fn new(records: BatchBuilder, config: &BrokerConfig) -> Self {
        let (budget, steps) = (Budget::new(config), Steps::new(config.phase_steps));
        let (reads, disk, fan_outs) = Default::default();
        Self { records, reads, cache: Cache::new(budget.clone()), budget, steps, disk, fan_outs }
    }

    pub fn disk(&self) -> DiskRoom {
        self.disk
    }

    pub fn set_disk(&mut self, disk: DiskRoom) {
        self.disk = disk;
        self.budget.narrow_pipeline(disk.pipeline_bytes_max());
    }

    /// Whether the disk has room for `bytes` more, behind all that is on its way.
    pub fn fit(&self, bytes: u64) -> Fit {
        self.disk.fit(bytes, self.records.pipeline_bytes())
    }

    /// Whether the moves of a message of this size could take the room that others need. They cannot before an alarm.
    #[inline]
    pub fn is_tight_for(&self, message_bytes: u64, alarm: Option<Alarm>) -> bool {
        (matches!(alarm, Some(Alarm::Disk | Alarm::Both)) && self.is_tight_after(WAY_COPIES * message_bytes))
            || self.is_index_full(alarm)
    }

    /// Whether the store's index has taken all that topology and clients leave of the budget. Any move can add to it.
    #[inline]
    pub fn is_index_full(&self, alarm: Option<Alarm>) -> bool {
        let lasting = || [Use::Topology, Use::Clients, Use::Index].map(|it| self.budget.used(it)).iter().sum::<u64>();
        matches!(alarm, Some(Alarm::Memory | Alarm::Both)) && lasting() >= self.budget.total()
    }

    pub fn is_tight_after(&self, bytes: u64) -> bool {
        self.disk.is_tight_after(bytes, self.records.pipeline_bytes())
    }

    /// See [`Budget::rebalance`].
    pub fn rebalance(&self, is_short: bool) {
        self.budget.set(Use::Pipeline, self.records.pipeline_bytes());
        self.budget.set(Use::Reads, self.reads.expected_bytes());
        self.budget.rebalance(is_short);
    }

    /// Whether the pipeline has all of its share.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.records.pipeline_bytes() >= self.budget.limit(Use::Pipeline)
    }

    /// Whether so much waits for the store that a move should not add to it. Publishers alone seldom get it this far.
    #[inline]
    pub fn is_congested(&self) -> bool {
        self.records.pipeline_bytes() >= 2 * self.budget.limit(Use::Pipeline)
    }

    /// Whether a move to several queues must wait. Others add no more than was read for them.
    pub fn holds_fan_outs(&mut self) -> bool {
        self.is_congested() && self.fan_outs.is_spent(&self.records, self.budget.limit(Use::Pipeline))
    }

    /// Whether the copies of the fan-outs on their way would take all of the disk that the pipeline may.
    #[inline]
    pub fn is_overdrawn(&self) -> bool {
        self.records.copies_bytes() > 0 && self.records.copies_bytes() >= self.disk.pipeline_bytes_max()
    }

    /// Whether the store can be made to hold `bytes` more, for answers that must not wait. Publishers alone never take
    /// this room.
    pub fn has_room_for_history(&self, bytes: u64) -> bool {
        self.records.pipeline_bytes() + bytes <= 6 * self.budget.limit(Use::Pipeline)
    }

    /// A page ends with the message that fills it, so it may be too large by the queue's `largest_message`. That is only
    /// an estimate, and the store keeps back a queue's own page if it proves far too low.
    pub fn read(&mut self, queue: QueueKey, purpose: Purpose, mut read: Read, largest_message: u32, is_awaited: bool) {
        let bytes = match read.selection {
            _ if !purpose.fills_cache() => 0,
            Selection::From { bytes, .. } | Selection::Due { bytes, .. } => bytes,
            Selection::Keyed { bytes, .. } | Selection::Before { bytes, .. } => bytes,
            Selection::Prefix { .. } => 0,
            Selection::Each(_) => self.page_bytes(),
        };
        let bytes = bytes + if read.with_bodies && bytes > 0 { largest_message.into() } else { 0 };
        if read.with_bodies && matches!(purpose, Purpose::Window | Purpose::Due(_) | Purpose::Reader(_)) {
            read.bytes_max = 2 * bytes + HEADERS_BYTES;
        }
        self.reads.ask(Question {
            queue,
            purpose,
            bytes,
            is_large: largest_message >= LARGE_MESSAGE_BYTES,
            is_awaited,
        });
        self.records.read(read);
    }

    /// The number of the next read, if the store may answer it early. It must have the batch `needed`. And since the
    /// consumer then does not wait for the store, the history of what it takes must leave publishers their room.
    pub fn early_number(&self, needed: Ticket, largest_message: u32) -> Option<u64> {
        let ahead_bytes = self.records.pipeline_bytes() + self.reads.awaited_bytes() + u64::from(largest_message);
        let has_room = ahead_bytes < 3 * self.budget.limit(Use::Pipeline);
        (has_room && needed <= self.records.applied()).then(|| self.reads.asked() + 1)
    }

    /// Whether a queue may ask for another page. What the pages cause is bounded too, since a page comes only once the
    /// store has applied all that came before it.
    #[inline]
    pub fn may_read(&self) -> bool {
        let (expected, excess) =
            (self.reads.expected_bytes(), self.cache.bytes().saturating_sub(self.cache.capacity()));
        // The messages of a page may all be moved when it comes.
        let limit = self.budget.limit(Use::Reads).min(4 * self.disk.pipeline_bytes_max());
        // History may copy them when they are delivered, and a few large ones would leave publishers no room at all.
        let has_many_large = self.reads.large_bytes() >= self.budget.limit(Use::Pipeline);
        expected == 0 || (expected + excess <= limit && !(has_many_large && self.is_congested()))
    }

    /// Whether a queue may read ahead of its turn. In line, a small page would wait for a large one of every other queue.
    pub fn may_pass(&self, largest_message: u32) -> bool {
        let (large_bytes, limit) = (self.reads.large_bytes(), self.budget.limit(Use::Reads));
        largest_message < LARGE_MESSAGE_BYTES
            && large_bytes > 0
            && self.reads.expected_bytes() - large_bytes + u64::from(largest_message) <= limit / PASSING_SHARE
    }

    /// The same for a consumer's page, which would wait for one of every queue that has messages to move.
    pub fn may_pass_moves(&self, largest_message: u32) -> bool {
        let (awaited_bytes, limit) = (self.reads.awaited_bytes(), self.budget.limit(Use::Reads));
        largest_message < LARGE_MESSAGE_BYTES
            && awaited_bytes < self.reads.expected_bytes()
            && awaited_bytes + u64::from(largest_message) <= limit / PASSING_SHARE
    }

    /// The most that a queue should read at a time.
    pub fn page_bytes(&self) -> u64 {
        let is_crowded = self.cache.bytes() + self.reads.expected_bytes() >= self.cache.capacity();
        if is_crowded { self.least_page_bytes() } else { (self.cache.capacity() / PAGE_SHARE).max(1) }
    }

    pub fn least_page_bytes(&self) -> u64 {
        (self.cache.capacity() / PAGE_SHARE / CROWDED_PAGE_DIVISOR).max(1)
    }

    /// How much a queue should read at a time of what has fallen due.
    pub fn work_page_bytes(&self) -> u64 {
        self.page_bytes().min(WORK_PAGE_BYTES)
    }
}
