//! Channels, and their consumers.

use super::extract::{Path, Scope};
use super::history::Subject;
use super::listing::{Item, ListQuery, Listing};
use super::openapi::Aliases;
use super::view::{View, ViewQuery};
use super::{DETAILS_PER_TURN, Reply, Result, Routes, Session, Tag, connections};
use crate::json;
use leveret_engine::admin::{ChannelInfo, ConsumerInfo};
use leveret_engine::{ConsumerKey, Endpoints, Engine};
use serde_json::{Value as Json, json};
use utoipa_axum::routes;

pub fn routes() -> Routes {
    Routes::new()
        .routes_also(routes!(list), &["/api/vhosts/{vhost}/channels"])
        .routes(routes!(list_of_connection))
        .routes(routes!(show))
        .routes_also(routes!(list_consumers), &["/api/consumers/{vhost}"])
}

fn name(endpoints: Endpoints, number: u16) -> String {
    format!("{} ({number})", connections::name(endpoints))
}

fn named(engine: &Engine, name: &str) -> Option<ChannelInfo> {
    let (connection, number) = name.strip_suffix(')')?.rsplit_once(" (")?;
    let (keys, number) = (connections::named(engine, connection)?.channels, number.parse::<u16>().ok()?);
    keys.into_iter().filter_map(|key| engine.channel_info(key)).find(|channel| channel.number == number)
}

impl Item for ChannelInfo {
    fn place(&self) -> (String, String) {
        (self.vhost.clone(), name(self.endpoints, self.number))
    }

    fn render(&self, view: &View) -> Json {
        let mut channel = json!({
            "name": name(self.endpoints, self.number),
            "number": self.number,
            "vhost": self.vhost,
            "user": self.user,
            "node": view.node(),
            "state": if self.is_closing { "closing" } else { "running" },
            "connection_details": connections::reference(self.endpoints),
            "confirm": self.confirm,
            "transactional": self.transactional,
            "prefetch_count": self.prefetch,
            "global_prefetch_count": self.global_prefetch,
            "consumer_count": self.consumers,
            "messages_unacknowledged": self.unacknowledged,
            "messages_unconfirmed": self.unconfirmed,
            "messages_uncommitted": self.uncommitted_publishes,
            "acks_uncommitted": self.uncommitted_acks,
        });
        view.add_message_stats(&mut channel, Subject::Channel(self.key), &self.traffic);
        channel
    }
}

impl Item for ConsumerInfo {
    fn place(&self) -> (String, String) {
        (self.vhost.clone(), self.tag.clone())
    }

    fn render(&self, view: &View) -> Json {
        json!({
            "consumer_tag": self.tag,
            "queue": {"name": self.queue, "vhost": self.vhost},
            "channel_details": {
                "name": name(self.endpoints, self.channel_number),
                "number": self.channel_number,
                "connection_name": connections::name(self.endpoints),
                "peer_host": self.endpoints.peer.ip(),
                "peer_port": self.endpoints.peer.port(),
                "user": self.user,
                "node": view.node(),
            },
            "ack_required": self.ack_required,
            "exclusive": self.exclusive,
            "prefetch_count": self.prefetch,
            "active": self.activity != "waiting",
            "activity_status": self.activity,
            "consumer_timeout": self.timeout_ms,
            "arguments": json::from_table(self.arguments.view()),
        })
    }
}

pub async fn consumer_details(view: &View, keys: &[ConsumerKey]) -> Result<Json> {
    let mut details = Vec::new();
    for keys in keys.chunks(DETAILS_PER_TURN) {
        details.extend(view.app.load(keys, Engine::consumer_info).await?.iter().map(|consumer| consumer.render(view)));
    }
    Ok(details.into())
}

/// List channels
#[utoipa::path(get, path = "/api/channels", params(ListQuery, ViewQuery))]
async fn list(session: Session, Path(scope): Path<Scope>, listing: Listing) -> Reply {
    let shows = connections::visibility(&session, scope).await?;
    let keys = session.app.ask(|engine| engine.channel_keys()).await?;
    listing.of_keys(keys, move |engine, key| engine.channel_info(key).filter(|it| shows(&it.user, &it.vhost))).await
}

/// List a connection's channels
#[utoipa::path(get, path = "/api/connections/{name}/channels", params(ListQuery, ViewQuery))]
async fn list_of_connection(session: Session, Path(name): Path<String>, listing: Listing) -> Reply {
    let connection = session.find(move |engine| connections::named(engine, &name)).await?;
    session.require_self_or(&connection.user, Tag::Monitoring)?;
    listing.of_keys(connection.channels, Engine::channel_info).await
}

/// Show a channel, with its consumers
#[utoipa::path(get, path = "/api/channels/{name}", params(ViewQuery))]
async fn show(session: Session, Path(name): Path<String>, view: View) -> Reply {
    let found = session.find(move |engine| named(engine, &name).map(|it| (engine.consumers_of_channel(it.key), it)));
    let (consumers, channel) = found.await?;
    session.require_self_or(&channel.user, Tag::Monitoring)?;
    let mut channel = channel.render(&view);
    channel["consumer_details"] = consumer_details(&view, &consumers).await?;
    Ok(view.show(channel))
}

/// List consumers: the user's own, or all with the tag `monitoring`
#[utoipa::path(get, path = "/api/consumers", params(ListQuery))]
async fn list_consumers(session: Session, Path(scope): Path<Scope>, listing: Listing) -> Reply {
    // As in RabbitMQ, whoever may see a channel may see its consumers, with no permission in its virtual host.
    if let Some(vhost) = scope.vhost.clone() {
        session.find(move |engine| engine.vhost(&vhost).map(drop)).await?;
    }
    let shows = connections::visibility_within(&session, scope);
    let keys = session.app.ask(|engine| engine.consumer_keys()).await?;
    listing.of_keys(keys, move |engine, key| engine.consumer_info(key).filter(|it| shows(&it.user, &it.vhost))).await
}
