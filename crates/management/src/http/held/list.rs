//! One page of a list: first the places of the foremost messages in every holder, and then only their bodies.

use super::super::messages::{self, Encoding};
use super::super::view::extend;
use super::super::{Error, Reply, Result, Session, document};
use super::ids::{self, Kind};
use super::{PAGE_BYTES, Scan, Spot, just, source, time, visit};
use futures_util::future::try_join_all;
use leveret_engine::QueueKey;
use leveret_engine::admin::{Action, Bookmark, Held, Place, State};
use leveret_store::{Mark, Selection};
use leveret_wire::ReplyCode;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use std::array;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use utoipa::IntoParams;

const LIMIT: usize = 100;
const LIMIT_MAX: usize = 10_000;
/// A list ends early, with a cursor, once its messages are this large.
const LIST_BYTES_MAX: u64 = 32 << 20;
/// How many holders are searched at a time.
const SCANS_MAX: usize = 64;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// At most this many items, from 1 to 10,000; 100 by default
    limit: Option<usize>,
    /// The `next` of the previous page
    after: Option<String>,
    /// Shortens each payload to this many bytes
    truncate: Option<usize>,
}

impl ListQuery {
    pub fn limit(&self) -> Result<usize> {
        let limit = Some(self.limit.unwrap_or(LIMIT)).filter(|limit| (1..=LIMIT_MAX).contains(limit));
        limit.ok_or_else(|| Error::bad_request(format!("limit: must be from 1 to {LIMIT_MAX}")))
    }

    /// Where the last page ended.
    pub fn after<const N: usize>(&self, order: Option<Order>) -> Result<Option<[u64; N]>> {
        let not_a_cursor = || Error::bad_request("after: not a cursor that this list gave");
        self.after.as_deref().map(|text| ids::decode(Kind::Cursor(order), text).ok_or_else(not_a_cursor)).transpose()
    }

    /// One page of a list that is whole at hand, in order of place.
    pub fn page_of(&self, items: BTreeMap<Place, Json>) -> Reply {
        let after = self.after(None)?;
        let mut rest = items.into_iter().filter(|&(place, _)| Some(place) > after);
        let (places, items): (Vec<_>, Vec<_>) = rest.by_ref().take(self.limit()?).unzip();
        let next = rest.next().and(places.last()).map(|&place| ids::encode(Kind::Cursor(None), place));
        Ok(document(json!({"items": items, "next": next})))
    }
}

#[derive(Clone, Copy)]
pub enum Order {
    /// Delayed messages soonest first, and lost ones newest first.
    Time,
    Delivery,
    /// Holder by holder, as they came.
    Arrival,
}

impl Order {
    fn place(self, held: &Held) -> Place {
        let (holder, number) = (held.queue.definition().0, held.stored.seq.number());
        match self {
            Self::Time => [held.stored.due_at, holder, number],
            Self::Delivery => held.turn,
            Self::Arrival => [holder, number, 0],
        }
    }

    /// A place that all the rest of a selection comes after, if the messages of one page show any.
    fn reached(self, selection: &Selection, page: &[Held]) -> Option<Place> {
        let last = match (self, selection) {
            (Self::Time | Self::Delivery, Selection::Due { .. }) | (Self::Arrival, _) => page.last(),
            // A requeued message may have gone to the back.
            (Self::Delivery, _) => page.iter().rfind(|held| held.turn[2] == u64::MAX),
            (Self::Time, _) => None,
        };
        last.map(|held| self.place(held))
    }

    /// The rest of a selection that has `reached` a place, less what earlier pages of the list have shown.
    fn skip(self, mut rest: Selection, reached: Option<Place>, after: Option<Place>) -> Option<Selection> {
        if let (Self::Arrival, Selection::Keyed { from, .. }, Some([holder, ..]), Some([last_holder, number, _])) =
            (self, &mut rest, reached, after)
        {
            match holder.cmp(&last_holder) {
                Ordering::Less => return None,
                Ordering::Equal => *from = number.max(*from),
                Ordering::Greater => {}
            }
        }
        Some(rest)
    }
}

pub async fn list(session: &Session, query: ListQuery, order: Order, scans: Vec<Scan>) -> Reply {
    let found = foremost(session, order, scans, query.after(Some(order))?, [u64::MAX; 3], query.limit()? + 1).await?;
    show(session, &query, order, found.into_iter().collect()).await
}

/// A queue's messages in the order of delivery.
pub async fn peek(session: &Session, query: ListQuery, holder: QueueKey) -> Reply {
    let (after, count) = (query.after(Some(Order::Delivery))?.map(unpack), query.limit()? + 1);
    let planned = session.read(move |engine| {
        let bookmark = after.unwrap_or_else(|| engine.bookmark(holder));
        Ok((bookmark, bookmark.rests().map(|rest| engine.strand(holder, &rest, count, PAGE_BYTES))))
    });
    let (mut bookmark, selections) = planned.await?;
    let searches = bookmark.rests().into_iter().zip(selections).map(|(rest, selections)| {
        let scans = selections.into_iter().map(|selection| Scan { holder, selection }).collect();
        foremost(session, Order::Delivery, scans, Some(rest.start), rest.end, count)
    });
    let (mut strands, mut woven) = (try_join_all(searches).await?, Vec::new());
    while woven.len() < count
        && let Some(strand) = bookmark.advance(array::from_fn(|strand| strands[strand].keys().next().copied()))
    {
        woven.extend(strands[strand].pop_first().map(|(_, spot)| (pack(bookmark), spot)));
    }
    show(session, &query, Order::Delivery, woven).await
}

fn pack(bookmark: Bookmark) -> [u64; 13] {
    array::from_fn(|index| bookmark.passed.as_flattened().get(index).copied().unwrap_or(bookmark.streak.into()))
}

fn unpack([places @ .., streak]: [u64; 13]) -> Bookmark {
    Bookmark { passed: array::from_fn(|strand| places.as_chunks().0[strand]), streak: streak as u8 }
}

/// Reads the bodies of as many as fit in a page. Each comes with the cursor that goes on after it.
async fn show<const N: usize>(
    session: &Session,
    query: &ListQuery,
    order: Order,
    mut foremost: Vec<([u64; N], Spot)>,
) -> Reply {
    let (limit, mut bytes) = (query.limit()?, 0);
    let is_shown = |(index, (_, spot)): &(usize, &(_, Spot))| {
        let has_room = *index < limit && bytes < LIST_BYTES_MAX;
        bytes += spot.bytes;
        has_room
    };
    let shown = foremost.iter().enumerate().take_while(is_shown).count();
    let has_more = shown < foremost.len();
    foremost.truncate(shown);

    let mut items = Vec::new();
    for scan in just(foremost.iter().map(|(_, spot)| spot)) {
        let held = visit(session, scan, Action::Look { with_bodies: true }).await??.held;
        items.extend(held.iter().map(|held| render(held, query.truncate)));
    }
    let next = foremost.pop().filter(|_| has_more).map(|(cursor, _)| ids::encode(Kind::Cursor(Some(order)), cursor));
    Ok(document(json!({"items": items, "next": next})))
}

/// The first `count` between two places. A holder that the user may not read is passed over.
async fn foremost(
    session: &Session,
    order: Order,
    mut scans: Vec<Scan>,
    after: Option<Place>,
    before: Place,
    count: usize,
) -> Result<BTreeMap<Place, Spot>> {
    for scan in &mut scans {
        if let (Order::Time, Selection::Due { from, .. }, Some([value, ..])) = (order, &mut scan.selection, after) {
            *from = Mark { value, number: 0 };
        }
    }
    let mut found = BTreeMap::new();
    while !scans.is_empty() {
        let round = scans.split_off(scans.len().saturating_sub(SCANS_MAX));
        let looks = round.iter().map(|scan| visit(session, scan.clone(), Action::Look { with_bodies: false }));
        for (Scan { holder, selection }, visited) in round.iter().zip(try_join_all(looks).await?) {
            let visited = match visited {
                Err(refusal) if refusal.code == ReplyCode::AccessRefused => continue,
                visited => visited?,
            };
            let reached = order.reached(selection, &visited.held);
            let placed = visited.held.iter().map(|held| (order.place(held), Spot::of(held)));
            found.extend(placed.filter(|&(place, _)| Some(place) > after && place < before));
            while found.len() > count {
                found.pop_last();
            }
            let last = found.keys().next_back().filter(|_| found.len() == count).unwrap_or(&before);
            let is_past_the_end = reached.as_ref() >= Some(last);
            let rest = visited.rest.filter(|_| !is_past_the_end).and_then(|rest| order.skip(rest, reached, after));
            scans.extend(rest.map(|selection| Scan { holder: *holder, selection }));
        }
    }
    Ok(found)
}

fn render(held: &Held, truncate: Option<usize>) -> Json {
    let mut item = messages::render(&held.stored.message, Encoding::Auto, truncate);
    let due_at = || time(held.stored.due_at);
    let by_state = match held.state {
        State::Ready => json!({"state": "ready"}),
        State::Unacked => json!({"state": "unacked"}),
        State::Retrying => json!({"state": "retrying", "due_at": due_at()}),
        State::Delayed => json!({"state": "delayed", "due_at": due_at()}),
        State::Lost(reason) => {
            json!({"state": "lost", "reason": reason.name(), "lost_at": time(held.since), "detail": held.detail()})
        }
    };
    extend(&mut item, json!({"id": ids::encode(Kind::Id, ids::id_of(held)), "source": source(&held.source)}));
    extend(&mut item, by_state);
    item
}
