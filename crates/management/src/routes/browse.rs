//! Finding messages, looking into a queue, and moving what is in it.

use crate::held::{self, BulkWork, Order, Scan};
use crate::http::{Deed, Error, JsonBody, Operation, Path, Query, Reply, Requester, document};
use leveret_api::{FindQuery, HeldMessage, ListPage, MoveRequest, Moved, PageQuery};
use leveret_broker::inspect;
use leveret_broker::inspect::Movable;
use leveret_broker::jobs::{Action, DryRun, Sending};
use leveret_store::KeyKind;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/messages/{vhost}", find)
            .summary("List every copy of a message that is held: ready, unacknowledged, retrying, delayed or lost")
            .query::<FindQuery>()
            .query::<PageQuery>()
            .answers::<ListPage<HeldMessage>>(),
        Operation::get("/api/queues/{vhost}/{name}/messages", peek)
            .summary("List a queue's messages in the order of delivery. It changes no order, flag or count")
            .query::<PageQuery>()
            .answers::<ListPage<HeldMessage>>(),
        Operation::post("/api/queues/{vhost}/{name}/move", move_messages)
            .summary(
                "Move messages to another queue, or back to where they failed. Those that cannot go stay, as \
                 `remaining`",
            )
            .body::<MoveRequest>()
            .answers::<Moved>(),
    ]
}

async fn find(
    requester: Requester,
    Path(vhost): Path<String>,
    Query(wanted): Query<FindQuery>,
    Query(query): Query<PageQuery>,
) -> Reply {
    let selection = match (wanted.message_id, wanted.correlation_id) {
        (Some(id), None) if !id.is_empty() => held::by_key(KeyKind::MessageId, id),
        (None, Some(id)) if !id.is_empty() => held::by_key(KeyKind::CorrelationId, id),
        _ => return Err(Error::bad_request("give either message_id or correlation_id")),
    };
    requester.enter(&vhost).await?;
    let queues = requester.read_in(vhost, move |broker, who| Ok(inspect::queues_with_messages(broker, who))).await?;
    let scans = queues.into_iter().map(|queue| Scan { queue, selection: selection.clone() }).collect();
    held::list(&requester, query, Order::Arrival, scans).await
}

async fn peek(
    requester: Requester,
    Path((vhost, name)): Path<(String, String)>,
    Query(query): Query<PageQuery>,
) -> Reply {
    requester.enter(&vhost).await?;
    let (queue, _) = requester.read_in(vhost, move |broker, who| inspect::readable_queue(broker, who, &name)).await?;
    held::peek(&requester, query, queue).await
}

async fn move_messages(
    requester: Requester,
    Path((vhost, name)): Path<(String, String)>,
    JsonBody(request): JsonBody<MoveRequest>,
) -> Reply {
    requester.enter(&vhost).await?;
    held::check_destination(&requester, &vhost, request.to_queue.as_ref()).await?;
    let mut work = BulkWork::new(Deed::new("move", "queue", &name).in_vhost(&vhost));
    let (queue, id, Movable { below, selections: everything }) = requester
        .read_in(vhost, move |broker, who| {
            let (queue, id) = inspect::readable_queue(broker, who, &name)?;
            Ok((queue, id, inspect::movable(broker, queue, held::PAGE_BYTES)))
        })
        .await?;
    let (limit, mut named) = (request.limit.unwrap_or(u64::MAX), None);
    let scans = match (request.ids, request.message_id, request.all) {
        (Some(ids), None, false) if !ids.is_empty() => {
            let locators = held::resolve(&requester, &ids, &[(id.definition().0, queue)].into()).await?;
            named = Some(limit.min(locators.len() as u64));
            held::scans_for(&locators)
        }
        (None, Some(id), false) if !id.is_empty() => {
            vec![Scan { queue, selection: held::by_key(KeyKind::MessageId, id) }]
        }
        (None, None, true) => everything.into_iter().map(|selection| Scan { queue, selection }).collect(),
        _ => return Err(Error::bad_request("select by ids, by message_id, or by \"all\": true")),
    };

    let dry_run = request.dry_run.then(DryRun::default);
    let action = Action::Send(Sending { to_queue: request.to_queue, dry_run, below, limit });
    work.act_on_all(&requester, scans, &action).await?;
    if !request.dry_run {
        requester.log_change();
    }
    // A message that was named by its id counts as selected even if it is not ready.
    let remaining = named.map_or(work.left, |named| named - work.done);
    Ok(document(Moved { moved: work.done, remaining }))
}
