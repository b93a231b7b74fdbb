//! What a stream holds, and how messages enter it.

use crate::batch::cache::Resident;
use crate::keys::{ClientKey, SubscriberKey};
use crate::message::new::NewMessage;
use crate::queues::common::{Common, QueueMut};
use crate::queues::entry::Entry;
use crate::queues::requeues::Requeues;
use crate::queues::stream::reader::Reader;
use crate::queues::subscribers::Terms;
use crate::queues::work::state::{Depth, QueueAudit};
use crate::settings::queue::QueueSettings;
use crate::traffic::Traffic;
use leveret_store::{QueueSummary, Ticket};
use slotmap::SlotMap;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

/// Of the cache, one part in this many is the most that one reader's window keeps of new messages.
const WINDOW_SHARE: u64 = 8;
/// Offering a message to this many readers is a step.
const READERS_PER_STEP: u64 = 4;
/// About what a message takes in a segment beside itself.
const STORED_OVERHEAD_BYTES: u64 = 8;

pub(crate) struct Stream {
    pub(super) settings: Rc<QueueSettings>,
    pub(super) count: u64,
    pub(super) body_bytes: u64,
    pub(super) size: Size,
    /// The first offset in each batch that may not be safe yet.
    pub(super) unsafe_from: VecDeque<(u64, Ticket)>,
    pub(super) readers: SlotMap<SubscriberKey, Reader>,
    /// The readers that may have something to do, and those of them that wait their turn to read from the store.
    pub(super) line: VecDeque<SubscriberKey>,
    pub(super) hungry: VecDeque<SubscriberKey>,
    pub(super) traffic: Traffic,
}

/// What retention goes by.
#[derive(Default)]
pub(super) struct Size {
    /// About how much of the disk the stream takes.
    pub bytes: u64,
    /// While the store is being asked for the oldest messages: how much has been added since.
    pub added_since_asked: Option<u64>,
    /// On the wall clock: the oldest segment is not too old before this. `None` until the stream has grown.
    pub aging_at: Option<u64>,
    /// The oldest messages are damaged, so nobody knows what removing them would take away.
    pub is_unreadable: bool,
}

impl Stream {
    pub fn new(settings: Rc<QueueSettings>, stored: &QueueSummary) -> Self {
        let (count, body_bytes) = stored.lanes.first().map_or((0, 0), |lane| (lane.count, lane.body_bytes));
        let (unsafe_from, readers, line, hungry, traffic) = Default::default();
        let size = Size { bytes: stored.bytes, aging_at: Some(0), ..Size::default() };
        Self { settings, count, body_bytes, size, unsafe_from, readers, line, hungry, traffic }
    }

    pub fn settings(&self) -> &QueueSettings {
        &self.settings
    }

    pub fn traffic(&self) -> Traffic {
        self.traffic
    }

    /// A delivery takes nothing from a stream, so all its messages count as ready.
    pub fn depth(&self) -> Depth {
        Depth { ready: self.count, ready_bytes: self.body_bytes, ..Depth::default() }
    }

    /// The offsets of its messages. If a salvage has left gaps, the first message is earlier than that.
    pub fn offsets(&self, common: &Common) -> Range<u64> {
        common.next_number - self.count..common.next_number
    }

    pub fn audit(&self, common: &Common) -> QueueAudit {
        let (id, books) = (common.id, common.books.clone());
        QueueAudit { id, books, ready: self.count, unacknowledged: 0, dead_lettering: 0, retrying: 0 }
    }

    pub fn readers(&self) -> impl ExactSizeIterator<Item = SubscriberKey> {
        self.readers.keys()
    }

    pub fn reader(&self, key: SubscriberKey) -> Option<(ClientKey, &Terms)> {
        self.readers.get(key).map(|reader| (reader.client, &*reader.terms))
    }

    /// A reader's credit, and the first offset that it has been neither sent nor spared.
    pub fn place_of(&self, key: SubscriberKey) -> Option<(u32, u64)> {
        self.readers.get(key).map(|it| (it.credit, it.window.front().map_or(it.end, |entry| entry.seq.number())))
    }

    /// The memory that the readers' windows take, with a shared message counted for each.
    pub fn resident_bytes(&self) -> u64 {
        self.readers.values().map(Reader::window_bytes).sum()
    }

    pub(in crate::queues) fn evict_if_slow(&mut self, now_us: u64) {
        self.readers.values_mut().for_each(|reader| reader.evict_if_slow(now_us));
    }
}

impl QueueMut<'_, Stream> {
    /// For a stream that has just been declared, or read from the store.
    pub(in crate::queues) fn start(&mut self) {
        if self.count > 0 {
            // On a full disk, a start may have recovered messages that it could not sync yet.
            self.body.unsafe_from.push_back((0, self.batch.records.durable_ticket()));
            self.defer();
        }
    }

    /// See [`BatchBuilder::enqueue`](crate::batch::builder::BatchBuilder::enqueue) for `is_copy`.
    pub fn append(&mut self, &NewMessage { ref message, body_bytes, .. }: &NewMessage, is_copy: bool) {
        let seq = self.enter(0, 0, message, is_copy);
        let (stream, cache, ticket) = (&mut *self.body, &self.batch.cache, self.batch.records.durable_ticket());
        let bytes = message.as_ref().len() as u64 + STORED_OVERHEAD_BYTES;
        (stream.count, stream.body_bytes) = (stream.count + 1, stream.body_bytes + u64::from(body_bytes));
        stream.size.bytes += bytes;
        stream.size.added_since_asked.iter_mut().for_each(|added| *added += bytes);
        stream.size.aging_at.get_or_insert(0);
        stream.traffic.publish += 1;
        if stream.unsafe_from.back().is_none_or(|&(_, last)| last != ticket) {
            stream.forget_safe(self.batch.records.committed());
            stream.unsafe_from.push_back((seq.number(), ticket));
        }

        let (count, mut shared) = (stream.readers.len(), None);
        for (key, reader) in stream.readers.iter_mut().filter(|(_, reader)| reader.awaits(seq.number())) {
            let fits = cache.bytes() < cache.capacity() && reader.window_bytes() < cache.capacity() / WINDOW_SHARE;
            let entry = || {
                let shared = shared.get_or_insert_with(|| cache.admit_shared(message.clone(), count));
                let message = Some(Resident::Shared(shared.clone()));
                Entry { seq, expires_at: 0, body_bytes, requeues: Requeues::default(), message }
            };
            // A reader that has no room falls behind, and reads the message from the store.
            let has_room = fits || reader.is_idle();
            if !has_room || reader.offer(seq.number(), message, entry) {
                reader.line_up(key, &mut stream.line);
            }
        }
        self.batch.steps.take(count as u64 / READERS_PER_STEP);
        self.wake();
    }

    /// A new retention applies at once.
    pub fn reconfigure(&mut self, settings: Rc<QueueSettings>) {
        (self.body.settings, self.body.size.aging_at) = (settings, Some(0));
        self.defer();
    }

    pub fn count(&mut self, traffic: Traffic) {
        self.body.traffic += traffic;
    }
}

impl Stream {
    pub(super) fn forget_safe(&mut self, committed: Ticket) {
        self.unsafe_from.drain(..self.unsafe_from.partition_point(|&(_, ticket)| ticket <= committed));
    }
}
