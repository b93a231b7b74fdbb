//! Connections. A user sees their own, and one with the `monitoring` tag sees all.

use crate::http::{
    Error, ListItem, ListQuery, Listing, Operation, Path, Reply, Requester, Result, SortName, Tag, VhostPath, View,
    ViewQuery, done, extend,
};
use crate::json;
use crate::stats::Sampled;
use axum::http::HeaderMap;
use leveret_amqp10::report::{SessionInfo, session_info};
use leveret_server::Engine;
use leveret_session::Endpoints;
use leveret_session::report::{self, ConnectionInfo};
use serde_json::{Value as Json, json};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/connections", list)
            .also_at(&["/api/vhosts/{vhost}/connections"])
            .summary("List connections")
            .query::<ListQuery>()
            .query::<ViewQuery>(),
        Operation::get("/api/connections/{name}", show).summary("Show a connection").query::<ViewQuery>(),
        Operation::delete("/api/connections/{name}", close)
            .summary("Close a connection. Its client is told the header `X-Reason`"),
        Operation::get("/api/connections/{name}/sessions", list_sessions)
            .summary("List the sessions of an AMQP 1.0 connection, with their links")
            .query::<ListQuery>(),
        Operation::get("/api/connections/username/{user}", list_of_user)
            .summary("List a user's connections")
            .query::<ListQuery>()
            .query::<ViewQuery>(),
        Operation::delete("/api/connections/username/{user}", close_of_user)
            .summary("Close a user's connections. Their clients are told the header `X-Reason`"),
    ]
}

/// How a queue or a channel mentions a connection.
pub fn reference(endpoints: Endpoints) -> Json {
    json!({"name": endpoints.to_string(), "peer_host": endpoints.peer.ip(), "peer_port": endpoints.peer.port()})
}

pub fn named(engine: &Engine, name: &str) -> Option<ConnectionInfo> {
    let (peer, local) = name.split_once(" -> ")?;
    report::connection_info(
        &engine.sessions,
        &engine.broker,
        report::connection_key(&engine.sessions, Endpoints { peer: peer.parse().ok()?, local: local.parse().ok()? })?,
    )
}

/// A test of whether a list may show a connection or a channel, which takes its user and its virtual host.
pub async fn visibility(
    requester: &Requester,
    scope: VhostPath,
) -> Result<impl Fn(&str, &str) -> bool + Clone + use<>> {
    if let Some(vhost) = &scope.vhost {
        requester.enter(vhost).await?;
    }
    Ok(visibility_within(requester, scope))
}

/// As [`visibility`], whether or not the user may enter the virtual host.
pub fn visibility_within(requester: &Requester, scope: VhostPath) -> impl Fn(&str, &str) -> bool + Clone + use<> {
    let only_user = (!requester.has(Tag::Monitoring)).then(|| requester.name().to_owned());
    move |user: &str, vhost: &str| {
        only_user.as_ref().is_none_or(|only| only == user) && scope.vhost.as_ref().is_none_or(|only| only == vhost)
    }
}

impl ListItem for ConnectionInfo {
    fn sort_name(&self) -> SortName {
        SortName { vhost: self.vhost.clone(), name: self.endpoints.to_string() }
    }

    fn other_names(&self) -> Vec<String> {
        let own = self.client_properties.view().get("connection_name").map(|name| name.to_string());
        own.into_iter().chain([self.user.clone()]).collect()
    }

    fn render(&self, view: &View) -> Json {
        let (tls, local) = (self.tls.as_ref(), self.endpoints.local);
        let certificate = tls.and_then(|tls| tls.peer.as_ref());
        let mut connection = json!({
            "vhost": self.vhost,
            "user": self.user,
            "node": view.node(),
            "state": self.state,
            "type": "network",
            "protocol": self.protocol,
            "host": local.ip(),
            "port": local.port(),
            "auth_mechanism": self.mechanism,
            "client_properties": json::from_table(self.client_properties.view()),
            "connected_at": self.connected_at / 1000,
            "channels": self.channels.len(),
            "messages_unacknowledged": self.unacknowledged,
            "channel_max": self.channel_max,
            "frame_max": self.frame_max,
            "timeout": self.heartbeat_seconds,
            "send_pend": self.send_pending,
            "ssl": tls.is_some(),
            "ssl_protocol": tls.map(|tls| &tls.protocol),
            "ssl_cipher": tls.map(|tls| &tls.cipher),
            "peer_cert_subject": certificate.map(|certificate| &certificate.subject),
            "peer_cert_issuer": certificate.map(|certificate| &certificate.issuer),
            "peer_cert_validity": certificate.map(|certificate| &certificate.validity),
        });
        if let Some(name) = connection["client_properties"].get("connection_name").cloned() {
            connection["user_provided_name"] = name;
        }
        self.container_id.iter().for_each(|id| connection["container_id"] = (**id).into());
        extend(&mut connection, reference(self.endpoints));
        extend(&mut connection, view.stats(&[Sampled::Connection(self.key)], &self.octets));
        connection
    }
}

async fn list(requester: Requester, Path(scope): Path<VhostPath>, listing: Listing) -> Reply {
    let shows = visibility(&requester, scope).await?;
    let keys = requester.app.ask(|engine| report::connection_keys(&engine.sessions)).await?;
    listing
        .of_keys(keys, move |engine, key| {
            report::connection_info(&engine.sessions, &engine.broker, key).filter(|it| shows(&it.user, &it.vhost))
        })
        .await
}

async fn show(requester: Requester, Path(name): Path<String>, view: View) -> Reply {
    let connection = requester.find(move |engine| named(engine, &name)).await?;
    requester.require_self_or(&connection.user, Tag::Monitoring)?;
    Ok(view.show(connection.render(&view)))
}

impl ListItem for SessionInfo {
    fn sort_name(&self) -> SortName {
        SortName { vhost: String::new(), name: format!("{:05}", self.channel_number) }
    }

    fn render(&self, _: &View) -> Json {
        json!(self)
    }
}

async fn list_sessions(requester: Requester, Path(name): Path<String>, listing: Listing) -> Reply {
    let connection = requester.find(move |engine| named(engine, &name)).await?;
    requester.require_self_or(&connection.user, Tag::Monitoring)?;
    listing.of_keys(connection.channels, |engine, key| session_info(&engine.sessions, &engine.broker, key)).await
}

async fn close(requester: Requester, Path(name): Path<String>, headers: HeaderMap) -> Reply {
    let connection = requester.find(move |engine| named(engine, &name)).await?;
    requester.require_self_or(&connection.user, Tag::Administrator)?;
    let reason = reason(&headers);
    let closed = requester.change(move |Engine { broker, sessions }, _| {
        sessions.close_connection(broker, connection.key, &reason).then_some(()).ok_or_else(Error::not_found)
    });
    closed.await.map(done)
}

async fn list_of_user(requester: Requester, Path(user): Path<String>, listing: Listing) -> Reply {
    requester.require_self_or(&user, Tag::Monitoring)?;
    let keys = requester.app.ask(move |engine| report::connections_of_user(&engine.sessions, &user)).await?;
    listing.of_keys(keys, |engine, key| report::connection_info(&engine.sessions, &engine.broker, key)).await
}

async fn close_of_user(requester: Requester, Path(user): Path<String>, headers: HeaderMap) -> Reply {
    requester.require_self_or(&user, Tag::Administrator)?;
    let reason = reason(&headers);
    let closed = requester.change(move |engine, _| {
        for key in report::connections_of_user(&engine.sessions, &user) {
            engine.sessions.close_connection(&mut engine.broker, key, &reason);
        }
        Ok(())
    });
    closed.await.map(done)
}

fn reason(headers: &HeaderMap) -> String {
    let given = headers.get("x-reason").map(|reason| String::from_utf8_lossy(reason.as_bytes()));
    given.unwrap_or("Closed via management plugin".into()).into()
}
