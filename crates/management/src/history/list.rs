//! One page of history: first the places of its items, and then the bodies of only those.

use super::search::{self, Search};
use super::walk::{Entry, Walk};
use crate::held::{self, Encoding, HeldId, ItemText, OpaqueKind, Order, Payload, SortKey};
use crate::http::{Reply, Requester, Result};
use crate::json;
use leveret_api::{Actor, HistoryItem, HistoryPage, PageQuery};
use leveret_broker::inspect::{Item, VolumeInfo};
use leveret_broker::jobs::{Action, Held};
use leveret_codec::Properties;
use leveret_store::Ids;
use std::collections::{BTreeMap, VecDeque};

/// A request looks at about this much, and then answers with what it has.
const LOOK_BYTES_MAX: u64 = 64 << 20;

/// Some matches, latest first, and where to go on from if the search was cut short.
type Found = (Vec<Entry>, Option<SortKey>);

pub async fn list(requester: &Requester, vhost: &str, source: Option<&str>, search: Search, query: PageQuery) -> Reply {
    let (limit, after) = (held::limit(&query)?, held::cursor(&query, Some(Order::Departure))?);
    let (history, now) = search::volumes(requester, vhost, source).await?;
    let volumes = &history.volumes[..];
    let (mut found, reached) = match Walk::by_key(requester, volumes, &search) {
        Some(walk) => last_matches(walk, after, limit + 1).await?,
        None => first_matches(Walk::latest_first(requester, volumes, &search, after), after, limit + 1).await?,
    };
    let sizes = found.iter().map(|entry| entry.locator.bytes).collect();
    let room = held::room(requester).await?;
    let shown = held::fitting(room, sizes, limit);
    let mut next = if shown < found.len() { Some(found[shown - 1].place) } else { reached };
    found.truncate(shown);

    let turn = requester.app.bulk.enter_for(Some(found.iter().map(|entry| entry.locator.bytes).sum())).await?;
    found.sort_by_key(|entry| (entry.volume, entry.locator.seq));
    let (mut items, mut bytes) = (BTreeMap::new(), 0);
    for entries in found.chunk_by(|left, right| left.volume == right.volume) {
        let volume = &volumes[entries[0].volume];
        for scan in held::scans_for(entries.iter().map(|entry| &entry.locator)) {
            for held in held::scan_page(requester, scan, Action::Look { with_bodies: true }).await??.held {
                let item = volume.item(&held.stored);
                let place = [!item.left_at, !item.number, 0];
                if next.is_none_or(|last| place <= last) {
                    let text = render(volume, &held, item, query.truncate);
                    bytes += text.bytes();
                    items.insert(place, text);
                }
            }
            // As text, headers can take a dozen times their size, so the page may have to end earlier still.
            while items.len() > 1 && items.values().next_back().is_some_and(|last| bytes - last.bytes() >= room) {
                bytes -= items.pop_last().map_or(0, |(_, text)| text.bytes());
                next = items.keys().next_back().copied();
            }
        }
    }
    let page = HistoryPage {
        items: Vec::new(),
        next: next.map(|place| held::encode(OpaqueKind::Cursor(Some(Order::Departure)), place)),
        complete_since: held::time(history.complete_since.min(now).div_ceil(1000)),
        unreadable: history.unreadable as u64,
    };
    Ok(held::items_reply(requester, turn, Some(serde_json::json!(page)), items.into_values()))
}

async fn first_matches(mut walk: Walk<'_>, after: Option<SortKey>, count: usize) -> Result<Found> {
    let (mut found, mut looked_bytes) = (Vec::new(), 0);
    while found.len() < count
        && let Some(entry) = walk.next().await?
    {
        if Some(entry.place) > after {
            found.extend(entry.is_match.then_some(entry));
            looked_bytes += entry.locator.bytes;
            if looked_bytes >= LOOK_BYTES_MAX {
                return Ok((found, Some(entry.place)));
            }
        }
    }
    Ok((found, None))
}

/// For a walk that goes earliest first, as the index of ids does.
async fn last_matches(mut walk: Walk<'_>, after: Option<SortKey>, count: usize) -> Result<Found> {
    let mut found = VecDeque::new();
    while let Some(entry) = walk.next().await?.map(|it| Entry { place: [!it.left_at, !it.number, 0], ..it })
        && Some(entry.place) > after
    {
        if entry.is_match {
            found.truncate(count - 1);
            found.push_front(entry);
        }
    }
    Ok((found.into(), None))
}

fn render(volume: &VolumeInfo, held: &Held, item: Item, truncate: Option<usize>) -> ItemText {
    let (message, note) = (&held.stored.message, item.note);
    let properties = Properties::parse(message.parts().properties).expect("checked when the message was published");
    let [message_id, correlation_id] = Ids::of(&properties).typed().map(|id| id.as_deref().map(json::from_text));
    let if_any = |text: &str| (!text.is_empty()).then(|| text.into());
    let payload = item.is_whole.then(|| Payload::new(message, Encoding::Auto, truncate));
    let shown = HistoryItem {
        id: HeldId::of(held).text(),
        source: held::object_name(&volume.source),
        message_id,
        correlation_id,
        received_at: held::time(item.received_at),
        left_at: held::time(item.left_at / 1000),
        deliveries: item.deliveries,
        in_doubt: volume.is_in_doubt,
        exit: note.exit.name().into(),
        reason: if_any(note.reason),
        to: note.to.into_iter().map(Into::into).collect(),
        by: Actor {
            user: if_any(note.user),
            connection: if_any(note.connection),
            consumer_tag: if_any(note.consumer_tag),
        },
        content: payload.as_ref().map(held::content),
    };
    ItemText::new(shown, payload)
}
