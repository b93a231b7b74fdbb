//! Queues: what they hold, and how messages come, wait and go.

mod age;
mod annex;
mod annotations;
mod consumers;
mod dead_letter;
mod deaths;
mod due;
mod enqueue;
mod lane;
mod paging;
mod ready;
mod retry;
mod serve;
mod settings;
mod settle;
mod waiting;

pub(crate) use age::Ages;
pub use age::Oldest;
pub(crate) use annex::Annexes;
pub(crate) use annotations::Annotations;
pub(crate) use consumers::{Consumer, Wait};
pub(crate) use enqueue::{Cause, Offer, Outcome};
pub(crate) use ready::{Head, Streak, Turn, lane_rank};
pub(crate) use retry::{RETRY_TYPES, Requeue};
pub(crate) use serve::Agenda;
pub(crate) use settings::{Overflow, keeps_lost};
pub(crate) use settle::Verdict;

use crate::definition::{Contents, DestinationKind, QueueDefinition, QueueKind};
use crate::doctor::LoopWatch;
use crate::lost::{Explanation, Source};
use crate::memory::Resident;
use crate::policy::Applied;
use crate::routing::Destination;
use crate::traffic::Traffic;
use crate::{ConnectionKey, Engine, ExchangeKey, QueueKey, VhostKey};
use leveret_store::{Books, DropReason, Exit, QueueId, QueueSummary, Seq, Ticket};
use leveret_wire::Table;
use settings::Settings;
use std::collections::{BTreeSet, VecDeque};
use std::fmt;

/// Lanes 0 to 255 are the priorities. This one has the messages whose wait for a retry is over.
pub(crate) const RETRIED_LANE: u16 = 256;
pub(crate) const WAITING_LANE: u16 = 257;
/// How long a move that could not be made waits for its next try.
const RETRY_INTERVAL_US: u64 = 1_000_000;

/// A message as one queue holds it.
pub(crate) struct Entry {
    pub seq: Seq,
    /// On the wall clock, or 0 for never.
    pub expires_at: u64,
    pub body_bytes: u32,
    /// How often consumers have given it back, if the queue counts that.
    pub requeues: u32,
    /// `None` if only the store has it.
    pub message: Option<Resident>,
}

/// Where a message is going that is neither ready nor with a consumer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Discard(DropReason),
    Wait { until: u64 },
}

pub(crate) struct Queue {
    pub id: QueueId,
    pub vhost: VhostKey,
    pub definition: QueueDefinition,
    pub policies: Applied,
    pub settings: Settings,
    /// The connection that an exclusive queue belongs to.
    pub owner: Option<ConnectionKey>,
    /// The exchanges with a binding that ends here.
    pub sources: BTreeSet<ExchangeKey>,
    pub consumers: consumers::Consumers,
    pub annexes: Annexes,
    /// What it keeps, if it is itself an annex, and the exchange that its messages leave through when they are due.
    pub contents: Option<Contents>,
    pub scheduler: Option<ExchangeKey>,
    /// What its name is the name of: an annex has its owner's.
    pub named_for: DestinationKind,

    pub books: Books,
    pub ready: ready::Ready,
    /// How many messages are with consumers.
    pub unacked: u64,
    pub unacked_bytes: u64,
    pub waiting: waiting::Waiting,
    expiry: due::Watch,
    /// Messages on their way out or aside that wait for their bodies, for room, or for a route that takes them.
    pub dying: VecDeque<(Entry, Fate)>,
    /// Deliveries wait for this, so that nobody sees the result of a move or a transaction that is not yet safe.
    pub hold_until: Ticket,

    /// On the monotonic clock: when it was last used, when its timer fires, and when to try dead letters again.
    used_at: u64,
    pub timer_at: u64,
    retry_at: u64,
    pub route_stamp: u64,
    pub traffic: Traffic,
    pub loop_watch: LoopWatch,
    flags: Flags,
}

#[derive(Default)]
struct Flags {
    on_agenda: bool,
    deferred: bool,
    /// It was over its limit with no consumer to take the excess, so the excess goes even if one turns up.
    trimming: bool,
    fetching_bodies: bool,
    is_age_stale: bool,
    /// A message left since the last sweep.
    flowing: bool,
    /// Reading it back failed. It delivers nothing more from the store until it is purged.
    damage: Option<Box<str>>,
    /// Damage that these reads find may have gone with the purge.
    reads_before_purge: u64,
}

/// A queue's books beside what it really holds. `books.held()` always equals the sum of the four counts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QueueReport {
    pub id: QueueId,
    pub books: Books,
    pub ready: u64,
    pub unacknowledged: u64,
    pub dead_lettering: u64,
    pub retrying: u64,
}

impl Queue {
    pub fn new(
        id: QueueId,
        vhost: VhostKey,
        definition: QueueDefinition,
        owner: Option<ConnectionKey>,
        stored: QueueSummary,
    ) -> Self {
        Self {
            id,
            vhost,
            policies: Applied::default(),
            settings: Settings::new(definition.kind, definition.arguments.view()),
            ready: ready::Ready::new(definition.kind, &stored),
            definition,
            owner,
            sources: BTreeSet::new(),
            consumers: Default::default(),
            annexes: Annexes::default(),
            contents: None,
            scheduler: None,
            named_for: DestinationKind::Queue,
            waiting: waiting::Waiting::new(&stored),
            expiry: due::Watch::new(stored.lanes.iter().any(|lane| lane.may_fall_due && lane.lane != WAITING_LANE)),
            books: stored.books,
            unacked: 0,
            unacked_bytes: 0,
            dying: VecDeque::new(),
            hold_until: Ticket::default(),
            used_at: 0,
            timer_at: u64::MAX,
            retry_at: 0,
            route_stamp: 0,
            traffic: Traffic::default(),
            loop_watch: LoopWatch::default(),
            flags: Flags::default(),
        }
    }

    /// The queue or the exchange under whose name it holds messages.
    pub fn source(&self) -> Source {
        Source { kind: self.named_for, name: self.definition.name.clone() }
    }

    /// Whether it has gone by itself, and stays out of sight only until lost and found has its messages.
    pub fn is_abandoned(&self) -> bool {
        self.contents.is_some_and(|contents| contents.abandoned_for().is_some())
    }

    /// Whether what it holds are clients' messages on their way, so that dropping one is a loss.
    pub fn is_live(&self) -> bool {
        !matches!(self.contents, Some(Contents::DeduplicationKeys | Contents::Lost(_)))
    }

    /// The ready messages, less any that only wait for the disk in order to be dropped.
    pub fn depth(&self) -> u64 {
        if self.flags.trimming { self.ready.count.min(self.settings.max_length) } else { self.ready.count }
    }

    /// Takes the head for somebody who will settle it, and returns whether it may have been seen before.
    #[inline]
    pub fn check_out(&mut self, head: Head) -> (Entry, bool) {
        let entry = self.ready.pop(head);
        self.unacked += 1;
        self.unacked_bytes += u64::from(entry.body_bytes);
        let redelivered = self.ready.mark_seen(entry.seq);
        (entry, redelivered)
    }

    /// For `x-delivery-count`. As in RabbitMQ, a quorum queue shows a dead letter's rejections until it is requeued.
    #[inline]
    pub fn delivery_count(&self, entry: &Entry) -> u32 {
        match &entry.message {
            Some(message) if entry.requeues == 0 && self.definition.kind == QueueKind::Quorum => {
                let annotations = message.parts().annotations;
                if annotations.is_empty() { 0 } else { Annotations::parse(annotations).rejections }
            }
            _ => entry.requeues,
        }
    }

    /// Whether lost and found should have what it drops. What is in a transient queue was never meant for the disk.
    pub fn keeps_lost(&self) -> bool {
        self.settings.keeps_lost && self.id.is_durable()
    }

    /// Whether it would turn away a body after taking `more` messages of `more_bytes` first.
    #[inline]
    pub fn refuses(&self, more: u64, more_bytes: u64, body_bytes: u32) -> bool {
        let count = self.ready.count + self.dying.len() as u64 + more;
        self.settings.refuses(count, self.ready.body_bytes + more_bytes, body_bytes.into())
    }

    #[inline]
    fn must_drop_head(&self) -> bool {
        let Settings { overflow, max_length, max_bytes, .. } = self.settings;
        overflow == Overflow::DropHead && (self.ready.count > max_length || self.ready.body_bytes > max_bytes)
    }
}

impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let what = match self.contents {
            None => "queue",
            Some(Contents::Delayed) => "the schedule of exchange",
            Some(Contents::DeduplicationKeys) => "the deduplication cache of",
            Some(Contents::Lost(_)) => "lost and found for",
            Some(Contents::Expired) => "expired queue",
            Some(Contents::AutoDeleted) => "auto-deleted",
        };
        write!(f, "{what} {:?}", self.definition.name)
    }
}

impl Engine {
    /// The one way out of a queue that stays, for `count` messages among the `span` numbers from `first`.
    #[inline]
    fn leave(&mut self, key: QueueKey, run: lane::Run, exit: Exit) {
        let queue = &mut self.queues[key];
        queue.books.record_exit(exit, run.count);
        self.ages.note_change(key, queue, self.now.monotonic_us);
        self.log.remove(queue.id, run.first, run.span, run.body_bytes, exit);
    }

    /// As in RabbitMQ, a new TTL applies to later messages, and a new length limit at once.
    pub(crate) fn reconfigure_queue(&mut self, key: QueueKey, arguments: Table) {
        let queue = &mut self.queues[key];
        queue.settings = Settings::new(queue.definition.kind, arguments);
        queue.retry_at = 0;
        if queue.books.held() > 0 {
            self.agenda.defer(key, queue);
        }
        self.touch_queue(key);
        self.reconfigure_keys(Destination::Queue(key));
    }

    /// Limits a queue that has no arguments, such as an annex.
    pub(crate) fn bound_queue(&mut self, key: QueueKey, max_length: u64) {
        let queue = &mut self.queues[key];
        queue.settings.max_length = max_length;
        self.agenda.defer(key, queue);
    }

    /// Counts messages that the queue dropped without holding them.
    pub(crate) fn tally(&mut self, key: QueueKey, reason: DropReason, count: u64) {
        let queue = &mut self.queues[key];
        queue.books.tally(reason, count);
        self.log.tally(queue.id, reason, count, self.now.wall_us);
    }

    /// Drops every message that is ready or waits for a retry, and returns how many there were.
    pub(crate) fn purge(&mut self, key: QueueKey) -> u64 {
        let queue = &mut self.queues[key];
        let depth = queue.depth() + queue.waiting.count;
        (queue.flags.trimming, queue.flags.reads_before_purge) = (false, self.reads.asked);
        let mut runs = queue.ready.take_all();
        runs.extend(queue.waiting.take_all(queue.ready.next_number));
        if queue.flags.damage.take().is_some() {
            // A dead letter that cannot be read would stop the queue again.
            runs.extend(queue.dying.drain(..).map(|(entry, _)| lane::Run::from(&entry)));
        }
        if queue.is_live() {
            let count = runs.iter().map(|run| run.count).sum();
            self.count_losses(self.loss_in(key, DropReason::Purged), count, &Explanation::PURGED);
        }
        for run in runs {
            self.leave(key, run, Exit::Dropped(DropReason::Purged));
        }
        depth
    }

    /// For a queue that is going, with all that it holds.
    pub(crate) fn count_remains(&mut self, key: QueueKey, reason: DropReason) {
        let explanation = if reason == DropReason::Deleted { Explanation::DELETED } else { Explanation::QUEUE_EXPIRED };
        if self.queues[key].is_live() {
            self.count_losses(self.loss_in(key, reason), self.queues[key].books.held(), &explanation);
        }
    }

    pub fn queue_report(&self, vhost: &str, name: &str) -> Option<QueueReport> {
        let queue = &self.queues[*self.vhosts[*self.vhost_names.get(vhost)?].queues.get(name)?];
        Some(QueueReport {
            id: queue.id,
            books: queue.books.clone(),
            ready: queue.ready.count,
            unacknowledged: queue.unacked,
            dead_lettering: queue.dying.len() as u64,
            retrying: queue.waiting.count,
        })
    }

    /// The books of all deleted queues, and of messages dropped since the start before they reached any.
    pub fn closed_books(&self) -> &Books {
        &self.closed_books
    }

    /// The memory that message bodies take in the engine.
    pub fn cached_bytes(&self) -> u64 {
        self.meter.bytes()
    }

    pub(crate) fn drop_unqueued(&mut self, reason: DropReason) {
        self.closed_books.tally(reason, 1);
    }
}
