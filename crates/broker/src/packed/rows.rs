//! Items as rows of numbers, each written as a mask of the numbers that differ from the row before, and by how much.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::iter;

pub trait Pack: Sized {
    type Key: Ord + Copy;
    /// At most 16 numbers. Those that change most often should be among the first seven.
    type Row: Copy + Default + AsRef<[u64]> + AsMut<[u64]>;

    fn key(&self) -> Self::Key;
    fn pack(&self) -> Self::Row;
    fn unpack(row: Self::Row) -> Self;
}

pub(super) fn encode<'a, T: Pack + 'a>(items: impl Iterator<Item = &'a T>) -> Box<[u8]> {
    let (mut bytes, mut previous) = (Vec::new(), T::Row::default());
    for row in items.map(T::pack) {
        let changes = || iter::zip(row.as_ref(), previous.as_ref()).map(|(new, old)| new.wrapping_sub(*old) as i64);
        put(changes().enumerate().map(|(index, change)| u16::from(change != 0) << index).sum::<u16>(), &mut bytes);
        changes().filter(|&change| change != 0).for_each(|change| put(change, &mut bytes));
        previous = row;
    }
    bytes.into()
}

pub(super) fn decode<T: Pack>(mut bytes: &[u8]) -> impl Iterator<Item = T> {
    let mut row = T::Row::default();
    iter::from_fn(move || {
        let mut mask: u16 = (!bytes.is_empty()).then(|| take(&mut bytes))?;
        while mask != 0 {
            let number = &mut row.as_mut()[mask.trailing_zeros() as usize];
            *number = number.wrapping_add_signed(take(&mut bytes));
            mask &= mask - 1;
        }
        Some(T::unpack(row))
    })
}

#[inline]
fn put(number: impl Serialize, bytes: &mut Vec<u8>) {
    postcard::to_io(&number, bytes).expect("a Vec accepts every write");
}

#[inline]
fn take<N: DeserializeOwned>(bytes: &mut &[u8]) -> N {
    let (number, rest) = postcard::take_from_bytes(bytes).expect("`put` wrote it");
    *bytes = rest;
    number
}
