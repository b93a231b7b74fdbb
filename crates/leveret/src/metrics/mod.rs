//! `/metrics`, with the paths, names and labels of RabbitMQ's Prometheus plugin.

mod broker;
mod cluster;
mod latency;
mod objects;
mod scrape;
mod text;

pub use latency::SyncLatency;

use crate::config;
use crate::node::{Node, Peer};
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header, request::Parts};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing};
use hyper::service::Service as _;
use hyper_util::service::TowerToHyperService;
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
    /// The management API, if it is to check logins.
    gate: Option<Router>,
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

pub fn router(node: Arc<Node>, api: Router, settings: &config::Metrics) -> Router {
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
        .with_state(Arc::new(Source {
            node,
            gate: needs_login.then_some(api),
            turns: Semaphore::new(SCRAPES_MAX).into(),
        }))
}

async fn respond(source: Arc<Source>, scope: Scope, request: Parts) -> Response {
    if let Some(api) = source.gate.clone() {
        match log_in(api, request).await {
            StatusCode::OK => {}
            StatusCode::UNAUTHORIZED => {
                return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"metrics\"")])
                    .into_response();
            }
            _ => return (StatusCode::SERVICE_UNAVAILABLE, "there is no leader to check the login\n").into_response(),
        }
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

/// As with RabbitMQ, the user needs the tag `monitoring` or `administrator`. So does this route of the API, which
/// reaches the users on whichever node leads.
async fn log_in(api: Router, scrape: Parts) -> StatusCode {
    let password = scrape.headers.get(header::AUTHORIZATION).filter(|it| it.as_bytes().starts_with(b"Basic "));
    let (Some(password), Some(&peer)) = (password, scrape.extensions.get::<Peer>()) else {
        return StatusCode::UNAUTHORIZED;
    };
    let request = axum::http::Request::get("/api/cluster").header(header::AUTHORIZATION, password).extension(peer);
    let request: Request = request.body(Body::empty()).expect("each part is valid");
    let Ok(response) = TowerToHyperService::new(api).call(request).await;
    response.status()
}
