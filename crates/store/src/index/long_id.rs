//! The forms in which an id is found that is binary, or too long for a property.

use std::borrow::Cow;
use twox_hash::XxHash3_64;

const SHORT_BYTES_MAX: usize = u8::MAX as usize;
const KEPT_BYTES: usize = 200;
const ELLIPSIS: &[u8] = "…".as_bytes();
const HASH_DIGITS: usize = 16;

/// A binary id is also found by its digits in hex, since nobody could type it. `None` for one that is text.
pub(super) fn in_hex(id: &[u8]) -> Option<Vec<u8>> {
    let is_text = str::from_utf8(id).is_ok_and(|text| !text.contains(char::is_control));
    (!is_text).then(|| hex::encode(id).into_bytes())
}

/// The id if it fits in a property, and otherwise its start and its hash. So no item of a trail is large.
pub(super) fn abridged(id: Cow<[u8]>) -> Cow<[u8]> {
    if id.len() <= SHORT_BYTES_MAX {
        return id;
    }
    let kept = str::from_utf8(&id[..KEPT_BYTES]).map_or_else(|error| error.valid_up_to(), str::len);
    [&id[..kept], ELLIPSIS, format!("{:016x}", XxHash3_64::oneshot(&id)).as_bytes()].concat().into()
}

/// The hash of the whole id, if this one is abridged.
#[inline]
pub(super) fn whole_hash(id: &[u8]) -> Option<u64> {
    let (start, digits) = id.split_last_chunk::<HASH_DIGITS>().filter(|(start, _)| start.ends_with(ELLIPSIS))?;
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok().filter(|_| start.len() <= KEPT_BYTES + ELLIPSIS.len())
}
