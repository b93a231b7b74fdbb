//! An ordered collection that packs all but its first items into a few bytes each.
//!
//! A consumer with no prefetch may hold a million messages, and give them all back. Their records differ little from one
//! to the next, and only those at the front are looked at soon.

mod blocks;
mod rows;

use crate::slots::{SLOTS_KEPT, shrink_after_burst};
use blocks::{BLOCK_LEN, Blocks};
use std::collections::VecDeque;
use std::mem;

pub use rows::Pack;

/// A map of no more items than this packs none.
const FRONT_LEN_MAX: usize = 2048;
/// A map that is squeezed keeps one item in this many unpacked.
const UNPACKED_SHARE: usize = 16;

/// No two items may have one key. An item that is packed loses all that its row does not have.
pub struct PackedMap<T: Pack> {
    /// The lowest keys. This is empty only if the map is.
    front: VecDeque<T>,
    rest: Option<Box<Blocks<T>>>,
}

impl<T: Pack> Default for PackedMap<T> {
    fn default() -> Self {
        Self { front: VecDeque::new(), rest: None }
    }
}

impl<T: Pack> PackedMap<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.front.len() + self.rest.as_ref().map_or(0, |rest| rest.len())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.front.is_empty()
    }

    /// The memory that the map takes, less what its items point to.
    #[inline]
    pub fn bytes(&self) -> u64 {
        (self.front.capacity() * size_of::<T>() + self.rest.as_ref().map_or(0, |rest| rest.bytes())) as u64
    }

    #[inline]
    pub fn first(&self) -> Option<&T> {
        self.front.front()
    }

    /// Some of the first items, and at least one unless the map is empty. Their keys must not be changed.
    pub fn foremost(&mut self) -> impl Iterator<Item = &mut T> {
        self.front.iter_mut()
    }

    /// Each item as it would be if it had been packed, in order from the key `from`.
    pub fn copies(&self, from: Option<T::Key>) -> impl Iterator<Item = T> {
        let front = self.front.range(self.front.partition_point(|item| Some(item.key()) < from)..);
        front.map(|item| T::unpack(item.pack())).chain(self.rest.iter().flat_map(move |rest| rest.copies(from)))
    }

    pub fn copy_of(&self, key: T::Key) -> Option<T> {
        self.copies(Some(key)).next().filter(|item| item.key() == key)
    }

    #[inline(always)]
    pub fn insert(&mut self, item: T) {
        let has_room = self.rest.is_none() && self.front.len() < FRONT_LEN_MAX;
        if has_room && self.front.back().is_none_or(|last| last.key() < item.key()) {
            self.front.push_back(item);
        } else {
            self.insert_anywhere(item);
        }
    }

    #[inline(never)]
    fn insert_anywhere(&mut self, item: T) {
        if let Some(rest) = self.rest.as_mut().filter(|rest| rest.covers(item.key())) {
            return rest.insert(item);
        }
        if self.front.len() == FRONT_LEN_MAX {
            self.rest.get_or_insert_default().add(self.front.split_off(FRONT_LEN_MAX - BLOCK_LEN));
            return self.insert_anywhere(item);
        }
        blocks::insert_in_order(&mut self.front, item);
    }

    #[inline(always)]
    pub fn pop_first(&mut self) -> Option<T> {
        if self.front.len() == 1 && self.rest.is_some() {
            return self.remove_anywhere(self.front[0].key());
        }
        self.front.pop_front()
    }

    #[inline(always)]
    pub fn remove(&mut self, key: T::Key) -> Option<T> {
        if self.first()?.key() == key { self.pop_first() } else { self.remove_anywhere(key) }
    }

    #[inline(never)]
    fn remove_anywhere(&mut self, key: T::Key) -> Option<T> {
        let item = match self.rest.as_mut().filter(|rest| rest.covers(key)) {
            Some(rest) => rest.remove(key),
            None => blocks::remove_by_key(&mut self.front, key),
        };
        self.refill();
        item
    }

    /// Takes the items up to the key `last`, without unpacking them.
    pub fn take_through(&mut self, last: T::Key) -> Self {
        let mut taken = mem::take(self);
        match taken.rest.as_mut().filter(|rest| rest.covers(last)) {
            Some(rest) => self.rest = Some(rest.split_after(last).into()),
            None => {
                self.front = taken.front.split_off(taken.front.partition_point(|item| item.key() <= last));
                self.rest = taken.rest.take();
            }
        }
        self.refill();
        taken.refill();
        taken
    }

    /// Gives back the memory of a burst that is over.
    #[inline]
    pub fn shrink(&mut self) {
        shrink_after_burst(&mut self.front);
    }

    /// Packs all but the first few items, at a cost in speed. A long map is left alone, as nearly all of it is packed.
    #[cold]
    pub fn squeeze(&mut self) {
        let kept = SLOTS_KEPT.max(self.len() / UNPACKED_SHARE);
        if self.front.len() > 2 * kept {
            while self.front.len() > kept {
                let start = kept.max(self.front.len().saturating_sub(BLOCK_LEN));
                self.rest.get_or_insert_default().add(self.front.split_off(start));
            }
            self.front.shrink_to_fit();
        }
        self.rest.iter_mut().for_each(|rest| rest.close_all_but(kept / BLOCK_LEN));
    }

    fn refill(&mut self) {
        if self.front.is_empty()
            && let Some(items) = self.rest.as_mut().and_then(|rest| rest.pop_block())
        {
            self.front = items;
        }
        self.rest.take_if(|rest| rest.len() == 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    impl Pack for (u64, u64) {
        type Key = u64;
        type Row = [u64; 2];

        fn key(&self) -> u64 {
            self.0
        }

        fn pack(&self) -> [u64; 2] {
            (*self).into()
        }

        fn unpack(row: [u64; 2]) -> Self {
            row.into()
        }
    }

    #[test]
    fn it_behaves_as_a_map_does() {
        for seed in 0..8 {
            let (mut random, mut map, mut model) =
                (fastrand::Rng::with_seed(seed), PackedMap::default(), BTreeMap::new());
            let mut end = 0;
            for step in 0..30_000 {
                let key = random.u64(..=end);
                match random.u16(..10_000) {
                    0 => {
                        let later = model.split_off(&(key + 1));
                        assert!(map.take_through(key).copies(None).eq(mem::replace(&mut model, later)));
                    }
                    1..20 => map.squeeze(),
                    20..6000 if step < 20_000 => {
                        end += random.u64(1..4);
                        let item =
                            (if random.u8(..4) == 0 && !model.contains_key(&key) { key } else { end }, random.u64(..));
                        model.insert(item.0, item.1);
                        map.insert(item);
                    }
                    20..7000 => assert_eq!(map.pop_first(), model.pop_first()),
                    7000..9000 => assert_eq!(map.remove(key), model.remove_entry(&key)),
                    _ => assert_eq!(map.copy_of(key), model.get(&key).map(|&value| (key, value))),
                }
                assert_eq!((map.len(), map.first().map(Pack::key)), (model.len(), model.keys().next().copied()));
            }
            assert!(map.copies(None).eq(model));
        }
    }

    #[test]
    fn items_that_differ_little_take_a_few_bytes_each() {
        let mut map = PackedMap::default();
        (0..100_000).for_each(|number| map.insert((1 << 50 | number, 16)));
        assert!(map.bytes() < 400_000, "{}", map.bytes());
    }

    #[test]
    fn a_short_map_that_is_squeezed_takes_little_too() {
        let mut map = PackedMap::default();
        (0..2000).for_each(|number| map.insert((number, 16)));
        map.squeeze();
        assert!(map.bytes() < 10_000, "{}", map.bytes());
        assert!(std::iter::from_fn(|| map.pop_first()).eq((0..2000).map(|number| (number, 16))));
    }
}
