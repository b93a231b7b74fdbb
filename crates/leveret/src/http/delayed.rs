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

/// Cancel the delayed messages that have this `message_id`
#[utoipa::path(delete, path = "/api/delayed/{vhost}/{exchange}", params(Filter))]
async fn cancel(session: Session, Path(place): Path<(String, String)>, Query(filter): Query<Filter>) -> Reply {
    Ok(document(json!({"cancelled": act(&session, place, filter, Action::Cancel).await?})))
}

/// Route the delayed messages that have this `message_id` now
#[utoipa::path(post, path = "/api/delayed/{vhost}/{exchange}/release", params(Filter))]
async fn release(session: Session, Path(place): Path<(String, String)>, Query(filter): Query<Filter>) -> Reply {
    Ok(document(json!({"released": act(&session, place, filter, Action::Release).await?})))
}

async fn act(session: &Session, place: (String, String), filter: Filter, action: Action) -> Result<u64> {
    let id =
        filter.message_id.filter(|id| !id.is_empty()).ok_or_else(|| Error::bad_request("message_id is required"))?;
    let Some(holder) = schedule(session, place).await? else { return Ok(0) };
    let mut progress = Progress::default();
    progress.act(session, Scan { holder, selection: held::by_key(KeyKind::MessageId, id) }, &action).await?;
    session.log_change();
    Ok(progress.done)
}
