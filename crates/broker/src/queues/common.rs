//! What every queue has, whatever its role, and the handle through which a queue is changed.

use crate::batch::budget::Charge;
use crate::batch::open::OpenBatch;
use crate::batch::reads::Purpose;
use crate::conditions::Conditions;
use crate::definition::Definition;
use crate::keys::{QueueKey, VhostKey};
use crate::message::new::Traits;
use crate::names::ObjectName;
use crate::queues::entry::Span;
use crate::queues::run_queue::{Line, RunQueue, Standing};
use crate::queues::stay::Stay;
use leveret_codec::Message;
use leveret_store::{Books, DropReason, Exit, QueueId, QueueSummary, Read, Selection, Seq, Ticket};
use std::ops::Deref;

/// How long a move that could not be made waits for its next try.
pub(super) const RETRY_INTERVAL_US: u64 = 1_000_000;

pub(crate) struct Common {
    pub(super) id: QueueId,
    pub(super) vhost: VhostKey,
    /// An internal queue goes by the name of its owner.
    pub(super) name: ObjectName,
    pub(super) books: Books,
    /// The queue gives each message the next number at enqueue, whatever its lane.
    pub(super) next_number: u64,
    pub(super) standing: Standing,
    /// Of all the messages that the queue may hold.
    pub(super) traits: Traits,
    /// False in lost and found and in history, whose messages are in the books of the queues that they left.
    pub(super) is_in_total: bool,
    pub(super) charge: Charge,
    /// An estimate of the largest message that the next page may have.
    pub(super) largest_message: u32,
    /// The most that a message has had beside its body, of those that the engine has seen since the queue was empty.
    pub(super) largest_head: u32,
    /// False if it holds no copy of a fan-out, which the store keeps once for several queues.
    may_share: bool,
    /// The disk is tight, and the queue's dead letters or delays wait for their turn.
    pub(super) awaits_ration: bool,
    /// What the last of them was bound for, if it had to wait.
    pub(super) held_up_by: Stay,
    /// Why a read failed. A work queue delivers nothing more from the store until it is purged.
    pub(super) damage: Option<Box<str>>,
    /// The number of the last read before the last purge. Damage that such a read finds may have gone with the purge.
    pub(super) reads_before_purge: u64,
    /// The last batch that took messages from elsewhere than the head. Until the store has it, no page may come early.
    pub(super) taken_in: Ticket,
}

impl Common {
    pub fn new(id: QueueId, vhost: VhostKey, name: ObjectName, stored: &QueueSummary) -> Self {
        let (books, next_number, standing) = (stored.books.clone(), stored.next_number, Standing::default());
        let means = stored.lanes.iter().filter_map(|lane| lane.body_bytes.checked_div(lane.count));
        let largest_message = means.max().unwrap_or(0) as u32;
        Self {
            id,
            vhost,
            name,
            books,
            next_number,
            standing,
            traits: Traits { has_id: stored.may_have_keys, is_persistent: stored.books.held() > 0 },
            is_in_total: true,
            charge: Charge::default(),
            largest_message,
            largest_head: 0,
            may_share: stored.may_share,
            awaits_ration: false,
            held_up_by: Stay::Brief,
            damage: None,
            reads_before_purge: 0,
            taken_in: Ticket(0),
        }
    }

    #[inline]
    pub fn id(&self) -> QueueId {
        self.id
    }

    pub fn vhost(&self) -> VhostKey {
        self.vhost
    }

    pub fn name(&self) -> &ObjectName {
        &self.name
    }

    pub fn books(&self) -> &Books {
        &self.books
    }

    pub fn next_number(&self) -> u64 {
        self.next_number
    }

    #[inline]
    pub fn traits(&self) -> Traits {
        self.traits
    }

    /// An estimate.
    pub fn largest_message(&self) -> u64 {
        self.largest_message.into()
    }

    pub fn largest_head(&self) -> u64 {
        self.largest_head.into()
    }

    #[inline]
    pub(super) fn note_head(&mut self, message: &Message, body_bytes: u32) {
        self.largest_head = self.largest_head.max(message.footprint() as u32 - body_bytes);
    }

    pub fn may_share(&self) -> bool {
        self.may_share
    }

    pub fn damage(&self) -> Option<&str> {
        self.damage.as_deref()
    }
}

/// One queue whose body is a `B`, with all that a change to it may touch.
pub(crate) struct QueueMut<'a, B> {
    pub(super) key: QueueKey,
    pub(super) common: &'a mut Common,
    pub(super) body: &'a mut B,
    pub(super) run_queue: &'a mut RunQueue,
    pub(super) total: &'a mut Books,
    pub(super) batch: &'a mut OpenBatch,
    pub(super) conditions: &'a Conditions,
}

impl<B> Deref for QueueMut<'_, B> {
    type Target = B;

    #[inline]
    fn deref(&self) -> &B {
        self.body
    }
}

impl<B> QueueMut<'_, B> {
    #[inline]
    pub fn common(&self) -> &Common {
        self.common
    }

    /// Has the queue served before the next command.
    #[inline]
    pub fn wake(&mut self) {
        self.run_queue.wake(self.key, &mut self.common.standing);
    }

    /// Has the queue served in a later turn.
    pub fn defer(&mut self) {
        self.run_queue.defer(self.key, &mut self.common.standing);
    }

    /// Counts messages that the queue dropped without holding them.
    pub fn tally(&mut self, reason: DropReason, count: u64) {
        self.record(|books| books.tally(reason, count));
        self.batch.records.tally(self.common.id, reason, count, self.conditions.now.wall_us);
    }

    /// Writes the definition of an internal queue.
    pub fn store_as(&mut self, definition: &Definition) {
        self.batch.records.define_internal(self.common.id.definition(), definition);
    }

    pub fn read(&mut self, purpose: Purpose, selection: Selection, with_bodies: bool) {
        let read = Read { with_bodies, ..Read::of(self.common.id, selection) };
        self.batch.read(self.key, purpose, read, self.common.largest_message, false);
    }

    /// Asks for whole messages to keep in memory. `is_awaited` says that they are for a consumer.
    pub(super) fn read_page(&mut self, purpose: Purpose, selection: Selection, is_awaited: bool) {
        let early =
            if is_awaited { self.batch.early_number(self.common.taken_in, self.common.largest_message) } else { None };
        let read = Read { early, ..Read::of(self.common.id, selection) };
        self.batch.read(self.key, purpose, read, self.common.largest_message, is_awaited);
    }

    /// Whether a page for a consumer may be asked for ahead of its turn.
    pub(super) fn may_pass_moves(&self) -> bool {
        self.batch.may_pass_moves(self.common.largest_message)
    }

    /// Whether the queue may ask for a page now. If not, it is served again when its turn comes.
    pub(super) fn may_read(&mut self, line: Line) -> bool {
        self.batch.may_pass(self.common.largest_message) || self.may_read_in_turn(line)
    }

    /// As [`Self::may_read`], for messages that may prove larger than any that the queue knows of.
    pub(super) fn may_read_in_turn(&mut self, line: Line) -> bool {
        let may_read = self.batch.may_read();
        if !may_read {
            self.run_queue.wait_to_read(self.key, &mut self.common.standing, line);
        }
        may_read
    }

    /// Whether the disk is too full for a message to move from this queue to others.
    pub fn holds_moves(&self) -> bool {
        self.conditions.holds_moves || self.common.awaits_ration
    }

    /// Has the queue served at this time on the monotonic clock, or sooner.
    pub(super) fn set_timer(&mut self, at: u64) {
        self.run_queue.set_timer(self.key, &mut self.common.standing, at);
    }

    /// As [`Self::set_timer`], for a time on the wall clock.
    pub(super) fn set_wall_timer(&mut self, wall_us: u64) {
        let now = self.conditions.now;
        self.set_timer(now.monotonic_us.saturating_add(wall_us.saturating_sub(now.wall_us)));
    }

    /// The one way into a queue's journal.
    /// See [`BatchBuilder::enqueue`](crate::batch::builder::BatchBuilder::enqueue) for `is_copy`.
    #[inline(always)]
    pub(super) fn enter(&mut self, lane: u16, due_at: u64, message: &Message, is_copy: bool) -> Seq {
        let seq = Seq::new(lane, self.common.next_number);
        self.common.next_number += 1;
        self.common.largest_message = self.common.largest_message.max(message.footprint() as u32);
        self.common.may_share |= is_copy;
        self.record(|books| books.entered += 1);
        self.batch.records.enqueue(self.common.id, seq, due_at, message, is_copy);
        seq
    }

    /// The one way out of a queue that stays.
    #[inline]
    pub(super) fn leave(&mut self, Span { first, span, count, body_bytes }: Span, exit: Exit) {
        self.record(|books| books.record_exit(exit, count));
        self.batch.records.remove(self.common.id, first, span, body_bytes, exit);
        if self.common.traits.is_persistent || !self.common.is_in_total {
            self.batch.records.note_lasting_removal();
        }
    }

    #[inline(always)]
    fn record(&mut self, change: impl Fn(&mut Books)) {
        change(&mut self.common.books);
        if self.common.is_in_total {
            change(self.total);
        }
    }

    /// Starts a purge, and returns whether the queue was damaged.
    pub(super) fn forget_damage(&mut self) -> bool {
        self.common.reads_before_purge = self.batch.reads.asked();
        self.common.taken_in = self.batch.records.open_ticket();
        self.common.damage.take().is_some()
    }
}
