//! `/metrics`, with the paths, names and labels of RabbitMQ's Prometheus plugin.

mod broker;
mod cluster;
mod objects;
mod scrape;
mod text;

use crate::peer::Peer;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header, request::Parts};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing};
use hyper::service::Service as _;
use hyper_util::service::TowerToHyperService;
use leveret_server::Node;
use leveret_server::config;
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
    /// The management API, which checks logins.
    api: Router,
    turns: Arc<Semaphore>,
}

/// What a scrape needs.
#[derive(Clone, Copy)]
enum Guard {
    Nothing,
    Login,
    /// It would need a password on a port that takes none.
    Refusal,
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

/// One for the metrics' own port, and one for that of the API, where what names an object always needs a login.
pub fn routers(node: Arc<Node>, api: Router, settings: &config::Metrics, site: &config::Site) -> [Router; 2] {
    let source = Arc::new(Source { node, api, turns: Semaphore::new(SCRAPES_MAX).into() });
    let login_beside_api = if site.refuses_passwords { Guard::Refusal } else { Guard::Login };
    let [own, sums_beside_api] =
        [Guard::Login, login_beside_api].map(|login| if settings.needs_login { login } else { Guard::Nothing });
    [router(settings, own, own), router(settings, sums_beside_api, login_beside_api)]
        .map(|router| router.with_state(source.clone()))
}

fn router(settings: &config::Metrics, of_sums: Guard, of_objects: Guard) -> Router<Arc<Source>> {
    let route = |guard, scope: fn(&str) -> Scope| {
        routing::get(move |State(source), request: Request| {
            respond(source, guard, scope(request.uri().query().unwrap_or_default()), request.into_parts().0)
        })
    };
    let (path, per_object) = (&settings.path, route(of_objects, |_| Scope::PerObject));
    let main = if settings.is_per_object { per_object.clone() } else { route(of_sums, |_| Scope::Aggregated) };
    Router::new()
        .route(path, main.clone())
        .route(&format!("{path}/"), main)
        .route(&format!("{path}/per-object"), per_object)
        .route(&format!("{path}/detailed"), route(of_objects, Scope::detailed))
}

async fn respond(source: Arc<Source>, guard: Guard, scope: Scope, request: Parts) -> Response {
    let status = match guard {
        Guard::Nothing => StatusCode::OK,
        Guard::Login => log_in(source.api.clone(), request).await,
        Guard::Refusal => {
            return (StatusCode::FORBIDDEN, "this port takes no password: scrape prometheus.tcp.port\n")
                .into_response();
        }
    };
    match status {
        StatusCode::OK => {}
        StatusCode::UNAUTHORIZED => {
            let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"metrics\"")];
            return (status, challenge, "these metrics need a user with the tag monitoring\n").into_response();
        }
        _ => return (StatusCode::SERVICE_UNAVAILABLE, "there is no leader to check the login\n").into_response(),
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
    let (true, Some(&peer)) = (scrape.headers.contains_key(header::AUTHORIZATION), scrape.extensions.get::<Peer>())
    else {
        return StatusCode::UNAUTHORIZED;
    };
    let request = axum::http::Request::get("/api/cluster").extension(peer);
    let mut request: Request = request.body(Body::empty()).expect("each part is valid");
    // Besides the password, they tell whether the scraper is behind a proxy.
    *request.headers_mut() = scrape.headers;
    request.headers_mut().remove(header::CONTENT_LENGTH);
    request.headers_mut().remove(header::TRANSFER_ENCODING);
    let Ok(response) = TowerToHyperService::new(api).call(request).await;
    response.status()
}
