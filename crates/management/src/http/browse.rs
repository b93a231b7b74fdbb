//! Finding messages, looking into a queue, and moving what is in it.

use super::extract::{self, JsonBody, Path, Query};
use super::held::{self, ListQuery, Order, Progress, Scan};
use super::{Error, Reply, Routes, Session, document};
use leveret_engine::admin::{Action, Rehearsal, Sending};
use leveret_store::KeyKind;
use serde::Deserialize;
use serde_json::json;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(find)).routes(routes!(peek)).routes(routes!(move_messages))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Wanted {
    message_id: Option<String>,
    /// The property, or Spring's `spring_returned_message_correlation` header
    correlation_id: Option<String>,
}

/// List every copy of a message that is held: ready, unacknowledged, retrying, delayed or lost
#[utoipa::path(get, path = "/api/messages/{vhost}", params(Wanted, ListQuery))]
async fn find(
    session: Session,
    Path(vhost): Path<String>,
    Query(wanted): Query<Wanted>,
    Query(query): Query<ListQuery>,
) -> Reply {
    let selection = match (wanted.message_id, wanted.correlation_id) {
        (Some(id), None) if !id.is_empty() => held::by_key(KeyKind::MessageId, id),
        (None, Some(id)) if !id.is_empty() => held::by_key(KeyKind::CorrelationId, id),
        _ => return Err(Error::bad_request("give either message_id or correlation_id")),
    };
    session.enter(&vhost).await?;
    let caller = session.caller.clone();
    let holders = session.read(move |engine| Ok(engine.holders(&caller, &vhost)?)).await?;
    let scans = holders.into_iter().map(|holder| Scan { holder, selection: selection.clone() }).collect();
    held::list(&session, query, Order::Arrival, scans).await
}

/// List a queue's messages in the order of delivery. It changes no order, flag or count
#[utoipa::path(get, path = "/api/queues/{vhost}/{name}/messages", params(ListQuery))]
async fn peek(session: Session, Path((vhost, name)): Path<(String, String)>, Query(query): Query<ListQuery>) -> Reply {
    session.enter(&vhost).await?;
    let caller = session.caller.clone();
    let (holder, _) = session.read(move |engine| Ok(engine.holder_named(&caller, &vhost, &name)?)).await?;
    held::peek(&session, query, holder).await
}

/// Selects ready messages by `ids`, `message_id` or `all`
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct Move {
    ids: Option<Vec<String>>,
    message_id: Option<String>,
    #[serde(deserialize_with = "extract::scalar")]
    all: bool,
    /// Selects no more than this many
    limit: Option<u64>,
    /// Without it, each goes back to where it failed
    to_queue: Option<String>,
    /// Counts what would happen, and changes nothing
    #[serde(deserialize_with = "extract::scalar")]
    dry_run: bool,
}

/// Move messages to another queue, or back to where they failed. Those that cannot go stay, as `remaining`
#[utoipa::path(post, path = "/api/queues/{vhost}/{name}/move", request_body = Move)]
async fn move_messages(
    session: Session,
    Path((vhost, name)): Path<(String, String)>,
    JsonBody(request): JsonBody<Move>,
) -> Reply {
    session.enter(&vhost).await?;
    held::check_destination(&session, &vhost, request.to_queue.as_ref()).await?;
    let caller = session.caller.clone();
    let (holder, id, (below, everything)) = session
        .read(move |engine| {
            let (holder, id) = engine.holder_named(&caller, &vhost, &name)?;
            Ok((holder, id, engine.contents_of(holder, held::PAGE_BYTES)))
        })
        .await?;
    let (limit, mut named) = (request.limit.unwrap_or(u64::MAX), None);
    let scans = match (request.ids, request.message_id, request.all) {
        (Some(ids), None, false) if !ids.is_empty() => {
            let spots = held::resolve(&session, &ids, &[(id.definition().0, holder)].into()).await?;
            named = Some(limit.min(spots.len() as u64));
            held::just(&spots)
        }
        (None, Some(id), false) if !id.is_empty() => {
            vec![Scan { holder, selection: held::by_key(KeyKind::MessageId, id) }]
        }
        (None, None, true) => everything.into_iter().map(|selection| Scan { holder, selection }).collect(),
        _ => return Err(Error::bad_request("select by ids, by message_id, or by \"all\": true")),
    };

    let rehearsal = request.dry_run.then(Rehearsal::default);
    let action = Action::Send(Sending { to_queue: request.to_queue, rehearsal, below, limit });
    let mut progress = Progress::default();
    for scan in scans {
        progress.act(&session, scan, &action).await?;
    }
    if !request.dry_run {
        session.log_change();
    }
    // A message that was named by its id counts as selected even if it is not ready.
    let remaining = named.map_or(progress.left, |named| named - progress.done);
    Ok(document(json!({"moved": progress.done, "remaining": remaining})))
}
