//! The line of a queue's departures that wait for their bodies, for disk space, or for a route that takes them.

use crate::keys::{ClientKey, SubscriberKey};
use crate::packed::{Pack, PackedMap};
use crate::queues::entry::Entry;
use leveret_store::DropReason;
use slotmap::{Key, KeyData};
use std::mem;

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
    /// The client whose answer this follows from, and its subscriber.
    pub by: Option<(ClientKey, Option<SubscriberKey>)>,
}

#[derive(Default)]
pub(in crate::queues) struct Departures {
    line: PackedMap<InLine>,
    last_place: i64,
    /// When to try the first again, on the monotonic clock.
    pub retry_at: u64,
}

struct InLine {
    place: i64,
    departure: Departure,
}

impl Pack for InLine {
    type Key = i64;
    type Row = [u64; 9];

    fn key(&self) -> i64 {
        self.place
    }

    fn pack(&self) -> [u64; 9] {
        let (reason, until) = match self.departure.fate {
            Fate::Discard(reason) => (DropReason::ALL.iter().take_while(|&&other| other != reason).count(), 0),
            Fate::Wait { until } => (DropReason::ALL.len(), until),
        };
        let [a, b, c, d] = self.departure.entry.to_words();
        let client = self.departure.by.map_or(0, |(client, _)| client.data().as_ffi());
        let subscriber = self.departure.by.and_then(|(_, key)| key).map_or(0, |key| key.data().as_ffi());
        [self.place as u64, reason as u64, until, a, b, c, d, client, subscriber]
    }

    fn unpack([place, reason, until, entry @ .., client, subscriber]: [u64; 9]) -> Self {
        let fate = DropReason::ALL.get(reason as usize).map_or(Fate::Wait { until }, |&reason| Fate::Discard(reason));
        let key = |word| (word != 0).then(|| KeyData::from_ffi(word));
        let by = key(client).map(|client| (client.into(), key(subscriber).map(Into::into)));
        Self { place: place as i64, departure: Departure { entry: Entry::from_words(entry), fate, by } }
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
        self.line.insert(InLine { place: self.last_place, departure });
    }

    pub fn push_front(&mut self, departure: Departure) {
        let place = self.line.first().map_or(self.last_place, |first| first.place - 1);
        self.line.insert(InLine { place, departure });
    }

    pub fn pop(&mut self) -> Option<Departure> {
        self.line.pop_first().map(|first| first.departure)
    }

    /// Only these can have their bodies.
    pub fn foremost(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.line.foremost().map(|it| &mut it.departure.entry)
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Entry> + use<> {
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
        self.line.bytes()
    }
}
