//! `/metrics`, with the paths, names and labels of RabbitMQ's Prometheus plugin.

mod broker;
mod latency;
mod objects;
mod scrape;
mod text;

pub use latency::SyncLatency;

use crate::config;
use crate::node::{Node, Peer};
use crate::serve::EngineHandle;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;

/// Anybody may scrape, and each scrape holds a row for every object. Further ones wait, and then get a 503.
const SCRAPES_MAX: usize = 4;
const TURN_TIMEOUT: Duration = Duration::from_secs(10);
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(60);
const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

struct Source {
    node: Arc<Node>,
    needs_login: bool,
    turns: Arc<Semaphore>,
}

enum Scope {
    Aggregated,
    PerObject,
    Detailed { families: BTreeSet<String>, vhosts: BTreeSet<String> },
}

impl Scope {
    fn detailed(query: &str) -> Self {
        let values = |name: &str| {
            let pairs = form_urlencoded::parse(query.as_bytes()).filter(|(key, _)| key == name);
            pairs.map(|(_, value)| value.into_owned()).collect()
        };
        Self::Detailed { families: values("family"), vhosts: values("vhost") }
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Aggregated => "aggregated",
            Self::PerObject => "per-object",
            Self::Detailed { .. } => "detailed",
        }
    }

    fn prefix(&self) -> &'static str {
        if matches!(self, Self::Detailed { .. }) { "rabbitmq_detailed_" } else { "rabbitmq_" }
    }

    fn asks_for(&self, family: &str) -> bool {
        matches!(self, Self::Detailed { families, .. } if families.contains(family))
    }

    fn wants(&self, family: &str) -> bool {
        !matches!(self, Self::Detailed { .. }) || self.asks_for(family)
    }

    fn covers(&self, vhost: &str) -> bool {
        !matches!(self, Self::Detailed { vhosts, .. } if !vhosts.is_empty() && !vhosts.contains(vhost))
    }
}

pub fn router(node: Arc<Node>, settings: &config::Metrics) -> Router {
    let &config::Metrics { ref path, is_per_object, needs_login } = settings;
    let route = |scope: fn(&str) -> Scope| {
        routing::get(move |State(source), request: Request| {
            respond(source, scope(request.uri().query().unwrap_or_default()), request.into_parts().0)
        })
    };
    let main = if is_per_object { route(|_| Scope::PerObject) } else { route(|_| Scope::Aggregated) };
    Router::new()
        .route(path, main.clone())
        .route(&format!("{path}/"), main)
        .route(&format!("{path}/per-object"), route(|_| Scope::PerObject))
        .route(&format!("{path}/detailed"), route(Scope::detailed))
        .with_state(Arc::new(Source { node, needs_login, turns: Semaphore::new(SCRAPES_MAX).into() }))
}

async fn respond(source: Arc<Source>, scope: Scope, request: axum::http::request::Parts) -> Response {
    let is_loopback = request.extensions.get().is_some_and(|Peer(peer)| peer.ip().is_loopback());
    if source.needs_login && log_in(source.node.engine(), &request.headers, is_loopback).await.is_none() {
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"metrics\"")]).into_response();
    }
    let Ok(Ok(turn)) = timeout(TURN_TIMEOUT, source.turns.clone().acquire_owned()).await else {
        return (StatusCode::SERVICE_UNAVAILABLE, "too many scrapes at once\n").into_response();
    };
    let (sender, mut pieces) = mpsc::channel(1);
    tokio::spawn(async move {
        let _ = timeout(SCRAPE_TIMEOUT, scrape::Scrape::run(source, scope, sender)).await;
        drop(turn);
    });
    // The error breaks the connection, so that part of a scrape is never taken for all of it.
    let body = futures_util::stream::poll_fn(move |context| {
        pieces.poll_recv(context).map(|piece| match piece {
            Some(piece) => (!piece.is_empty()).then_some(Ok(piece)),
            None => Some(Err(io::Error::other("the scrape was cut short"))),
        })
    });
    ([(header::CONTENT_TYPE, CONTENT_TYPE)], Body::from_stream(body)).into_response()
}

/// As with RabbitMQ, the user needs the tag `monitoring` or `administrator`.
async fn log_in(engine: Option<EngineHandle>, headers: &HeaderMap, is_loopback: bool) -> Option<()> {
    let encoded = headers.get(header::AUTHORIZATION)?.as_bytes().strip_prefix(b"Basic ")?;
    let login = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    let check = move |engine: &mut leveret_engine::Engine| {
        let (user, password) = login.split_once(':')?;
        let verdict = engine.authenticate(user, password.as_bytes(), is_loopback);
        verdict.inspect_err(|cause| tracing::warn!("metrics: login refused for user {user:?}: {cause}")).ok()?;
        engine.user(user)?.tags.iter().any(|tag| tag == "monitoring" || tag == "administrator").then_some(())
    };
    engine?.call(check).await?
}
