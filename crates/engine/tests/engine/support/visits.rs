//! An operator's visits, which the real driver makes on the HTTP thread.

use super::{Sim, id_of};
use leveret_engine::admin::{Action, BinInfo, Caller, Held, Sending, Visit, Visited};
use leveret_engine::{QueueKey, Refusal};
use leveret_store::Selection;
use std::task::Poll;

/// A few messages.
pub const PAGE_BYTES: u64 = 2000;

pub fn bins(sim: &Sim) -> Vec<BinInfo> {
    sim.engine.bins(&Caller::Owner, "/").unwrap()
}

pub fn holder(sim: &Sim, queue: &str) -> QueueKey {
    sim.engine.holder_named(&Caller::Owner, "/", queue).unwrap().0
}

/// The selections and the action that replay or move all that `holder` has now.
pub fn sending(sim: &Sim, holder: QueueKey, to_queue: Option<&str>) -> (Vec<Selection>, Action) {
    let (below, selections) = sim.engine.contents_of(holder, PAGE_BYTES);
    (selections, Action::Send(Sending { to_queue: to_queue.map(Into::into), rehearsal: None, below, limit: u64::MAX }))
}

/// Follows each selection to its end, all of them side by side.
pub fn try_visits(sim: &mut Sim, mut open: Vec<(QueueKey, Selection)>, action: &Action) -> Result<Visited, Refusal> {
    let mut all = Visited::default();
    while !open.is_empty() {
        let mut begun = Vec::new();
        for (holder, selection) in open.drain(..) {
            let visit = Visit { holder, selection, action: action.clone() };
            begun.push((holder, sim.engine.begin_visit(&Caller::Owner, visit)?));
        }
        sim.settle();
        for (holder, key) in begun {
            let Poll::Ready(visited) = sim.engine.poll_visit(key) else { panic!("the visit did not end") };
            let visited = visited?;
            all.held.extend(visited.held);
            (all.done, all.left) = (all.done + visited.done, all.left + visited.left);
            open.extend(visited.rest.map(|rest| (holder, rest)));
        }
    }
    Ok(all)
}

/// Every message that the broker has, lost or not, by its id.
pub fn try_inventory(sim: &mut Sim) -> Result<Vec<(u64, Held)>, Refusal> {
    sim.settle();
    let mut selections = Vec::new();
    for holder in sim.engine.holders(&Caller::Owner, "/").unwrap() {
        let rests = sim.engine.bookmark(holder).rests();
        let own = rests.iter().flat_map(|rest| sim.engine.strand(holder, rest, usize::MAX, 8 * PAGE_BYTES));
        selections.extend(own.map(|selection| (holder, selection)));
    }
    let held = try_visits(sim, selections, &Action::Look { with_bodies: true })?.held;
    let mut found = Vec::from_iter(held.into_iter().map(|held| (id_of(held.stored.message.parts().body), held)));
    // A requeued message may be in two of the selections.
    found.sort_by_key(|(id, held)| (*id, held.holder, held.stored.seq));
    found.dedup_by_key(|(_, held)| (held.holder, held.stored.seq));
    Ok(found)
}
