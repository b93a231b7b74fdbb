//! What the driver tells the broker about time and the disk, and the work that the broker does by itself in a turn.

use crate::batch::budget::Use;
use crate::batch::builder::BatchBuilder;
use crate::batch::disk::DiskRoom;
use crate::batch::reads::{Purpose, Question};
use crate::broker::Broker;
use crate::conditions::{Alarm, Now};
use crate::config::BrokerConfig;
use crate::definition::UnreadableDefinition;
use crate::flow::kept::Kept;
use crate::flow::{due, history, losses, serve};
use crate::jobs::scan;
use crate::manage::{policies, removal, restore, topology};
use crate::queues::table::QueuesMut;
use crate::queues::work::state::Work;
use leveret_store::{Batch, DropReason, Page, Record, Store, Ticket};
use std::time::Duration;

/// How many queues with a timer one turn wakes.
const WAKES_MAX: usize = 16;
/// Taking this many messages out of a page is a step.
const PAGED_PER_STEP: u64 = 4;

impl Broker {
    /// `seed` should be unpredictable: server-made names and password salts come from it.
    pub fn new(
        config: BrokerConfig,
        store: &Store,
        now: Now,
        seed: [u8; 32],
    ) -> std::result::Result<Self, UnreadableDefinition> {
        let mut broker = Self::blank(config, BatchBuilder::new(store.next_epoch(), store.next_definition()), now, seed);
        restore::all(&mut broker, store)?;
        Ok(broker)
    }

    #[inline]
    pub fn now(&self) -> Now {
        self.conditions.now
    }

    pub fn set_time(&mut self, now: Now) {
        self.conditions.now = now;
    }

    #[inline]
    pub fn alarm(&self) -> Option<Alarm> {
        self.conditions.alarm
    }

    /// The alarm for a publisher whose messages each leave another queue here. Those may be on their way to the only
    /// consumer who can make room, so they go on while the disk has any.
    pub fn alarm_for_moves(&self) -> Option<Alarm> {
        match self.alarm()? {
            alarm if self.conditions.holds_moves || !self.batch.disk().has_room_for_plain_moves() => Some(alarm),
            Alarm::Disk => None,
            Alarm::Memory | Alarm::Both => Some(Alarm::Memory),
        }
    }

    /// While there is an alarm, publishers wait, and consumers and moves go on.
    pub fn set_alarm(&mut self, alarm: Option<Alarm>) {
        self.conditions.alarm = alarm;
        self.clients.events.note_progress();
    }

    /// Stops or resumes dead letters, retries, the delays that fall due, and the growth of lost and found.
    pub fn hold_moves(&mut self, holds: bool) {
        self.lost.set_disk_spent(holds);
        (self.conditions.holds_moves, self.conditions.has_room_for_lost) = (holds, self.lost.has_room());
        self.clients.events.note_progress();
    }

    /// Tell the broker of a measurement before it hears that the batches in it are [applied](Self::handle_applied).
    pub fn set_disk_room(&mut self, room: DiskRoom) {
        self.batch.set_disk(room);
        self.clients.events.note_progress();
    }

    /// See [`Store::index_bytes`].
    pub fn set_index_memory(&mut self, bytes: u64) {
        self.batch.budget.set(Use::Index, bytes);
    }

    /// Says how much more of the disk lost and found may take. If that is negative, it gives up as much.
    /// History has what is left beyond a margin.
    pub fn set_spare_disk(&mut self, bytes: i64) {
        let now = Kept { lost_bytes: self.lost.bytes(), history_bytes: self.history.bytes() };
        let Kept { lost_bytes, history_bytes } = self.baseline.for_measurement(now, &self.batch.records);
        self.history.set_disk_room(bytes.saturating_add_unsigned(history_bytes));
        // History gives way first.
        self.lost.set_disk_room((lost_bytes + history_bytes).saturating_add_signed(bytes));
        self.conditions.has_room_for_lost = self.lost.has_room();
    }

    /// Does a bounded share of whatever is due. The sessions must then [serve](Self::serve) the queues that this woke.
    pub fn run(&mut self) {
        self.rebalance();
        self.queues_mut().sweep_cache();
        self.steps().renew();
        while !self.steps().is_spent()
            && let Some(page) = self.batch.reads.arrived.pop_front()
        {
            self.take_page(page);
        }
        self.catalog.pop_departed().into_iter().for_each(|owner| topology::release_owner(self, owner));
        self.steps().renew();
        for _ in 0..WAKES_MAX {
            let mut queues = self.queues_mut();
            let Some(key) = queues.next_timer() else { break };
            if queues.try_open::<Work>(key).is_some_and(|mut queue| queue.is_spent()) {
                removal::spent_queue(self, key);
            }
        }
        policies::match_some(self);
        history::trim::to_size(&mut self.flow());
        let mut queues = QueuesMut::new(&mut self.queues, &mut self.batch, &self.conditions);
        self.rations.review(&mut queues);
        queues.wake_deferred();
        self.lost.trim(&mut queues);
        self.ages.run(&mut queues);
    }

    /// How long the driver may sleep if nothing happens, or `None` for as long as it likes.
    pub fn poll_timeout(&self) -> Option<Duration> {
        let has_work = self.is_busy() || self.queues.has_deferred() || self.catalog.has_policy_work();
        let has_answers = !self.batch.reads.arrived.is_empty() || self.lookups.has_answer(|| true);
        if has_work || has_answers || self.catalog.has_departed() {
            return Some(Duration::ZERO);
        }
        let deadlines = [
            self.queues.first_timer_at(),
            self.lost.deadline(&self.conditions),
            self.ages.deadline(&self.queues),
            self.rations.deadline(),
        ];
        let deadline = deadlines.into_iter().flatten().chain(self.batch.records.due_at()).min()?;
        Some(Duration::from_micros(deadline.saturating_sub(self.conditions.now.monotonic_us)))
    }

    /// All that has been decided since the last batch. It goes to the journal, and then to the store.
    pub fn poll_batch(&mut self) -> Option<Batch> {
        self.steps().renew();
        self.batch.records.seal()
    }

    /// As [`Self::poll_batch`], but a small batch that nobody waits for stays open for a while. So acknowledgements and
    /// transient messages share the sync of whatever comes next.
    pub fn poll_due_batch(&mut self) -> Option<Batch> {
        self.steps().renew();
        self.batch.records.seal_if_due(self.conditions.now.monotonic_us)
    }

    /// Whether somebody waits for the open batch. If not, send the deliveries before [`Self::poll_due_batch`]:
    /// a message that has left by then need not be stored.
    pub fn is_batch_awaited(&self) -> bool {
        self.batch.records.is_awaited()
    }

    fn rebalance(&self) {
        self.batch.rebalance(matches!(self.conditions.alarm, Some(Alarm::Memory | Alarm::Both)));
    }

    /// Every batch up to `ticket` would now survive a power cut.
    pub fn handle_committed(&mut self, ticket: Ticket) {
        self.batch.records.handle_committed(ticket);
        self.clients.events.note_durable();
    }

    /// The store has applied every batch up to `ticket`, so their memory is free.
    pub fn handle_applied(&mut self, ticket: Ticket) {
        self.batch.records.handle_applied(ticket);
        self.clients.review_overrun(&mut QueuesMut::new(&mut self.queues, &mut self.batch, &self.conditions));
        self.clients.events.note_progress();
    }

    /// Takes the answer to the oldest read that has had none, or to one that may be answered early.
    pub fn handle_page(&mut self, page: Page) {
        if self.steps().is_spent() || !self.batch.reads.arrived.is_empty() {
            self.batch.reads.arrived.push_back(page);
        } else {
            self.take_page(page);
        }
    }

    /// Passes a page on to the part that asked.
    fn take_page(&mut self, page: Page) {
        let steps = 1 + page.messages.as_ref().map_or(0, Vec::len) as u64 / PAGED_PER_STEP;
        let Question { queue, purpose, .. } = self.batch.reads.answer(page.read.early);
        if let Purpose::Age { is_last } = purpose {
            let mut queues = QueuesMut::new(&mut self.queues, &mut self.batch, &self.conditions);
            self.ages.handle_page(&mut queues, queue, is_last, page);
        } else {
            let (mut flow, lookups, jobs) = self.split();
            match purpose {
                Purpose::Window | Purpose::Bodies => serve::handle_page(&mut flow, queue, page),
                Purpose::Reader(reader) => serve::handle_reader_page(&mut flow, queue, reader, page),
                Purpose::Retention => serve::handle_oldest(&mut flow, queue, page),
                Purpose::Due(deadline) => due::handle_page(&mut flow, lookups, queue, deadline, page),
                Purpose::Lookup { pending, check } => lookups.handle_keys(pending, check, page),
                Purpose::Commit { pending } => lookups.handle_bodies(&mut flow, pending, queue, page),
                Purpose::Scan(job) => scan::handle_page(&mut flow, lookups, jobs, job, queue, page),
                Purpose::Trim { budget } => flow.lost.handle_trim_page(&mut flow.queues, queue, budget, page),
                Purpose::Age { .. } => unreachable!("dealt with above"),
            }
        }
        self.steps().take(steps);
        self.batch.reads.forget_taken();
        self.clients.events.note_progress();
    }

    /// Every batch up to this one would survive a power cut.
    #[inline]
    pub fn committed(&self) -> Ticket {
        self.batch.records.committed()
    }

    /// The store has every batch up to this one.
    pub fn applied(&self) -> Ticket {
        self.batch.records.applied()
    }

    /// Once this batch is [applied](Self::applied), the store has caught up with all that has been done so far.
    pub fn latest_ticket(&self) -> Ticket {
        self.batch.records.latest_ticket()
    }

    /// The batch to wait for so that all that has been done so far would survive a power cut.
    #[inline]
    pub fn safe_point(&self) -> Ticket {
        self.batch.records.durable_ticket()
    }

    /// Whether all that came before `point` would survive a power cut, and every policy is in effect.
    pub fn is_safe(&self, point: Ticket) -> bool {
        point <= self.committed() && !self.catalog.has_policy_work()
    }

    pub fn is_stopping(&self) -> bool {
        self.conditions.is_stopping
    }

    /// Nothing is delivered or moved after this. Close every session, and keep turning until none is left.
    pub fn begin_stop(&mut self) {
        self.conditions.is_stopping = true;
    }

    /// Records which messages no client has seen. Commit one more [`Self::poll_batch`], and use the broker no more.
    pub fn finish_stop(&mut self) {
        assert!(self.conditions.is_stopping && self.clients.is_empty(), "a client could still see a message");
        let mut flow = self.flow();
        for (key, id) in Vec::from_iter(flow.queues.iter().map(|(key, queue)| (key, queue.common.id()))) {
            if !id.is_durable() {
                losses::remains(&mut flow, key, DropReason::Deleted, None);
            } else if let Some(mut queue) = flow.queues.try_open::<Work>(key) {
                queue.record_seen();
            }
        }
        self.batch.records.push_durable(Record::Stopped);
    }
}
