//! How often consumers have given each message of a lane back.

use rangemap::RangeMap;
use serde::de::{Error, MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;
use std::ops::Range;

/// By number. A consumer that goes away returns all that it held, so neighbours mostly share a count, and one entry.
/// On disk this is a map with an entry for each message.
#[derive(Debug, Default)]
pub(crate) struct Requeues(RangeMap<u64, u32>);

impl Requeues {
    pub fn get(&self, number: u64) -> Option<u32> {
        self.0.get(&number).copied()
    }

    pub fn set(&mut self, number: u64, count: u32) {
        self.0.insert(number..number + 1, count);
    }

    /// Takes over the counts that `other` has among `numbers`.
    pub fn copy_from(&mut self, other: &Self, numbers: &Range<u64>) {
        for (run, &count) in other.0.overlapping(numbers) {
            self.0.insert(run.start.max(numbers.start)..run.end.min(numbers.end), count);
        }
    }

    pub fn remove(&mut self, numbers: Range<u64>) {
        if !self.0.is_empty() && !numbers.is_empty() {
            self.0.remove(numbers);
        }
    }
}

impl Serialize for Requeues {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let length: u64 = self.0.iter().map(|(numbers, _)| numbers.end - numbers.start).sum();
        let mut map = serializer.serialize_map(Some(length as usize))?;
        for (numbers, count) in self.0.iter() {
            numbers.clone().try_for_each(|number| map.serialize_entry(&number, count))?;
        }
        map.end()
    }
}

impl<'de> Deserialize<'de> for Requeues {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Requeues {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("counts by number")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((number, count)) = map.next_entry::<u64, u32>()? {
            number.checked_add(1).ok_or_else(|| A::Error::custom("a message is misnumbered"))?;
            self.set(number, count);
        }
        Ok(self)
    }
}
