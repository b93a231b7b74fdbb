//! One page of a list: first the places of the foremost messages in every holder, and then only their bodies.

use super::super::messages::{self, Encoding};
use super::super::{Error, Reply, Result, Session, document};
use super::visit;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use leveret_engine::QueueKey;
use leveret_engine::admin::{Action, Held, Visit};
use leveret_store::{Mark, Selection};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use std::collections::BTreeMap;
use utoipa::IntoParams;

const LIMIT: usize = 100;
const LIMIT_MAX: usize = 10_000;
/// A list ends early, with a cursor, once its messages are this large.
const LIST_BYTES_MAX: u64 = 32 << 20;

/// Where a message stands in a list. A cursor is the place of the last one shown.
type Place = [u64; 3];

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

#[derive(Clone, Copy)]
pub enum Order {
    Due,
}

pub struct Scan {
    pub holder: QueueKey,
    pub selection: Selection,
}

impl Order {
    fn place(self, held: &Held) -> Place {
        [held.stored.due_at, held.queue.definition().0, held.stored.seq.number()]
    }
}

fn encode(numbers: Place) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(numbers.map(u64::to_be_bytes).as_flattened())
}

fn decode(text: &str) -> Option<Place> {
    let bytes: [u8; 24] = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?.try_into().ok()?;
    Some(std::array::from_fn(|index| u64::from_be_bytes(bytes.as_chunks().0[index])))
}

/// `describe` gives the fields that this kind of list adds to a message.
pub async fn list(
    session: &Session,
    query: ListQuery,
    order: Order,
    scans: Vec<Scan>,
    describe: impl Fn(&Held) -> Json,
) -> Reply {
    let limit = query.limit.unwrap_or(LIMIT);
    if !(1..=LIMIT_MAX).contains(&limit) {
        return Err(Error::bad_request(format!("limit: must be from 1 to {LIMIT_MAX}")));
    }
    let not_a_cursor = || Error::bad_request("after: not a cursor that this list gave");
    let after = query.after.map(|text| decode(&text).ok_or_else(not_a_cursor)).transpose()?;
    let foremost = foremost(session, order, scans, after, limit + 1).await?;

    let (mut items, mut bytes, mut last) = (Vec::new(), 0, None);
    for (place, held) in foremost {
        if items.len() == limit || bytes >= LIST_BYTES_MAX {
            return Ok(document(json!({"items": items, "next": last.map(encode)})));
        }
        let (selection, action) = (Selection::Each(vec![held.stored.seq]), Action::Look { with_bodies: true });
        for held in visit(session, Visit { holder: held.holder, selection, action }).await?.held {
            let message = &held.stored.message;
            let mut item = messages::render(message, Encoding::Auto, query.truncate);
            item["id"] =
                encode([held.queue.definition().0, held.stored.seq.number(), message.parts().received_at]).into();
            super::super::view::extend(&mut item, describe(&held));
            bytes += message.footprint();
            items.push(item);
        }
        last = Some(place);
    }
    Ok(document(json!({"items": items, "next": null})))
}

async fn foremost(
    session: &Session,
    order: Order,
    scans: Vec<Scan>,
    after: Option<Place>,
    count: usize,
) -> Result<BTreeMap<Place, Held>> {
    let mut found = BTreeMap::new();
    for Scan { holder, mut selection } in scans {
        if let (Selection::Due { from, .. }, Some([value, ..])) = (&mut selection, after) {
            *from = Mark { value, number: 0 };
        }
        let mut rest = Some(selection);
        while let Some(selection) = rest {
            let is_in_order = matches!(selection, Selection::Due { .. });
            let visited =
                visit(session, Visit { holder, selection, action: Action::Look { with_bodies: false } }).await?;
            let reached = visited.held.last().map(|held| order.place(held)).filter(|_| is_in_order);
            let placed = visited.held.into_iter().map(|held| (order.place(&held), held));
            found.extend(placed.filter(|&(place, _)| Some(place) > after));
            while found.len() > count {
                found.pop_last();
            }
            let is_past_the_end = found.len() == count && reached.as_ref() >= found.keys().next_back();
            rest = visited.rest.filter(|_| !is_past_the_end);
        }
    }
    Ok(found)
}
