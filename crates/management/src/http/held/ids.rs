//! The opaque strings that name a message or a place in a list.

use super::super::{Error, Result, Session};
use super::{Order, Scan, Spot, visit};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use leveret_engine::QueueKey;
use leveret_engine::admin::{Action, Held};
use leveret_store::{Selection, Seq};
use std::collections::BTreeMap;

/// How many messages one look checks.
const LOOK_COUNT_MAX: usize = 64;

#[derive(Clone, Copy)]
pub enum Kind {
    Id,
    /// A cursor in a list of messages, or in a list of something else.
    Cursor(Option<Order>),
}

/// A checksum makes one that is mistyped, or of another kind, an error, where it could have named something else.
pub fn encode<const N: usize>(kind: Kind, numbers: [u64; N]) -> String {
    let salt = match kind {
        Kind::Id => 0,
        Kind::Cursor(None) => 1,
        Kind::Cursor(Some(order)) => 2 + order as u8,
    };
    let bytes = numbers.map(u64::to_be_bytes).concat();
    let checksum = crc32fast::hash(&[&[salt], &bytes[..]].concat());
    BASE64_URL_SAFE_NO_PAD.encode([&bytes[..], &checksum.to_be_bytes()[..3]].concat())
}

pub fn decode<const N: usize>(kind: Kind, text: &str) -> Option<[u64; N]> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
    let numbers = <[_; N]>::try_from(bytes.as_chunks().0).ok()?.map(u64::from_be_bytes);
    (encode(kind, numbers) == text).then_some(numbers)
}

/// The time tells it from a message that had the same place in a queue that did not outlive a restart.
pub fn id_of(held: &Held) -> [u64; 3] {
    [held.queue.definition().0, held.stored.seq.to_bits(), held.since]
}

/// Where the message with this id is, which must be one of `holder`'s.
pub async fn resolve_in(session: &Session, id: String, holder: QueueKey) -> Result<Vec<Spot>> {
    let holders = decode(Kind::Id, &id).map(|[claimed, _, _]| (claimed, holder)).into_iter().collect();
    resolve(session, &[id], &holders).await
}

/// Where the messages with these ids are, in the order of their holders. `holders` has those that may be meant, by
/// their definitions' ids. One id that is stale fails the whole.
pub async fn resolve(session: &Session, ids: &[String], holders: &BTreeMap<u64, QueueKey>) -> Result<Vec<Spot>> {
    let stale = |id| {
        Error::missing(format!("no message here has the id {:?}: it has been moved or removed", encode(Kind::Id, id)))
    };
    let parse = |text: &String| {
        decode(Kind::Id, text).ok_or_else(|| Error::bad_request(format!("ids: {text:?} is not an id that a list gave")))
    };
    let mut wanted = ids.iter().map(parse).collect::<Result<Vec<_>>>()?;
    wanted.sort_unstable();
    wanted.dedup();

    let mut found = Vec::new();
    for group in wanted.chunk_by(|left, right| left[0] == right[0]).flat_map(|same| same.chunks(LOOK_COUNT_MAX)) {
        let holder = *holders.get(&group[0][0]).ok_or_else(|| stale(group[0]))?;
        let selection = Selection::Each(group.iter().map(|id| Seq::from_bits(id[1])).collect());
        let held = visit(session, Scan { holder, selection }, Action::Look { with_bodies: false }).await??.held;
        if let Some(&id) = group.iter().find(|&&id| !held.iter().any(|held| id_of(held) == id)) {
            return Err(stale(id));
        }
        found.extend(held.iter().map(Spot::of));
    }
    Ok(found)
}
