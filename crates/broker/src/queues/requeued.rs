//! The messages that subscribers have given back, in the order in which they will leave.

use crate::definition::QueueKind;
use crate::packed::{Pack, PackedMap};
use crate::queues::entry::{Entry, RETRIED_LANE};
use leveret_store::Seq;

/// Where a requeued message stands. Lower leaves sooner.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot {
    /// The message goes before any in a lane whose rank is this or higher.
    pub rank: u64,
    /// In a quorum queue, how many messages had been requeued with this one.
    pub returns: u64,
}

/// Orders the messages of all lanes, with higher lanes first.
#[inline]
pub(super) fn lane_rank(lane: u16, number: u64) -> u64 {
    Seq::new(RETRIED_LANE - lane, number).to_bits()
}

pub(super) struct Requeued {
    kind: QueueKind,
    by_slot: PackedMap<Returned>,
    /// Empty in a classic queue, where a message's slot follows from its number.
    slots: PackedMap<(Seq, Slot)>,
    returns: u64,
}

pub(super) struct Returned {
    pub slot: Slot,
    pub entry: Entry,
}

impl Pack for Returned {
    type Key = Slot;
    type Row = [u64; 6];

    fn key(&self) -> Slot {
        self.slot
    }

    fn pack(&self) -> [u64; 6] {
        let [a, b, c, d] = self.entry.to_words();
        [self.slot.rank, self.slot.returns, a, b, c, d]
    }

    fn unpack([rank, returns, entry @ ..]: [u64; 6]) -> Self {
        Self { slot: Slot { rank, returns }, entry: Entry::from_words(entry) }
    }
}

impl Pack for (Seq, Slot) {
    type Key = Seq;
    type Row = [u64; 3];

    fn key(&self) -> Seq {
        self.0
    }

    fn pack(&self) -> [u64; 3] {
        [self.0.to_bits(), self.1.rank, self.1.returns]
    }

    fn unpack([seq, rank, returns]: [u64; 3]) -> Self {
        (Seq::from_bits(seq), Slot { rank, returns })
    }
}

impl Requeued {
    pub fn new(kind: QueueKind) -> Self {
        Self { kind, by_slot: PackedMap::default(), slots: PackedMap::default(), returns: 0 }
    }

    #[inline]
    pub fn first(&self) -> Option<&Returned> {
        self.by_slot.first()
    }

    /// The memory that this takes, apart from bodies, once that of a burst is given back.
    #[inline]
    pub fn shrunk_bytes(&mut self) -> u64 {
        self.by_slot.shrink();
        self.slots.shrink();
        self.by_slot.bytes() + self.slots.bytes()
    }

    /// See [`PackedMap::squeeze`].
    pub fn squeeze(&mut self) {
        self.by_slot.squeeze();
        self.slots.squeeze();
    }

    /// A classic queue gives a message its old place. A quorum queue puts it first, after earlier returns, or else
    /// `behind` the messages with numbers below that.
    pub fn insert(&mut self, entry: Entry, behind: Option<u64>) {
        let slot = match self.kind {
            QueueKind::Classic | QueueKind::Stream => old_place(entry.seq),
            QueueKind::Quorum => {
                self.returns += 1;
                let slot = Slot { rank: behind.unwrap_or(0), returns: self.returns };
                self.slots.insert((entry.seq, slot));
                slot
            }
        };
        self.by_slot.insert(Returned { slot, entry });
    }

    pub fn pop(&mut self) -> Option<Entry> {
        let Returned { entry, .. } = self.by_slot.pop_first()?;
        self.slots.remove(entry.seq);
        Some(entry)
    }

    /// Returns whether the message was here.
    pub fn remove(&mut self, seq: Seq) -> bool {
        let slot = match self.kind {
            QueueKind::Classic | QueueKind::Stream => Some(old_place(seq)),
            QueueKind::Quorum => self.slots.remove(seq).map(|(_, slot)| slot),
        };
        slot.and_then(|slot| self.by_slot.remove(slot)).is_some()
    }

    /// `None` unless the message is here.
    pub fn slot_of(&self, seq: Seq) -> Option<Slot> {
        match self.kind {
            QueueKind::Classic | QueueKind::Stream => {
                self.by_slot.copy_of(old_place(seq)).map(|returned| returned.slot)
            }
            QueueKind::Quorum => self.slots.copy_of(seq).map(|(_, slot)| slot),
        }
    }

    /// Only these can have their bodies.
    pub fn foremost(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.by_slot.foremost().map(|returned| &mut returned.entry)
    }

    /// Without their bodies.
    pub fn copies(&self, from: Slot) -> impl Iterator<Item = Returned> {
        self.by_slot.copies(Some(from))
    }

    pub fn clear(&mut self) {
        (self.by_slot, self.slots) = Default::default();
    }
}

fn old_place(seq: Seq) -> Slot {
    Slot { rank: lane_rank(seq.lane(), seq.number()), returns: 0 }
}
