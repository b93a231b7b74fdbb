//! Channels, and their consumers.

use super::connections;
use crate::http::{
    ListItem, ListQuery, Listing, Operation, Path, Reply, Requester, SortName, Tag, VhostPath, View, ViewQuery, extend,
};
use crate::json;
use crate::stats::Sampled;
use leveret_broker::inspect::Progress;
use leveret_broker::{Subscription, inspect};
use leveret_server::Engine;
use leveret_session::Endpoints;
use leveret_session::report::{self, ChannelInfo, ConsumerInfo};
use serde_json::{Value as Json, json};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/channels", list)
            .also_at(&["/api/vhosts/{vhost}/channels"])
            .summary("List channels")
            .query::<ListQuery>()
            .query::<ViewQuery>(),
        Operation::get("/api/connections/{name}/channels", list_of_connection)
            .summary("List a connection's channels")
            .query::<ListQuery>()
            .query::<ViewQuery>(),
        Operation::get("/api/channels/{name}", show).summary("Show a channel, with its consumers").query::<ViewQuery>(),
        Operation::get("/api/consumers", list_consumers)
            .also_at(&["/api/consumers/{vhost}"])
            .summary("List consumers: the user's own, or all with the tag `monitoring`")
            .query::<ListQuery>(),
    ]
}

fn name(endpoints: Endpoints, number: u16) -> String {
    format!("{endpoints} ({number})")
}

fn named(engine: &Engine, name: &str) -> Option<ChannelInfo> {
    let (connection, number) = name.strip_suffix(')')?.rsplit_once(" (")?;
    let (keys, number) = (connections::named(engine, connection)?.channels, number.parse::<u16>().ok()?);
    keys.into_iter()
        .filter_map(|key| report::channel_info(&engine.sessions, &engine.broker, key))
        .find(|channel| channel.number == number)
}

impl ListItem for ChannelInfo {
    fn sort_name(&self) -> SortName {
        SortName { vhost: self.vhost.clone(), name: name(self.endpoints, self.number) }
    }

    fn other_names(&self) -> Vec<String> {
        vec![self.user.clone()]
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
        view.add_message_stats(&mut channel, Sampled::Channel(self.key), &self.traffic);
        channel
    }
}

impl ListItem for ConsumerInfo {
    fn sort_name(&self) -> SortName {
        SortName { vhost: self.vhost.clone(), name: self.tag.clone() }
    }

    fn other_names(&self) -> Vec<String> {
        vec![self.queue.clone(), name(self.endpoints, self.channel_number)]
    }

    fn render(&self, view: &View) -> Json {
        let mut consumer = match self.progress {
            Progress::Consumer { unacknowledged } => json!({"messages_unacknowledged": unacknowledged}),
            Progress::Reader { credit, offset, lag } => {
                json!({"messages_unacknowledged": u32::from(self.prefetch).saturating_sub(credit), "offset": offset, "offset_lag": lag})
            }
        };
        let terms = json!({
            "consumer_tag": self.tag,
            "queue": {"name": self.queue, "vhost": self.vhost},
            "channel_details": {
                "name": name(self.endpoints, self.channel_number),
                "number": self.channel_number,
                "connection_name": self.endpoints.to_string(),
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
        });
        extend(&mut consumer, terms);
        consumer
    }
}

fn load_consumer(engine: &Engine, key: Subscription) -> Option<ConsumerInfo> {
    report::consumer_info(&engine.sessions, &engine.broker, key)
}

/// The reply for a queue or a channel.
pub async fn show_with_consumers(view: View, object: Json, keys: Vec<Subscription>) -> Reply {
    view.show_with(object, "consumer_details", keys, load_consumer, ConsumerInfo::render).await
}

async fn list(requester: Requester, Path(scope): Path<VhostPath>, listing: Listing) -> Reply {
    let shows = connections::visibility(&requester, scope).await?;
    let keys = requester.app.ask(|engine| report::channel_keys(&engine.sessions)).await?;
    listing
        .of_keys(keys, move |engine, key| {
            report::channel_info(&engine.sessions, &engine.broker, key).filter(|it| shows(&it.user, &it.vhost))
        })
        .await
}

async fn list_of_connection(requester: Requester, Path(name): Path<String>, listing: Listing) -> Reply {
    let connection = requester.find(move |engine| connections::named(engine, &name)).await?;
    requester.require_self_or(&connection.user, Tag::Monitoring)?;
    listing
        .of_keys(connection.channels, |engine, key| report::channel_info(&engine.sessions, &engine.broker, key))
        .await
}

async fn show(requester: Requester, Path(name): Path<String>, view: View) -> Reply {
    let found = requester.find(move |engine| {
        named(engine, &name).map(|it| (report::consumers_of_channel(&engine.sessions, it.key), it))
    });
    let (consumers, channel) = found.await?;
    requester.require_self_or(&channel.user, Tag::Monitoring)?;
    let channel = channel.render(&view);
    show_with_consumers(view, channel, consumers).await
}

async fn list_consumers(requester: Requester, Path(scope): Path<VhostPath>, listing: Listing) -> Reply {
    // As in RabbitMQ, whoever may see a channel may see its consumers, with no permission in its virtual host.
    if let Some(vhost) = scope.vhost.clone() {
        requester.find(move |engine| inspect::vhost(&engine.broker, &vhost).map(drop)).await?;
    }
    let shows = connections::visibility_within(&requester, scope);
    let keys = requester.app.ask(|engine| report::consumer_keys(&engine.sessions)).await?;
    listing.of_keys(keys, move |engine, key| load_consumer(engine, key).filter(|it| shows(&it.user, &it.vhost))).await
}
