//! The line of a queue's departures that wait for their bodies, for disk space, or for a route that takes them.

use crate::batch::budget::Charge;
use crate::message::note::Witness;
use crate::packed::{Pack, PackedMap};
use crate::queues::entry::Entry;
use indexmap::IndexSet;
use leveret_codec::TableBuf;
use leveret_store::{DropReason, Seq};
use std::collections::BTreeMap;
use std::mem;
use std::rc::Rc;

/// A consumer's headers, for all the messages that one answer covers.
pub(crate) struct Amendment {
    pub headers: TableBuf,
    pub _charge: Charge,
}

/// A line that never empties names no further witnesses once it has had this many.
const WITNESSES_MAX: usize = 1024;
/// About the memory of a witness whose names have the usual lengths.
const WITNESS_BYTES: u64 = 256;

/// Where a message is going that is neither ready nor leased.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Discard(DropReason),
    Wait { until: u64 },
}

/// A message that the queue has given up on, or sets aside for a retry.
pub(crate) struct Departure {
    pub entry: Entry,
    pub fate: Fate,
    /// Whose answer this follows from, if history wants to know.
    pub by: Option<Rc<Witness>>,
}

#[derive(Default)]
pub(in crate::queues) struct Departures {
    line: PackedMap<InLine>,
    last_place: i64,
    /// Of the departures since the line was last empty.
    witnesses: IndexSet<Rc<Witness>, foldhash::fast::RandomState>,
    /// The headers that consumers have added to messages that are departing, and their memory.
    pub amendments: BTreeMap<Seq, (Rc<Amendment>, Charge)>,
    /// When to try the first again, on the monotonic clock.
    pub retry_at: u64,
}

struct InLine {
    place: i64,
    /// Its witness is taken out, since only numbers can be packed.
    departure: Departure,
    witness: Option<u32>,
}

impl Pack for InLine {
    type Key = i64;
    type Row = [u64; 8];

    fn key(&self) -> i64 {
        self.place
    }

    fn pack(&self) -> [u64; 8] {
        let (reason, until) = match self.departure.fate {
            Fate::Discard(reason) => (DropReason::ALL.iter().take_while(|&&other| other != reason).count(), 0),
            Fate::Wait { until } => (DropReason::ALL.len(), until),
        };
        let [a, b, c, d] = self.departure.entry.to_words();
        [self.place as u64, reason as u64, until, a, b, c, d, self.witness.map_or(0, |index| u64::from(index) + 1)]
    }

    fn unpack([place, reason, until, entry @ .., witness]: [u64; 8]) -> Self {
        let fate = DropReason::ALL.get(reason as usize).map_or(Fate::Wait { until }, |&reason| Fate::Discard(reason));
        let departure = Departure { entry: Entry::from_words(entry), fate, by: None };
        Self { place: place as i64, departure, witness: (witness as u32).checked_sub(1) }
    }
}

impl Departures {
    #[inline]
    pub fn len(&self) -> usize {
        self.line.len()
    }

    #[inline]
    pub fn first(&self) -> Option<&Departure> {
        self.line.first().map(|first| &first.departure)
    }

    pub fn push_back(&mut self, departure: Departure) {
        self.last_place += 1;
        self.insert(self.last_place, departure);
    }

    pub fn push_front(&mut self, departure: Departure) {
        let place = self.line.first().map_or(self.last_place, |first| first.place - 1);
        self.insert(place, departure);
    }

    fn insert(&mut self, place: i64, mut departure: Departure) {
        let has_room = |by: &Rc<Witness>| self.witnesses.len() < WITNESSES_MAX || self.witnesses.contains(by);
        let witness = departure.by.take().filter(has_room).map(|by| self.witnesses.insert_full(by).0 as u32);
        self.line.insert(InLine { place, departure, witness });
    }

    pub fn pop(&mut self) -> Option<Departure> {
        let InLine { departure, witness, .. } = self.line.pop_first()?;
        let by = witness.map(|index| self.witnesses[index as usize].clone());
        if self.len() == 0 {
            self.witnesses = IndexSet::default();
        }
        Some(Departure { by, ..departure })
    }

    /// Only these can have their bodies.
    pub fn foremost(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.line.foremost().map(|it| &mut it.departure.entry)
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Entry> + use<> {
        (self.witnesses, self.amendments) = Default::default();
        let mut line = mem::take(&mut self.line);
        std::iter::from_fn(move || line.pop_first().map(|first| first.departure.entry))
    }

    /// See [`PackedMap::squeeze`].
    pub fn squeeze(&mut self) {
        self.line.squeeze();
    }

    /// The memory that the line takes, apart from bodies, once that of a burst is given back.
    #[inline]
    pub fn shrunk_bytes(&mut self) -> u64 {
        self.line.shrink();
        self.line.bytes() + self.witnesses.len() as u64 * WITNESS_BYTES
    }
}
