//! Finding messages by the ids that a list gave.

use super::ids::HeldId;
use super::scan::{Locator, Scan, scan_page};
use crate::http::{Error, Requester, Result};
use leveret_broker::QueueKey;
use leveret_broker::jobs::Action;
use leveret_store::Selection;
use std::collections::BTreeMap;

/// How many ids are checked in one turn of the engine.
const IDS_PER_TURN: usize = 64;

/// Where the message with this id is, which must be in `queue`.
pub async fn resolve_in(requester: &Requester, id: String, queue: QueueKey) -> Result<Vec<Locator>> {
    let queues = HeldId::parse(&id).map(|claimed| (claimed.queue, queue)).into_iter().collect();
    resolve(requester, &[id], &queues).await
}

/// Where the messages with these ids are, queue by queue. `queues` has those that may be meant, by the ids of their
/// definitions. One stale id fails the whole.
pub async fn resolve(requester: &Requester, ids: &[String], queues: &BTreeMap<u64, QueueKey>) -> Result<Vec<Locator>> {
    let stale = |id: HeldId| {
        Error::missing(format!("no message here has the id {:?}: it has been moved or removed", id.text()))
    };
    let parse = |text: &String| {
        HeldId::parse(text).ok_or_else(|| Error::bad_request(format!("ids: {text:?} is not an id that a list gave")))
    };
    let mut wanted = ids.iter().map(parse).collect::<Result<Vec<_>>>()?;
    wanted.sort_unstable();
    wanted.dedup();

    let mut found = Vec::new();
    for group in wanted.chunk_by(|left, right| left.queue == right.queue).flat_map(|same| same.chunks(IDS_PER_TURN)) {
        let queue = *queues.get(&group[0].queue).ok_or_else(|| stale(group[0]))?;
        let selection = Selection::Each(group.iter().map(|id| id.seq()).collect());
        let held = scan_page(requester, Scan { queue, selection }, Action::Look { with_bodies: false }).await??.held;
        if let Some(&id) = group.iter().find(|&&id| !held.iter().any(|held| HeldId::of(held) == id)) {
            return Err(stale(id));
        }
        found.extend(held.iter().map(Locator::of));
    }
    Ok(found)
}
