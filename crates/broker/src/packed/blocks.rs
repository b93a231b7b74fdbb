//! The items behind a map's front, in blocks. The few that were last changed stay open.

use super::rows::{self, Pack};
use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::ops::Bound::{Excluded, Included, Unbounded};

/// A block is split once it has twice this many items.
pub(super) const BLOCK_LEN: usize = 128;
/// Enough for items to be added at one place while they are removed at another.
const OPEN_MAX: usize = 3;
/// What a block costs beside its items.
const BLOCK_BYTES: usize = 96;
/// What the tree of blocks costs, however few it has.
const TREE_BYTES: usize = 640;

pub(super) struct Blocks<T: Pack> {
    /// Each under a key that is at most that of its first item. None is empty.
    all: BTreeMap<T::Key, Block<T>>,
    /// The keys of the open ones, oldest first.
    open: VecDeque<T::Key>,
    len: usize,
    packed_bytes: usize,
}

enum Block<T> {
    Open(VecDeque<T>),
    Packed { rows: Box<[u8]>, len: usize },
}

impl<T: Pack> Default for Blocks<T> {
    fn default() -> Self {
        Self::of(BTreeMap::new())
    }
}

impl<T: Pack> Blocks<T> {
    fn of(all: BTreeMap<T::Key, Block<T>>) -> Self {
        let (mut open, mut total, mut packed_bytes) = (VecDeque::new(), 0, 0);
        for (&key, block) in &all {
            match block {
                Block::Open(items) => {
                    open.push_back(key);
                    total += items.len();
                }
                Block::Packed { rows, len } => (total, packed_bytes) = (total + len, packed_bytes + rows.len()),
            }
        }
        Self { all, open, len: total, packed_bytes }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> usize {
        let open_bytes = self.open.len() * 2 * BLOCK_LEN * size_of::<T>();
        TREE_BYTES + self.all.len() * BLOCK_BYTES + self.packed_bytes + open_bytes
    }

    /// Whether `key` belongs here, and not in the front.
    pub fn covers(&self, key: T::Key) -> bool {
        self.all.first_key_value().is_some_and(|(&first, _)| first <= key)
    }

    pub fn copies(&self, from: Option<T::Key>) -> impl Iterator<Item = T> {
        let first = from.and_then(|from| self.block_for(from)).map_or(Unbounded, Included);
        let items = self.all.range((first, Unbounded)).flat_map(|(_, block)| {
            let (open, rows) = match block {
                Block::Open(items) => (Some(items), &[][..]),
                Block::Packed { rows, .. } => (None, &**rows),
            };
            open.into_iter().flatten().map(|item| T::unpack(item.pack())).chain(rows::decode(rows))
        });
        items.skip_while(move |item| Some(item.key()) < from)
    }

    /// Adds a block. No other may have a key between its first and its last.
    pub fn add(&mut self, items: VecDeque<T>) {
        let Some(key) = items.front().map(T::key) else { return };
        self.len += items.len();
        self.all.insert(key, Block::Open(items));
        self.note_open(key);
    }

    /// The blocks must cover the item's key.
    pub fn insert(&mut self, item: T) {
        let (_, items) = self.open_for(item.key());
        insert_in_order(items, item);
        let later = items.split_off(if items.len() < 2 * BLOCK_LEN { items.len() } else { BLOCK_LEN });
        self.len = self.len + 1 - later.len();
        self.add(later);
    }

    /// The blocks must cover `key`.
    pub fn remove(&mut self, key: T::Key) -> Option<T> {
        let (block, items) = self.open_for(key);
        let item = remove_by_key(items, key)?;
        if items.is_empty() {
            self.take_block(block);
        }
        self.len -= 1;
        Some(item)
    }

    pub fn pop_block(&mut self) -> Option<VecDeque<T>> {
        self.all.keys().next().copied().map(|first| self.take_block(first))
    }

    /// Takes the items after the key `last`, which the blocks must cover.
    pub fn split_after(&mut self, last: T::Key) -> Self {
        let mut shared = self.take_block(self.block_for(last).expect("it is covered"));
        let next = self.all.range((Excluded(last), Unbounded)).next().map(|(&key, _)| key);
        let mut later = Self::of(next.map(|next| self.all.split_off(&next)).unwrap_or_default());
        *self = Self::of(mem::take(&mut self.all));
        later.add(shared.split_off(shared.partition_point(|item| item.key() <= last)));
        self.add(shared);
        later
    }

    fn block_for(&self, key: T::Key) -> Option<T::Key> {
        self.all.range(..=key).next_back().map(|(&block, _)| block)
    }

    fn take_block(&mut self, key: T::Key) -> VecDeque<T> {
        self.open.retain(|&open| open != key);
        let items = match self.all.remove(&key).expect("the caller found it") {
            Block::Open(items) => items,
            Block::Packed { rows, len } => {
                self.packed_bytes -= rows.len();
                let mut items = VecDeque::with_capacity(len);
                items.extend(rows::decode(&rows));
                items
            }
        };
        self.len -= items.len();
        items
    }

    fn open_for(&mut self, key: T::Key) -> (T::Key, &mut VecDeque<T>) {
        let block = self.block_for(key).expect("it is covered");
        if !self.open.contains(&block) {
            let items = self.take_block(block);
            self.len += items.len();
            self.all.insert(block, Block::Open(items));
            self.note_open(block);
        }
        let Some(Block::Open(items)) = self.all.get_mut(&block) else { unreachable!("it is listed as open") };
        (block, items)
    }

    fn note_open(&mut self, key: T::Key) {
        self.open.push_back(key);
        self.close_all_but(OPEN_MAX);
    }

    /// Packs the open blocks, but for the `count` that were opened last.
    pub fn close_all_but(&mut self, count: usize) {
        for key in self.open.drain(..self.open.len().saturating_sub(count)) {
            let Some(Block::Open(items)) = self.all.get(&key) else { unreachable!("it is listed as open") };
            let (rows, len) = (rows::encode(items.iter()), items.len());
            self.packed_bytes += rows.len();
            self.all.insert(key, Block::Packed { rows, len });
        }
    }
}

pub(super) fn insert_in_order<T: Pack>(items: &mut VecDeque<T>, item: T) {
    match items.back() {
        Some(last) if last.key() > item.key() => items.insert(items.partition_point(|it| it.key() < item.key()), item),
        _ => items.push_back(item),
    }
}

pub(super) fn remove_by_key<T: Pack>(items: &mut VecDeque<T>, key: T::Key) -> Option<T> {
    items.remove(items.binary_search_by_key(&key, T::key).ok()?)
}
