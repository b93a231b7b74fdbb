//! An exchange's delayed messages.

use super::extract::{Path, Query};
use super::held::{self, ListQuery, Order, Progress, Scan};
use super::{Error, Reply, Result, Routes, Session, document};
use leveret_engine::QueueKey;
use leveret_engine::admin::{Action, Visit};
use leveret_store::KeyKind;
use serde::Deserialize;
use serde_json::json;
use utoipa::IntoParams;
use utoipa_axum::routes;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list, cancel)).routes(routes!(release))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    message_id: Option<String>,
}

/// One of these is required
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Chosen {
    message_id: Option<String>,
    /// One message's `id` in a list
    id: Option<String>,
}

async fn schedule(session: &Session, (vhost, exchange): (String, String)) -> Result<Option<QueueKey>> {
    session.enter(&vhost).await?;
    let caller = session.caller.clone();
    session.read(move |engine| Ok(engine.schedule_of(&caller, &vhost, &exchange)?)).await
}

/// List the messages that an exchange is delaying, soonest first
#[utoipa::path(get, path = "/api/delayed/{vhost}/{exchange}", params(Filter, ListQuery))]
async fn list(
    session: Session,
    Path(place): Path<(String, String)>,
    Query(filter): Query<Filter>,
    Query(query): Query<ListQuery>,
) -> Reply {
    let selection =
        filter.message_id.map_or(Visit::by_time(held::PAGE_BYTES), |id| held::by_key(KeyKind::MessageId, id));
    let scans = schedule(&session, place).await?.map(|holder| Scan { holder, selection }).into_iter().collect();
    held::list(&session, query, Order::Time, scans).await
}

/// Cancel the delayed messages that have this `message_id` or `id`
#[utoipa::path(delete, path = "/api/delayed/{vhost}/{exchange}", params(Chosen))]
async fn cancel(session: Session, Path(place): Path<(String, String)>, Query(chosen): Query<Chosen>) -> Reply {
    Ok(document(json!({"cancelled": act(&session, place, chosen, Action::Cancel).await?})))
}

/// Route the delayed messages that have this `message_id` or `id` now
#[utoipa::path(post, path = "/api/delayed/{vhost}/{exchange}/release", params(Chosen))]
async fn release(session: Session, Path(place): Path<(String, String)>, Query(chosen): Query<Chosen>) -> Reply {
    Ok(document(json!({"released": act(&session, place, chosen, Action::Release).await?})))
}

async fn act(session: &Session, place: (String, String), chosen: Chosen, action: Action) -> Result<u64> {
    let message_id = chosen.message_id.filter(|id| !id.is_empty());
    if message_id.is_some() == chosen.id.is_some() {
        return Err(Error::bad_request("message_id is required, or id in its place"));
    }
    let Some(holder) = schedule(session, place).await? else { return Ok(0) };
    let scans = match chosen.id {
        Some(id) => held::just(&held::resolve_in(session, id, holder).await?),
        None => Vec::from_iter(message_id.map(|id| Scan { holder, selection: held::by_key(KeyKind::MessageId, id) })),
    };
    let mut progress = Progress::default();
    for scan in scans {
        progress.act(session, scan, &action).await?;
    }
    session.log_change();
    Ok(progress.done)
}
