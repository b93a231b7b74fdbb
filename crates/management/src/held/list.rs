//! One page of a list: first the places of the earliest messages in every queue, and then the bodies of only those.

use super::filter::Filter;
use super::ids::{self, OpaqueKind, Order};
use super::render::held_message;
use super::scan::{Locator, PAGE_BYTES, Scan, scan_page, scans_for};
use super::text::items_reply;
use crate::http::{Error, Reply, Requester, Result};
use futures_util::future::try_join_all;
use leveret_api::{ListPage, PageQuery};
use leveret_broker::inspect::{self, Bookmark, Place};
use leveret_broker::jobs::{Action, Held, Scanned};
use leveret_broker::{Code, QueueKey};
use leveret_store::{Mark, Selection, Seq};
use serde_json::json;
use std::array;
use std::cmp::Ordering;
use std::collections::BTreeMap;

/// How many queues are searched at a time. A filter has their bodies read, so it takes fewer.
const SCANS_MAX: usize = 64;
const FILTERED_SCANS_MAX: usize = 4;

/// An item's place in a list, as the numbers of a cursor. Lower comes first, and each list chooses what they mean.
pub type SortKey = [u64; 3];

pub fn limit(query: &PageQuery) -> Result<usize> {
    const MAX: usize = PageQuery::LIMIT_MAX;
    let limit = Some(query.limit.unwrap_or(PageQuery::LIMIT_DEFAULT)).filter(|limit| (1..=MAX).contains(limit));
    limit.ok_or_else(|| Error::bad_request(format!("limit: must be from 1 to {MAX}")))
}

/// Where the previous page ended. `order` is `None` for a list of something other than messages.
pub fn cursor<const N: usize>(query: &PageQuery, order: Option<Order>) -> Result<Option<[u64; N]>> {
    let not_a_cursor = || Error::bad_request("after: not a cursor that this list gave");
    query.after.as_deref().map(|text| ids::decode(OpaqueKind::Cursor(order), text).ok_or_else(not_a_cursor)).transpose()
}

/// One page of a list that is whole at hand, in order of place.
pub fn page_of<T>(query: &PageQuery, items: BTreeMap<SortKey, T>) -> Result<ListPage<T>> {
    let after = cursor(query, None)?;
    let mut rest = items.into_iter().filter(|&(place, _)| Some(place) > after);
    let (places, items): (Vec<_>, Vec<_>) = rest.by_ref().take(limit(query)?).unzip();
    let next = rest.next().and(places.last()).map(|&place| ids::encode(OpaqueKind::Cursor(None), place));
    Ok(ListPage { items, next })
}

impl Order {
    fn place(self, held: &Held) -> SortKey {
        let (queue, number) = (held.queue_id.definition().0, held.stored.seq.number());
        match self {
            Self::Time => [held.stored.due_at, queue, number],
            Self::Delivery => held.place.to_words(),
            Self::Arrival => [queue, number, 0],
            Self::Departure => unreachable!("history has a list of its own"),
        }
    }

    /// A place that every later message of `selection` comes after. `None` if `page`, its latest, does not tell.
    fn reached(self, selection: &Selection, page: &[Held]) -> Option<SortKey> {
        let last = match (self, selection) {
            (Self::Time | Self::Delivery, Selection::Due { .. }) | (Self::Arrival, _) => page.last(),
            // A requeued message may have gone to the back.
            (Self::Delivery, _) => page.iter().rfind(|held| held.place.is_in_lane()),
            (Self::Time | Self::Departure, _) => None,
        };
        last.map(|held| self.place(held))
    }

    /// Narrows the `rest` of a scan, which has `reached` a place, to what comes `after` the list's cursor. `None` if
    /// nothing does.
    fn skip(self, mut rest: Selection, reached: Option<SortKey>, after: Option<SortKey>) -> Option<Selection> {
        if let (Self::Arrival, Some([queue, ..]), Some([last_queue, number, _])) = (self, reached, after) {
            match (queue.cmp(&last_queue), &mut rest) {
                (Ordering::Less, _) => return None,
                (Ordering::Equal, Selection::Keyed { from, .. }) => *from = number.max(*from),
                (Ordering::Equal, Selection::From { first, .. }) => {
                    *first = Seq::new(first.lane(), number.max(first.number()))
                }
                _ => {}
            }
        }
        Some(rest)
    }
}

/// The page that `query` asks for, of the messages of all `scans` together.
pub async fn list(requester: &Requester, query: PageQuery, order: Order, scans: Vec<Scan>, filter: &Filter) -> Reply {
    let found =
        earliest(requester, order, scans, filter, cursor(&query, Some(order))?, [u64::MAX; 3], limit(&query)? + 1)
            .await?;
    show(requester, &query, order, found.into_iter().collect()).await
}

/// A queue's messages in the order of delivery. That order interleaves a few runs, such as the high and the normal
/// priority. The start of each run is read, and the bookmark then merges them as the queue would.
pub async fn peek(requester: &Requester, query: PageQuery, queue: QueueKey) -> Reply {
    let (after, count) = (cursor(&query, Some(Order::Delivery))?.map(unpack), limit(&query)? + 1);
    let planned = requester.read(move |engine| {
        let bookmark = after.unwrap_or_else(|| inspect::bookmark(&engine.broker, queue));
        Ok((bookmark, bookmark.rests().map(|rest| inspect::strand(&engine.broker, queue, &rest, count, PAGE_BYTES))))
    });
    let ((mut bookmark, selections), all) = (planned.await?, &Filter::from_query(None)?);
    let searches = bookmark.rests().into_iter().zip(selections).map(|(rest, selections)| {
        let scans = selections.into_iter().map(|selection| Scan { queue, selection }).collect();
        earliest(requester, Order::Delivery, scans, all, Some(rest.start.to_words()), rest.end.to_words(), count)
    });
    let (mut runs, mut merged) = (try_join_all(searches).await?, Vec::new());
    while merged.len() < count
        && let Some(run) =
            bookmark.advance(array::from_fn(|run| runs[run].keys().next().copied().map(Place::from_words)))
    {
        merged.extend(runs[run].pop_first().map(|(_, locator)| (pack(bookmark), locator)));
    }
    show(requester, &query, Order::Delivery, merged).await
}

/// A bookmark as the numbers of a cursor.
fn pack(bookmark: Bookmark) -> [u64; 13] {
    array::from_fn(|index| {
        bookmark.passed.map(Place::to_words).as_flattened().get(index).copied().unwrap_or(bookmark.streak.into())
    })
}

fn unpack([places @ .., streak]: [u64; 13]) -> Bookmark {
    Bookmark { passed: array::from_fn(|run| Place::from_words(places.as_chunks().0[run])), streak: streak as u8 }
}

/// How large a page may be. It always has one message, however large.
pub async fn room(requester: &Requester) -> Result<u64> {
    requester.app.ask(|engine| engine.broker.config().memory.reply_bytes()).await
}

/// How many of the first messages, which have these sizes, fit in `room`.
pub fn fitting(mut room: u64, sizes: Vec<u64>, limit: usize) -> usize {
    let has_room = |bytes: &u64| {
        let had_room = room > 0;
        room = room.saturating_sub(*bytes);
        had_room
    };
    sizes.into_iter().take(limit).take_while(has_room).count()
}

/// Reads the bodies of as many messages as fit in a page. Each of `earliest` has the cursor that goes on after it.
async fn show<const N: usize>(
    requester: &Requester,
    query: &PageQuery,
    order: Order,
    mut earliest: Vec<([u64; N], Locator)>,
) -> Reply {
    let (count, mut room) = (earliest.len(), room(requester).await?);
    earliest.truncate(fitting(room, earliest.iter().map(|(_, locator)| locator.bytes).collect(), limit(query)?));

    let turn = requester.app.bulk.enter_for(Some(earliest.iter().map(|(_, locator)| locator.bytes).sum())).await?;
    let (mut items, mut shown) = (Vec::new(), 0);
    // As text, headers can take a dozen times their size, so a page may have to end earlier still.
    for scan in scans_for(earliest.iter().map(|(_, locator)| locator)) {
        let (Selection::Each(seqs), 1..) = (&scan.selection, room) else { break };
        shown += seqs.len();
        for held in scan_page(requester, scan, Action::Look { with_bodies: true }).await??.held {
            let text = held_message(&held, query.truncate);
            room = room.saturating_sub(text.bytes());
            items.push(text);
        }
    }
    let next = (shown < count).then(|| ids::encode(OpaqueKind::Cursor(Some(order)), earliest[shown - 1].0));
    let page = json!(ListPage::<()> { items: Vec::new(), next });
    Ok(items_reply(requester, turn, Some(page), items.into_iter()))
}

/// The first `count` messages of all scans between two places. A queue that the user may not read is passed over.
pub(super) async fn earliest(
    requester: &Requester,
    order: Order,
    mut scans: Vec<Scan>,
    filter: &Filter,
    after: Option<SortKey>,
    before: SortKey,
    count: usize,
) -> Result<BTreeMap<SortKey, Locator>> {
    for scan in &mut scans {
        if let (Order::Time, Selection::Due { from, .. }, Some([value, ..])) = (order, &mut scan.selection, after) {
            *from = Mark { value, number: 0 };
        }
    }
    let mut found = BTreeMap::new();
    while !scans.is_empty() {
        let round =
            scans.split_off(scans.len().saturating_sub(if filter.is_set() { FILTERED_SCANS_MAX } else { SCANS_MAX }));
        let look = async |scan: &Scan| -> Result<_> {
            let Scanned { held, rest, .. } = match scan_page(requester, scan.clone(), filter.look()).await? {
                Err(refusal) if refusal.code == Code::AccessRefused => Scanned::default(),
                scanned => scanned?,
            };
            let placed =
                held.iter().filter(|held| filter.admits(held)).map(|held| (order.place(held), Locator::of(held)));
            Ok((Vec::from_iter(placed), order.reached(&scan.selection, &held), rest))
        };
        for (Scan { queue, .. }, (placed, reached, rest)) in
            round.iter().zip(try_join_all(round.iter().map(look)).await?)
        {
            found.extend(placed.into_iter().filter(|&(place, _)| Some(place) > after && place < before));
            while found.len() > count {
                found.pop_last();
            }
            let last = found.keys().next_back().filter(|_| found.len() == count).unwrap_or(&before);
            let is_past_the_end = reached.as_ref() >= Some(last);
            let rest = rest.filter(|_| !is_past_the_end).and_then(|rest| order.skip(rest, reached, after));
            scans.extend(rest.map(|selection| Scan { queue: *queue, selection }));
        }
    }
    Ok(found)
}
