//! Connections. A user sees their own, and one with the `monitoring` tag sees all.

use super::extract::{Path, Scope};
use super::history::Subject;
use super::listing::{Item, ListQuery, Listing};
use super::openapi::Aliases;
use super::view::{View, ViewQuery, extend};
use super::{Reply, Result, Routes, Session, Tag, done};
use crate::json;
use axum::http::HeaderMap;
use leveret_engine::admin::ConnectionInfo;
use leveret_engine::{Endpoints, Engine};
use serde_json::{Value as Json, json};
use utoipa_axum::routes;

pub fn routes() -> Routes {
    Routes::new()
        .routes_also(routes!(list), &["/api/vhosts/{vhost}/connections"])
        .routes(routes!(show, close))
        .routes(routes!(list_of_user, close_of_user))
}

pub fn name(Endpoints { peer, local }: Endpoints) -> String {
    format!("{peer} -> {local}")
}

/// How a queue or a channel mentions a connection.
pub fn reference(endpoints: Endpoints) -> Json {
    json!({"name": name(endpoints), "peer_host": endpoints.peer.ip(), "peer_port": endpoints.peer.port()})
}

pub fn named(engine: &Engine, name: &str) -> Option<ConnectionInfo> {
    let (peer, local) = name.split_once(" -> ")?;
    engine.connection_info(engine.connection_key(Endpoints { peer: peer.parse().ok()?, local: local.parse().ok()? })?)
}

/// Whether a list of connections or channels shows one, given its user and its virtual host.
pub async fn visibility(session: &Session, scope: Scope) -> Result<impl Fn(&str, &str) -> bool + Clone + use<>> {
    if let Some(vhost) = &scope.vhost {
        session.enter(vhost).await?;
    }
    Ok(visibility_within(session, scope))
}

/// The same, whether or not the user may enter the virtual host.
pub fn visibility_within(session: &Session, scope: Scope) -> impl Fn(&str, &str) -> bool + Clone + use<> {
    let only_user = (!session.has(Tag::Monitoring)).then(|| session.name().to_owned());
    move |user: &str, vhost: &str| {
        only_user.as_ref().is_none_or(|only| only == user) && scope.vhost.as_ref().is_none_or(|only| only == vhost)
    }
}

impl Item for ConnectionInfo {
    fn place(&self) -> (String, String) {
        (self.vhost.clone(), name(self.endpoints))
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
            "protocol": "AMQP 0-9-1",
            "host": local.ip(),
            "port": local.port(),
            "auth_mechanism": self.mechanism,
            "client_properties": json::from_table(self.client_properties.view()),
            "connected_at": self.connected_at / 1000,
            "channels": self.channels.len(),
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
        extend(&mut connection, reference(self.endpoints));
        extend(&mut connection, view.stats(&[Subject::Connection(self.key)], &self.octets));
        connection
    }
}

/// List connections
#[utoipa::path(get, path = "/api/connections", params(ListQuery, ViewQuery))]
async fn list(session: Session, Path(scope): Path<Scope>, listing: Listing) -> Reply {
    let shows = visibility(&session, scope).await?;
    let keys = session.app.ask(|engine| engine.connection_keys()).await?;
    listing.of_keys(keys, move |engine, key| engine.connection_info(key).filter(|it| shows(&it.user, &it.vhost))).await
}

/// Show a connection
#[utoipa::path(get, path = "/api/connections/{name}", params(ViewQuery))]
async fn show(session: Session, Path(name): Path<String>, view: View) -> Reply {
    let connection = session.find(move |engine| named(engine, &name)).await?;
    session.require_self_or(&connection.user, Tag::Monitoring)?;
    Ok(view.show(connection.render(&view)))
}

/// Close a connection. Its client is told the header `X-Reason`
#[utoipa::path(delete, path = "/api/connections/{name}")]
async fn close(session: Session, Path(name): Path<String>, headers: HeaderMap) -> Reply {
    let connection = session.find(move |engine| named(engine, &name)).await?;
    session.require_self_or(&connection.user, Tag::Administrator)?;
    let reason = reason(&headers);
    session.change(move |engine, _| Ok(engine.close_connection(connection.key, &reason)?)).await.map(done)
}

/// List a user's connections
#[utoipa::path(get, path = "/api/connections/username/{user}", params(ListQuery, ViewQuery))]
async fn list_of_user(session: Session, Path(user): Path<String>, listing: Listing) -> Reply {
    session.require_self_or(&user, Tag::Monitoring)?;
    let keys = session.app.ask(move |engine| engine.connections_of_user(&user)).await?;
    listing.of_keys(keys, Engine::connection_info).await
}

/// Close a user's connections. Their clients are told the header `X-Reason`
#[utoipa::path(delete, path = "/api/connections/username/{user}")]
async fn close_of_user(session: Session, Path(user): Path<String>, headers: HeaderMap) -> Reply {
    session.require_self_or(&user, Tag::Administrator)?;
    let reason = reason(&headers);
    let closed = session.change(move |engine, _| {
        Ok(engine.connections_of_user(&user).into_iter().try_for_each(|key| engine.close_connection(key, &reason))?)
    });
    closed.await.map(done)
}

fn reason(headers: &HeaderMap) -> String {
    let given = headers.get("x-reason").map(|reason| String::from_utf8_lossy(reason.as_bytes()));
    given.unwrap_or("Closed via management plugin".into()).into()
}
