//! The keys that hold messages up in a queue with order by key.

use crate::held::{self, Scan};
use crate::http::{Operation, Path, Reply, Requester, document};
use crate::json;
use leveret_api::{ListPage, StuckKey};
use leveret_broker::inspect;
use leveret_broker::jobs::Action;
use leveret_store::Selection;
use std::cmp::Reverse;

/// How many messages' headers are read in one turn of the engine.
const HEADS_PER_TURN: usize = 32;
const KEY_CHARS_MAX: usize = 255;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/queues/{vhost}/{name}/stuck-keys", list)
            .summary("List the keys whose messages wait for an earlier one: first those whose earlier one has failed")
            .answers::<ListPage<StuckKey>>(),
    ]
}

async fn list(requester: Requester, Path((vhost, name)): Path<(String, String)>) -> Reply {
    requester.enter(&vhost).await?;
    let found = requester.read_in(vhost, move |broker, who| {
        inspect::readable_queue(broker, who, &name).map(|(queue, _)| (queue, inspect::blockages(broker, queue)))
    });
    let mut items = Vec::new();
    if let (queue, Some((order_by, blockages))) = found.await? {
        for some in blockages.chunks(HEADS_PER_TURN) {
            let scan = Scan { queue, selection: Selection::Each(some.iter().map(|it| it.first).collect()) };
            // No body is read, but a page of headers can be as large as one of bodies.
            let _place = requester.app.bulk.admit_page().await;
            let heads = held::scan_page(&requester, scan, Action::Look { with_bodies: false }).await??.held;
            items.extend(heads.iter().filter_map(|head| {
                let blockage = some.iter().find(|it| it.first == head.stored.seq)?;
                let key = json::from_text(&order_by.value(&head.stored.message)?).chars().take(KEY_CHARS_MAX).collect();
                let since = held::time(head.since);
                Some(StuckKey { key, waiting: blockage.waiting, since, retry_at: blockage.retry_at.map(held::time) })
            }));
        }
    }
    items.sort_by_key(|it| (it.retry_at.is_none(), Reverse(it.waiting)));
    Ok(document(ListPage { items, next: None }))
}
