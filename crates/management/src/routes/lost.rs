//! Lost and found.

use super::exchanges;
use crate::held::{self, BulkWork, Filter, Order, Scan};
use crate::http::{Deed, Error, JsonBody, Operation, Path, Query, Refusable, Reply, Requester, Result, document};
use leveret_api::{
    Discarded, FilterQuery, HeldMessage, ListPage, LossSummary, LostChoice, LostFilter, PageQuery, ReplayCounts,
};
use leveret_broker::QueueKey;
use leveret_broker::definition::DestinationKind;
use leveret_broker::inspect::{self, LostInfo, Movable};
use leveret_broker::jobs::{self, Action, DryRun, Obstacle, ScanRequest, Sending};
use leveret_broker::manage::access::Caller;
use leveret_server::Engine;
use leveret_store::{DropReason, KeyKind};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tokio::time::timeout;

/// A disk that hangs must not hide the losses.
const SYNC_PATIENCE: Duration = Duration::from_secs(1);

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/lost/{vhost}", list)
            .summary("List the messages that were dropped and kept, newest first")
            .query::<FilterQuery>()
            .query::<LostFilter>()
            .query::<PageQuery>()
            .answers::<ListPage<HeldMessage>>(),
        Operation::get("/api/lost/{vhost}/summary", summary)
            .summary("Count the losses by source and reason. The pair whose first loss came last is first")
            .query::<LostFilter>()
            .query::<PageQuery>()
            .answers::<ListPage<LossSummary>>(),
        Operation::post("/api/lost/{vhost}/replay", replay)
            .summary("Send lost messages on again. Those that still cannot be delivered stay, as `remaining`")
            .body::<LostChoice>()
            .answers::<ReplayCounts>(),
        Operation::post("/api/lost/{vhost}/discard", discard)
            .summary("Remove lost messages for good")
            .body::<LostChoice>()
            .answers::<Discarded>(),
    ]
}

/// The lost queues that the user may see, and that fit the filter's reason and source.
async fn lost_queues(requester: &Requester, vhost: String, filter: &LostFilter) -> Result<Vec<LostInfo>> {
    let reasons = DropReason::ALL.map(DropReason::name);
    if filter.reason.as_deref().is_some_and(|reason| !reasons.contains(&reason)) {
        return Err(Error::bad_request(format!("reason: must be one of {}", reasons.join(", "))));
    }
    if filter.message_id.as_ref().is_some_and(String::is_empty) {
        return Err(Error::bad_request("message_id: must not be empty"));
    }
    requester.enter(&vhost).await?;
    let mut queues = requester.read_in(vhost, move |broker, who| Ok(inspect::lost_queues(broker, who))).await?;
    let is_named = |queue: &LostInfo, name: &String| {
        queue.source.name == *name
            || (queue.source.kind == DestinationKind::Exchange
                && queue.source.name == exchanges::real_name(name.clone()))
    };
    queues.retain(|queue| {
        filter.reason.iter().all(|it| it == queue.reason.name()) && filter.source.iter().all(|it| is_named(queue, it))
    });
    Ok(queues)
}

async fn list(
    requester: Requester,
    Path(vhost): Path<String>,
    Query(filter): Query<LostFilter>,
    Query(content): Query<FilterQuery>,
    Query(query): Query<PageQuery>,
) -> Reply {
    let content = Filter::from_query(content.filter.as_deref())?;
    let queues = lost_queues(&requester, vhost, &filter).await?;
    let selection =
        filter.message_id.map_or(ScanRequest::by_time(held::PAGE_BYTES), |id| held::by_key(KeyKind::MessageId, id));
    let scan = |queue: &LostInfo| Scan { queue: queue.queue, selection: selection.clone() };
    held::list(
        &requester,
        query,
        Order::Time,
        queues.iter().filter(|queue| queue.kept > 0).map(scan).collect(),
        &content,
    )
    .await
}

async fn summary(
    requester: Requester,
    Path(vhost): Path<String>,
    Query(filter): Query<LostFilter>,
    Query(content): Query<FilterQuery>,
    Query(query): Query<PageQuery>,
) -> Reply {
    if filter.message_id.is_some() || content.filter.is_some() {
        return Err(Error::bad_request("message_id, filter: the summary can be filtered only by reason and source"));
    }
    let describe = |LostInfo { queue_id, source, reason, kept, total, last_at, is_partial, .. }| {
        let (source, reason, last_at) = (held::object_name(&source), reason.name().into(), held::time(last_at));
        // Ids rise, so the complement puts the newest lost queue first.
        ([!queue_id.definition().0, 0, 0], LossSummary { source, reason, kept, total, last_at, partial: is_partial })
    };
    let summaries = lost_queues(&requester, vhost, &filter).await?.into_iter().map(describe).collect();
    // Counts wait for company on their way to the disk, and a crash must not take back one that has been shown.
    timeout(SYNC_PATIENCE, requester.app.change(|_| ())).await.unwrap_or(Ok(()))?;
    held::page_of(&query, summaries).map(document)
}

/// What a replay or a discard is to work on.
enum Chosen {
    WholeQueues(Vec<LostInfo>),
    Scans(Vec<Scan>),
}

async fn select(requester: &Requester, vhost: String, choice: &LostChoice) -> Result<Chosen> {
    let LostChoice { reason, source, message_id, ids, all, .. } = choice;
    let ways = [ids.is_some(), [reason, source, message_id].iter().any(|it| it.is_some()), *all];
    let ways = ways.iter().filter(|&&way| way).count();
    if ways > 1 || (ways == 0 && !content_of(choice)?.is_set()) || ids.as_ref().is_some_and(Vec::is_empty) {
        return Err(Error::bad_request(
            "select by ids, or by any of reason, source, message_id and filter, or by \"all\": true",
        ));
    }
    let mut queues = lost_queues(requester, vhost, &choice.filter()).await?;
    queues.retain(|queue| queue.kept + queue.arriving > 0);
    Ok(match (ids, message_id) {
        (Some(ids), _) => {
            let keys = queues.iter().map(|queue| (queue.queue_id.definition().0, queue.queue)).collect();
            Chosen::Scans(held::scans_for(&held::resolve(requester, ids, &keys).await?))
        }
        (None, Some(id)) => {
            let scan =
                |queue: &LostInfo| Scan { queue: queue.queue, selection: held::by_key(KeyKind::MessageId, id.clone()) };
            Chosen::Scans(queues.iter().map(scan).collect())
        }
        (None, None) => Chosen::WholeQueues(queues),
    })
}

fn content_of(choice: &LostChoice) -> Result<Filter> {
    Filter::new(choice.filter.clone().unwrap_or_default())
}

/// Its name is that of the source, if one was chosen.
fn deed(action: &'static str, vhost: &str, choice: &LostChoice) -> Deed {
    Deed::new(action, "lost", choice.source.as_deref().unwrap_or_default()).in_vhost(vhost)
}

async fn replay(requester: Requester, Path(vhost): Path<String>, JsonBody(choice): JsonBody<LostChoice>) -> Reply {
    let filter = content_of(&choice)?.counted_at(choice.as_of.as_deref())?;
    let as_of = held::as_of(&requester, choice.dry_run, &filter).await?;
    let selected = select(&requester, vhost.clone(), &choice).await?;
    held::check_destination(&requester, &vhost, choice.to_queue.as_ref()).await?;
    // What a removed queue has yet to hand to lost and found cannot be replayed, and so remains.
    let arriving =
        if let Chosen::WholeQueues(queues) = &selected { queues.iter().map(|queue| queue.arriving).sum() } else { 0 };
    let (keys, scans): (Vec<QueueKey>, _) = match selected {
        Chosen::WholeQueues(queues) => (queues.iter().map(|queue| queue.queue).collect(), None),
        Chosen::Scans(scans) => (scans.iter().map(|scan| scan.queue).collect(), Some(scans)),
    };
    // Each lost queue's end is fixed before any is replayed. A replay can push messages out of a full queue, and would
    // otherwise go on to replay those too.
    let contents = move |engine: &mut Engine| {
        keys.into_iter().map(|queue| (queue, inspect::movable(&engine.broker, queue, held::PAGE_BYTES))).collect()
    };
    let contents: BTreeMap<QueueKey, Movable> = requester.app.ask(contents).await?;
    let whole = contents
        .iter()
        .flat_map(|(&queue, all)| all.selections.iter().map(move |it| Scan { queue, selection: it.clone() }));
    let scans = scans.unwrap_or(whole.collect());

    let mut work = BulkWork::new(deed("replay", &vhost, &choice));
    for scan in scans {
        let (to_queue, below) = (choice.to_queue.clone(), contents[&scan.queue].below);
        let sending = Sending { to_queue, dry_run: choice.dry_run.then(DryRun::default), below, limit: u64::MAX };
        work.act_where(&requester, vec![scan], &filter, &Action::Send(sending)).await?;
    }
    if !choice.dry_run {
        requester.log_change();
    }
    work.note_left(Obstacle::Gone, arriving);
    Ok(document(ReplayCounts { replayed: work.done, remaining: work.left(), why: work.why(), as_of }))
}

async fn discard(requester: Requester, Path(vhost): Path<String>, JsonBody(choice): JsonBody<LostChoice>) -> Reply {
    if choice.to_queue.is_some() {
        return Err(Error::bad_request("to_queue: only a replay sends messages anywhere"));
    }
    let (deed, content) = (deed("discard", &vhost, &choice), content_of(&choice)?);
    let (is_narrowed, filter) = (content.is_set(), content.counted_at(choice.as_of.as_deref())?);
    let as_of = held::as_of(&requester, choice.dry_run, &filter).await?;
    let (mut queues, mut scans) = match select(&requester, vhost.clone(), &choice).await? {
        Chosen::WholeQueues(queues) => (queues, Vec::new()),
        Chosen::Scans(scans) => (Vec::new(), scans),
    };
    // A lost queue of which the user may see only some messages cannot be discarded whole.
    let (until, is_dry_run) = (filter.times.end, choice.dry_run);
    let is_whole = move |queue: &LostInfo| !is_narrowed && !queue.is_partial && queue.last_at * 1000 < until;
    let (keys, for_whole) = (BTreeSet::from_iter(queues.iter().map(|queue| queue.queue)), deed.clone());
    let job = move |Engine { broker, .. }: &mut Engine, caller: &Caller| {
        // They are looked at again, since more may have been lost since the last turn.
        let mut whole = inspect::lost_queues(broker, &caller.in_vhost(broker, &vhost)?);
        whole.retain(|queue| keys.contains(&queue.queue) && is_whole(queue));
        let mut count = 0;
        for queue in &whole {
            count += if is_dry_run { queue.kept } else { jobs::discard_lost(broker, caller, queue.queue)? };
        }
        if count > 0 && !is_dry_run {
            for_whole.enter(broker, caller);
        }
        Ok((count, BTreeSet::from_iter(whole.iter().map(|queue| queue.queue))))
    };
    let caller = requester.caller.clone();
    let outcome: Refusable<_> = requester.app.change(move |engine| job(engine, &caller)).await?;
    let (in_whole_queues, whole) = outcome?;
    queues.retain(|queue| !whole.contains(&queue.queue));
    scans.extend(
        queues.iter().map(|queue| Scan { queue: queue.queue, selection: ScanRequest::by_time(held::PAGE_BYTES) }),
    );
    let action = if is_dry_run { Action::Look { with_bodies: false } } else { Action::Discard };
    let mut work = BulkWork::new(deed);
    work.act_where(&requester, scans, &filter, &action).await?;
    if !is_dry_run {
        requester.log_change();
    }
    Ok(document(Discarded { discarded: work.done + in_whole_queues, is_final: false, as_of }))
}
