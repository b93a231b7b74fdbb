//! A checksum shows that bytes are as they were written, not that they are consistent. So what is read back is also
//! validated, before anything is computed or allocated from it.

/// The error says what does not add up.
pub(crate) type Validity = Result<(), &'static str>;

/// Nothing that the store counts comes near this limit, so sums of a few such numbers cannot overflow.
const COUNT_MAX: u64 = 1 << 53;

#[inline]
pub(crate) fn require(holds: bool, otherwise: &'static str) -> Validity {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// Fails if any of `numbers` is too large to be a real count.
#[inline]
pub(crate) fn countable(numbers: impl IntoIterator<Item = u64>) -> Validity {
    require(numbers.into_iter().all(|number| number < COUNT_MAX), "a number is out of range")
}
