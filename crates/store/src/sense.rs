//! A checksum shows that bytes are as they were written, not that they make sense. What is read back is checked for
//! that too, before anything is computed or allocated from it.

/// The error says what does not add up.
pub(crate) type Sense = Result<(), &'static str>;

/// Nothing that the store counts comes near this, so sums of a few such numbers cannot overflow.
const COUNT_MAX: u64 = 1 << 53;

#[inline]
pub(crate) fn require(holds: bool, otherwise: &'static str) -> Sense {
    if holds { Ok(()) } else { Err(otherwise) }
}

#[inline]
pub(crate) fn countable(numbers: impl IntoIterator<Item = u64>) -> Sense {
    require(numbers.into_iter().all(|number| number < COUNT_MAX), "a number is out of range")
}
