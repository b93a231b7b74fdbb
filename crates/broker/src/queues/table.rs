//! All the queues, by key.

use crate::batch::budget::{Charge, INTERNAL_QUEUE_BYTES, Use};
use crate::batch::open::OpenBatch;
use crate::conditions::Conditions;
use crate::keys::{Destination, ExchangeKey, Map, QueueKey};
use crate::queues::body::{Body, Queue, Role};
use crate::queues::common::{Common, QueueMut};
use crate::queues::run_queue::RunQueue;
use crate::queues::stream::state::Stream;
use crate::queues::work::state::Work;
use leveret_store::{Books, DropReason, Exit, Record, Seq};
use slotmap::SlotMap;
use std::mem;
use std::ops::{Deref, Index};

/// How often a cache that is getting full is swept.
const SWEEP_INTERVAL_US: u64 = 250_000;

#[derive(Default)]
pub(crate) struct Queues {
    all: SlotMap<QueueKey, Queue>,
    pub(super) run_queue: RunQueue,
    /// The internal queues that end with their owners.
    schedules: Map<ExchangeKey, QueueKey>,
    key_memories: Map<Destination, QueueKey>,
    /// The sum of the books of deleted queues, and of messages that were dropped before they reached any.
    closed_books: Books,
    /// The same, with those of the queues that exist.
    total_books: Books,
    /// When to sweep the cache next, on the monotonic clock.
    eviction_at: u64,
    /// What the last sweep left in the cache.
    swept_bytes: u64,
}

impl Queues {
    pub fn new(closed_books: Books) -> Self {
        Self { total_books: closed_books.clone(), closed_books, ..Self::default() }
    }

    #[inline]
    pub fn get(&self, key: QueueKey) -> Option<&Queue> {
        self.all.get(key)
    }

    /// `None` if the queue is gone, or has another role.
    #[inline]
    pub fn body<B: Role>(&self, key: QueueKey) -> Option<&B> {
        B::of(&self.all.get(key)?.body)
    }

    pub fn iter(&self) -> impl Iterator<Item = (QueueKey, &Queue)> {
        self.all.iter()
    }

    pub fn schedule_of(&self, exchange: ExchangeKey) -> Option<QueueKey> {
        self.schedules.get(&exchange).copied()
    }

    pub fn keys_of(&self, owner: Destination) -> Option<QueueKey> {
        self.key_memories.get(&owner).copied()
    }

    pub fn closed_books(&self) -> &Books {
        &self.closed_books
    }

    pub fn total_books(&self) -> &Books {
        &self.total_books
    }

    /// Whether a queue must be served before the next command.
    #[inline]
    pub fn has_urgent(&self) -> bool {
        self.run_queue.has_urgent() || self.run_queue.has_due()
    }

    #[inline]
    pub fn is_urgent(&self, key: QueueKey) -> bool {
        self[key].common.standing.is_urgent()
    }

    #[inline]
    pub fn has_readers(&self) -> bool {
        self.run_queue.has_readers()
    }

    pub fn has_deferred(&self) -> bool {
        self.run_queue.has_deferred()
    }

    /// On the monotonic clock.
    pub fn first_timer_at(&self) -> Option<u64> {
        self.run_queue.first_timer().map(|(at, _)| at)
    }
}

impl Index<QueueKey> for Queues {
    type Output = Queue;

    #[inline]
    fn index(&self, key: QueueKey) -> &Queue {
        &self.all[key]
    }
}

/// The queues, with the batch in which changes to them are journaled.
pub(crate) struct QueuesMut<'a> {
    pub(super) table: &'a mut Queues,
    pub batch: &'a mut OpenBatch,
    pub conditions: &'a Conditions,
}

impl Deref for QueuesMut<'_> {
    type Target = Queues;

    #[inline]
    fn deref(&self) -> &Queues {
        self.table
    }
}

impl<'a> QueuesMut<'a> {
    #[inline]
    pub fn new(table: &'a mut Queues, batch: &'a mut OpenBatch, conditions: &'a Conditions) -> Self {
        Self { table, batch, conditions }
    }

    /// `None` if the queue is gone, or has another role.
    #[inline]
    pub fn try_open<B: Role>(&mut self, key: QueueKey) -> Option<QueueMut<'_, B>> {
        let (Queue { common, body }, run_queue) = (self.table.all.get_mut(key)?, &mut self.table.run_queue);
        Some(QueueMut {
            key,
            common,
            body: B::of_mut(body)?,
            run_queue,
            total: &mut self.table.total_books,
            batch: self.batch,
            conditions: self.conditions,
        })
    }

    #[inline]
    pub fn open<B: Role>(&mut self, key: QueueKey) -> QueueMut<'_, B> {
        self.try_open(key).expect("the caller knows the queue and its role")
    }

    /// See [`OpenBatch::is_tight_for`].
    #[inline]
    pub fn is_tight_for(&self, message_bytes: u64) -> bool {
        self.batch.is_tight_for(message_bytes, self.conditions.alarm)
    }

    /// Adds a queue whose definition is in the journal already, if it needs one.
    pub fn install(&mut self, mut common: Common, body: Body) -> QueueKey {
        let Queues { all, schedules, key_memories, total_books, .. } = &mut *self.table;
        match body {
            // The catalog has charged for these.
            Body::Work(_) | Body::Stream(_) | Body::Schedule(_) | Body::Keys(_) | Body::Audit(_) => {}
            Body::Volume(ref it) => common.charge = Charge::new(&self.batch.budget, Use::History, it.memory_bytes()),
            Body::Lost(_) => common.charge = Charge::new(&self.batch.budget, Use::Topology, INTERNAL_QUEUE_BYTES),
        }
        let key = all.insert_with_key(|key| {
            match &body {
                Body::Schedule(schedule) => drop(schedules.insert(schedule.exchange(), key)),
                Body::Keys(keys) => {
                    key_memories.insert(keys.owner(), key);
                    let duplicates = mem::take(&mut common.books).dropped_for(DropReason::Duplicate);
                    common.books.tally(DropReason::Duplicate, duplicates);
                }
                Body::Volume(_) => (common.books, common.is_in_total) = (Books::default(), false),
                Body::Lost(_) | Body::Audit(_) => common.is_in_total = false,
                Body::Work(_) | Body::Stream(_) => {}
            }
            if common.is_in_total {
                total_books.add(&common.books);
            }
            Queue { common, body }
        });
        match self[key].body {
            Body::Work(_) => self.open::<Work>(key).start(),
            Body::Stream(_) => self.open::<Stream>(key).start(),
            _ => self.open::<Body>(key).defer(),
        }
        key
    }

    /// Deletes a queue with all that it holds, which counts as dropped for `reason`.
    pub fn close(&mut self, key: QueueKey, reason: DropReason) {
        self.disown(key);
        let Queue { mut common, body } = self.table.all.remove(key).expect("a queue is closed once");
        self.table.run_queue.clear_timer(key, &mut common.standing);
        let queue = common.id;
        self.batch.records.push(queue, Record::DeleteQueue { queue, reason: body.is_live().then_some(reason) });
        if common.is_in_total {
            self.table.total_books.record_exit(Exit::Dropped(reason), common.books.held());
            self.table.closed_books.absorb(common.books, reason);
        }
    }

    /// Cuts the tie between an internal queue and its owner.
    pub fn disown(&mut self, key: QueueKey) {
        match &self.table.all[key].body {
            Body::Schedule(schedule) => drop(self.table.schedules.swap_remove(&schedule.exchange())),
            Body::Keys(keys) => drop(self.table.key_memories.swap_remove(&keys.owner())),
            _ => {}
        }
    }

    /// Counts a message that was dropped before it reached any queue.
    pub fn drop_unqueued(&mut self, reason: DropReason) {
        self.table.closed_books.tally(reason, 1);
        self.table.total_books.tally(reason, 1);
    }

    /// Whether a message from a page is still ready or waiting: not with a client, and not gone.
    pub fn still_holds(&self, key: QueueKey, seq: Seq) -> bool {
        self.get(key).is_some_and(|queue| !self.batch.reads.was_taken(key, seq) && queue.body.holds(seq))
    }

    /// The next queue that must be served before another command.
    #[inline]
    pub fn next_urgent(&mut self) -> Option<QueueKey> {
        loop {
            let key = self.table.run_queue.pop_urgent()?;
            if let Some(queue) = self.table.all.get_mut(key) {
                queue.common.standing.begin_serving();
                return Some(key);
            }
        }
    }

    /// The queue whose turn it is to read, if it now may.
    #[inline]
    pub fn next_reader(&mut self) -> Option<QueueKey> {
        while self.has_readers() && self.batch.may_read() {
            let (key, line) = self.table.run_queue.pop_reader()?;
            if let Some(queue) = self.table.all.get_mut(key) {
                queue.common.standing.end_wait_to_read(line);
                return Some(key);
            }
        }
        None
    }

    /// Has the queues with deferred work served, for as long as the phase has steps.
    pub fn wake_deferred(&mut self) {
        for late in self.table.run_queue.follow_wall_clock(self.conditions.now) {
            self.open::<Body>(late).defer();
        }
        self.table.run_queue.set_due(true);
    }

    #[inline]
    pub fn next_deferred(&mut self) -> Option<QueueKey> {
        if self.batch.steps.is_spent() {
            self.table.run_queue.set_due(false);
        }
        loop {
            let key = self.table.run_queue.pop_due()?;
            if let Some(queue) = self.table.all.get_mut(key) {
                queue.common.standing.end_deferral();
                return Some(key);
            }
        }
    }

    /// Wakes and returns a queue whose timer has fired.
    pub fn next_timer(&mut self) -> Option<QueueKey> {
        let (_, key) = self.run_queue.first_timer().filter(|&(at, _)| at <= self.conditions.now.monotonic_us)?;
        let mut queue = self.open::<Body>(key);
        queue.run_queue.clear_timer(key, &mut queue.common.standing);
        queue.wake();
        Some(key)
    }

    /// When the cache is getting full, empties the windows that their queues will not get through soon.
    pub fn sweep_cache(&mut self) {
        let now_us = self.conditions.now.monotonic_us;
        if now_us < self.table.eviction_at {
            // Heads that were asked for and not taken pile up as fast as the store reads. The newest gets one more turn.
            let capacity = self.batch.cache.capacity();
            if self.batch.cache.bytes() > self.table.swept_bytes.max(capacity) + capacity / 2 {
                self.table.eviction_at = now_us;
            }
            return;
        }
        self.table.eviction_at = now_us + SWEEP_INTERVAL_US;
        if self.batch.cache.bytes() >= self.batch.cache.capacity() / 4 * 3 {
            for Queue { body, .. } in self.table.all.values_mut() {
                match body {
                    Body::Work(work) => work.evict_if_slow(now_us),
                    Body::Stream(stream) => stream.evict_if_slow(now_us),
                    _ => {}
                }
            }
        }
        self.table.swept_bytes = self.batch.cache.bytes();
    }
}
