//! Lost and found.

use super::extract::{self, JsonBody, Path, Query};
use super::held::{self, ListQuery, Order, Progress, Scan};
use super::{Error, Reply, Result, Routes, Session, document, exchanges};
use leveret_engine::QueueKey;
use leveret_engine::admin::{Action, BinInfo, DestinationKind, Rehearsal, Sending, Visit};
use leveret_store::{DropReason, KeyKind};
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeMap;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list)).routes(routes!(summary)).routes(routes!(replay)).routes(routes!(discard))
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    reason: Option<String>,
    /// The name of the queue or the exchange that dropped them
    source: Option<String>,
    message_id: Option<String>,
}

/// Selects by `ids`, or by any of `reason`, `source` and `message_id`, or by `all`
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct Chosen {
    ids: Option<Vec<String>>,
    reason: Option<String>,
    source: Option<String>,
    message_id: Option<String>,
    #[serde(deserialize_with = "extract::scalar")]
    all: bool,
    /// Where a replay sends them, in place of where they were dropped
    to_queue: Option<String>,
    /// Counts what would happen, and changes nothing
    #[serde(deserialize_with = "extract::scalar")]
    dry_run: bool,
}

/// Those that the user may see and that fit the filter's reason and source.
async fn bins(session: &Session, vhost: String, filter: &Filter) -> Result<Vec<BinInfo>> {
    let reasons = DropReason::ALL.map(DropReason::name);
    if filter.reason.as_deref().is_some_and(|reason| !reasons.contains(&reason)) {
        return Err(Error::bad_request(format!("reason: must be one of {}", reasons.join(", "))));
    }
    if filter.message_id.as_ref().is_some_and(String::is_empty) {
        return Err(Error::bad_request("message_id: must not be empty"));
    }
    session.enter(&vhost).await?;
    let caller = session.caller.clone();
    let mut bins = session.read(move |engine| Ok(engine.bins(&caller, &vhost)?)).await?;
    let is_named = |bin: &BinInfo, name: &String| {
        bin.source.name == *name
            || (bin.source.kind == DestinationKind::Exchange && bin.source.name == exchanges::real_name(name.clone()))
    };
    bins.retain(|bin| {
        filter.reason.iter().all(|it| it == bin.reason.name()) && filter.source.iter().all(|it| is_named(bin, it))
    });
    Ok(bins)
}

/// List the messages that were dropped and kept, newest first
#[utoipa::path(get, path = "/api/lost/{vhost}", params(Filter, ListQuery))]
async fn list(
    session: Session,
    Path(vhost): Path<String>,
    Query(filter): Query<Filter>,
    Query(query): Query<ListQuery>,
) -> Reply {
    let bins = bins(&session, vhost, &filter).await?;
    let selection =
        filter.message_id.map_or(Visit::by_time(held::PAGE_BYTES), |id| held::by_key(KeyKind::MessageId, id));
    let scan = |bin: &BinInfo| Scan { holder: bin.holder, selection: selection.clone() };
    held::list(&session, query, Order::Time, bins.iter().filter(|bin| bin.kept > 0).map(scan).collect()).await
}

/// Count the losses by source and reason. The pair whose first loss came last is first
#[utoipa::path(get, path = "/api/lost/{vhost}/summary", params(Filter, ListQuery))]
async fn summary(
    session: Session,
    Path(vhost): Path<String>,
    Query(filter): Query<Filter>,
    Query(query): Query<ListQuery>,
) -> Reply {
    if filter.message_id.is_some() {
        return Err(Error::bad_request("message_id: the summary can be filtered only by reason and source"));
    }
    let describe = |BinInfo { id, source, reason, kept, total, last_at, is_partial, .. }| {
        let (source, reason, last_at) = (held::source(&source), reason.name(), held::time(last_at));
        (
            [!id.definition().0, 0, 0],
            json!({"source": source, "reason": reason, "kept": kept, "total": total, "last_at": last_at, "partial": is_partial}),
        )
    };
    query.page_of(bins(&session, vhost, &filter).await?.into_iter().map(describe).collect())
}

enum Selected {
    Bins(Vec<BinInfo>),
    Scans(Vec<Scan>),
}

async fn select(session: &Session, vhost: String, chosen: &Chosen) -> Result<Selected> {
    let Chosen { reason, source, message_id, ids, all, .. } = chosen;
    let ways = [ids.is_some(), [reason, source, message_id].iter().any(|it| it.is_some()), *all];
    if ways.iter().filter(|&&way| way).count() != 1 || ids.as_ref().is_some_and(Vec::is_empty) {
        return Err(Error::bad_request(
            "select by ids, or by any of reason, source and message_id, or by \"all\": true",
        ));
    }
    let mut bins = bins(
        session,
        vhost,
        &Filter { reason: reason.clone(), source: source.clone(), message_id: message_id.clone() },
    )
    .await?;
    bins.retain(|bin| bin.kept > 0);
    Ok(match (ids, message_id) {
        (Some(ids), _) => {
            let holders = bins.iter().map(|bin| (bin.id.definition().0, bin.holder)).collect();
            Selected::Scans(held::just(&held::resolve(session, ids, &holders).await?))
        }
        (None, Some(id)) => {
            let scan =
                |bin: &BinInfo| Scan { holder: bin.holder, selection: held::by_key(KeyKind::MessageId, id.clone()) };
            Selected::Scans(bins.iter().map(scan).collect())
        }
        (None, None) => Selected::Bins(bins),
    })
}

/// Send lost messages on again. Those that still cannot be delivered stay, as `remaining`
#[utoipa::path(post, path = "/api/lost/{vhost}/replay", request_body = Chosen)]
async fn replay(session: Session, Path(vhost): Path<String>, JsonBody(chosen): JsonBody<Chosen>) -> Reply {
    let selected = select(&session, vhost.clone(), &chosen).await?;
    held::check_destination(&session, &vhost, chosen.to_queue.as_ref()).await?;
    let (holders, scans): (Vec<QueueKey>, _) = match selected {
        Selected::Bins(bins) => (bins.iter().map(|bin| bin.holder).collect(), None),
        Selected::Scans(scans) => (scans.iter().map(|scan| scan.holder).collect(), Some(scans)),
    };
    // Taken for all bins at once, or one replay could meet in a later bin what it had itself pushed out of a queue.
    let contents = move |engine: &mut leveret_engine::Engine| {
        holders.into_iter().map(|holder| (holder, engine.contents_of(holder, held::PAGE_BYTES))).collect()
    };
    let contents: BTreeMap<QueueKey, _> = session.app.ask(contents).await?;
    let whole = contents
        .iter()
        .flat_map(|(&holder, (_, all))| all.iter().map(move |it| Scan { holder, selection: it.clone() }));
    let scans = scans.unwrap_or(whole.collect());

    let mut progress = Progress::default();
    for scan in scans {
        let (to_queue, below) = (chosen.to_queue.clone(), contents[&scan.holder].0);
        let sending = Sending { to_queue, rehearsal: chosen.dry_run.then(Rehearsal::default), below, limit: u64::MAX };
        progress.act(&session, scan, &Action::Send(sending)).await?;
    }
    if !chosen.dry_run {
        session.log_change();
    }
    Ok(document(json!({"replayed": progress.done, "remaining": progress.left})))
}

/// Remove lost messages for good
#[utoipa::path(post, path = "/api/lost/{vhost}/discard", request_body = Chosen)]
async fn discard(session: Session, Path(vhost): Path<String>, JsonBody(chosen): JsonBody<Chosen>) -> Reply {
    if chosen.to_queue.is_some() {
        return Err(Error::bad_request("to_queue: only a replay sends messages anywhere"));
    }
    let (bins, mut scans) = match select(&session, vhost, &chosen).await? {
        Selected::Bins(bins) => (bins, Vec::new()),
        Selected::Scans(scans) => (Vec::new(), scans),
    };
    // Where the user may see only some messages, each is looked at.
    let (partial, whole): (Vec<_>, Vec<_>) = bins.into_iter().partition(|bin| bin.is_partial);
    scans.extend(partial.iter().map(|bin| Scan { holder: bin.holder, selection: Visit::by_time(held::PAGE_BYTES) }));
    let action = if chosen.dry_run { Action::Look { with_bodies: false } } else { Action::Discard };
    let mut progress = Progress::default();
    for scan in scans {
        progress.act(&session, scan, &action).await?;
    }
    let in_whole_bins: u64 = match chosen.dry_run {
        true => whole.iter().map(|bin| bin.kept).sum(),
        false => {
            session
                .change(move |engine, caller| whole.iter().map(|bin| Ok(engine.discard_bin(caller, bin.holder)?)).sum())
                .await?
        }
    };
    let discarded = progress.done + in_whole_bins;
    Ok(document(json!({"discarded": discarded})))
}
