//! Queues.

use super::extract::{self, JsonBody, Path, Query, Scope};
use super::history::Subject;
use super::listing::{Item, ListQuery, Listing};
use super::openapi::Aliases;
use super::sampler::Counts;
use super::view::{View, ViewQuery, extend};
use super::{Reply, Routes, Session, channels, connections, done, held, policies, stored};
use crate::json;
use leveret_engine::Engine;
use leveret_engine::admin::{DeleteConditions, QueueInfo, QueueKind, QueueRequest};
use leveret_store::{Books, DropReason};
use leveret_wire::TableBuf;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

pub fn routes() -> Routes {
    Routes::new()
        .routes_also(routes!(list), &["/api/queues/detailed", "/api/queues/{vhost}"])
        .routes(routes!(show, declare, delete))
        .routes(routes!(purge))
}

impl Item for QueueInfo {
    fn place(&self) -> (String, String) {
        (self.vhost.clone(), self.definition.name.clone())
    }

    fn number(&self, field: &str) -> Option<u64> {
        let mut numbers = self.depth.counts().chain([("consumers", self.consumers as u64)]);
        numbers.find_map(|(name, count)| (name == field).then_some(count))
    }

    fn render_for(&self, field: &str, view: &View) -> Json {
        let mut part = json!({});
        match field.split('.').next() {
            Some("type") => part["type"] = self.definition.kind.name().into(),
            Some("message_stats") => view.add_message_stats(&mut part, Subject::Queue(self.key), &self.traffic),
            _ => return self.render(view),
        }
        part
    }

    fn render(&self, view: &View) -> Json {
        let Self { definition, depth, .. } = self;
        let mut queue = json!({
            "name": definition.name,
            "vhost": self.vhost,
            "type": definition.kind.name(),
            "durable": definition.durable,
            "auto_delete": definition.auto_delete,
            "exclusive": self.owner.is_some(),
            "internal": false,
            "arguments": json::from_table(definition.arguments.view()),
            "node": view.node(),
            "state": if self.damage.is_some() { "crashed" } else { "running" },
            "effective_policy_definition": self.policies.effective,
        });
        // RabbitMQ shows the type among the arguments, whether or not it was declared.
        queue["arguments"]["x-queue-type"] = definition.kind.name().into();
        policies::add_names(&mut queue, &self.policies);
        if let Some(owner) = self.owner {
            queue["owner_pid_details"] = connections::reference(owner);
        }
        if let Some(damage) = &self.damage {
            queue["damage"] = damage.as_str().into();
        }
        if definition.kind == QueueKind::Quorum {
            let limit = self.delivery_limit.map_or(json!("unlimited"), Json::from);
            let node = view.node();
            extend(&mut queue, json!({"leader": node, "members": [node], "online": [node], "delivery_limit": limit}));
        }
        if view.has_stats {
            let capacity = u8::from(self.has_capacity);
            let stats = json!({
                "consumers": self.consumers,
                "consumer_capacity": capacity,
                "consumer_utilisation": capacity,
                "exclusive_consumer_tag": self.exclusive_consumer_tag,
                "single_active_consumer_tag": self.single_active_consumer_tag,
                "messages_deduplicated": self.books.dropped_for(DropReason::Duplicate),
                "head_message_timestamp": self.oldest.and_then(|oldest| oldest.timestamp),
                "oldest_message_at": self.oldest.map(|oldest| held::time(oldest.received_at)),
                "memory": self.memory_bytes,
                "message_bytes": depth.bytes(),
                "message_bytes_ready": depth.ready_bytes,
                "message_bytes_unacknowledged": depth.unacknowledged_bytes,
            });
            extend(&mut queue, stats);
            extend(&mut queue, view.stats(&[Subject::Queue(self.key)], depth));
            view.add_message_stats(&mut queue, Subject::Queue(self.key), &self.traffic);
            queue["books"] = books(&self.books);
        } else if view.has_queue_totals {
            extend(&mut queue, depth.counts().collect());
        }
        queue
    }
}

pub fn books(books: &Books) -> Json {
    let dropped: Json = books.dropped.iter().map(|(reason, &count)| (reason.name(), count)).collect();
    json!({
        "in": books.entered,
        "acknowledged": books.acknowledged,
        "moved": books.moved,
        "dropped": dropped,
        "held": books.held(),
    })
}

/// List queues
#[utoipa::path(get, path = "/api/queues", params(ListQuery, ViewQuery))]
async fn list(session: Session, Path(scope): Path<Scope>, listing: Listing) -> Reply {
    let vhosts = session.scope(scope.vhost).await?;
    let keys = session.app.ask(move |engine| vhosts.iter().flat_map(|vhost| engine.queue_keys(vhost)).collect());
    listing.of_keys(keys.await?, Engine::queue_info).await
}

/// Show a queue, with its consumers
#[utoipa::path(get, path = "/api/queues/{vhost}/{name}", params(ViewQuery))]
async fn show(session: Session, Path((vhost, name)): Path<(String, String)>, view: View) -> Reply {
    session.enter(&vhost).await?;
    let (queue, consumers) = session
        .find(move |engine| {
            let key = engine.queue_key(&vhost, &name)?;
            Some((engine.queue_info(key)?, engine.consumers_of_queue(key)))
        })
        .await?;
    let mut queue = queue.render(&view);
    if view.has_stats {
        queue["consumer_details"] = channels::consumer_details(&view, &consumers).await?;
    }
    Ok(view.show(queue))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default)]
struct NewQueue {
    #[serde(deserialize_with = "extract::scalar")]
    durable: bool,
    #[serde(deserialize_with = "extract::scalar")]
    auto_delete: bool,
    #[serde(deserialize_with = "extract::table")]
    #[schema(value_type = Object)]
    arguments: TableBuf,
}

/// Declare a queue
#[utoipa::path(put, path = "/api/queues/{vhost}/{name}", request_body = NewQueue)]
async fn declare(session: Session, Path((vhost, name)): Path<(String, String)>, body: JsonBody<NewQueue>) -> Reply {
    session.enter(&vhost).await?;
    let JsonBody(NewQueue { durable, auto_delete, arguments }) = body;
    let declared = session.change(move |engine, caller| {
        let request = QueueRequest { name: &name, durable, exclusive: false, auto_delete, arguments: arguments.view() };
        Ok(engine.put_queue(caller, &vhost, request)?)
    });
    declared.await.map(stored)
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "kebab-case")]
#[into_params(parameter_in = Query)]
struct Conditions {
    if_empty: Option<bool>,
    if_unused: Option<bool>,
}

/// Delete a queue
#[utoipa::path(delete, path = "/api/queues/{vhost}/{name}", params(Conditions))]
async fn delete(
    session: Session,
    Path((vhost, name)): Path<(String, String)>,
    Query(only): Query<Conditions>,
) -> Reply {
    session.enter(&vhost).await?;
    let conditions =
        DeleteConditions { if_empty: only.if_empty == Some(true), if_unused: only.if_unused == Some(true) };
    session.change(move |engine, caller| Ok(engine.drop_queue(caller, &vhost, &name, conditions)?)).await.map(removed)
}

/// Drop a queue's ready and retrying messages
#[utoipa::path(delete, path = "/api/queues/{vhost}/{name}/contents")]
async fn purge(session: Session, Path((vhost, name)): Path<(String, String)>) -> Reply {
    session.enter(&vhost).await?;
    session.change(move |engine, caller| Ok(engine.purge_queue(caller, &vhost, &name)?)).await.map(removed)
}

/// A 204 has no body in which to say how many messages went.
fn removed(count: u64) -> axum::response::Response {
    let mut reply = done(());
    reply.headers_mut().insert("x-message-count", count.into());
    reply
}
