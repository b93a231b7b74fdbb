//! The routes of the metrics, and who may read them.

use super::scope::ScrapeScope;
use super::scrape::Scrape;
use crate::http::{ClientAddress, dispatch};
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing};
use leveret_server::{Node, config};
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;

/// Anybody may scrape, and each scrape holds a row for every object. Further scrapes wait, and then get a 503.
const SCRAPES_MAX: usize = 4;
const PERMIT_TIMEOUT: Duration = Duration::from_secs(10);
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(60);
const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

struct Exporter {
    node: Arc<Node>,
    /// The management API, which checks logins.
    api: Router,
    permits: Arc<Semaphore>,
}

/// Who may scrape.
#[derive(Clone, Copy)]
enum Guard {
    Open,
    Login,
    /// The scrape needs a password, on a port that takes none.
    Refusal,
}

pub struct MetricsRouters {
    pub own_port: Router,
    /// For the port of the API, where metrics that name an object always need a login.
    pub beside_api: Router,
}

pub fn routers(
    node: Arc<Node>,
    api: Router,
    settings: &config::Metrics,
    http: &config::HttpSettings,
) -> MetricsRouters {
    let exporter = Arc::new(Exporter { node, api, permits: Semaphore::new(SCRAPES_MAX).into() });
    let login_beside_api = if http.refuses_passwords { Guard::Refusal } else { Guard::Login };
    let if_configured = |login| if settings.needs_login { login } else { Guard::Open };
    let own = if_configured(Guard::Login);
    MetricsRouters {
        own_port: router(settings, own, own).with_state(exporter.clone()),
        beside_api: router(settings, if_configured(login_beside_api), login_beside_api).with_state(exporter),
    }
}

fn router(settings: &config::Metrics, of_sums: Guard, of_objects: Guard) -> Router<Arc<Exporter>> {
    let route = |guard, scope: fn(&str) -> ScrapeScope| {
        routing::get(move |State(exporter), request: Request| {
            respond(exporter, guard, scope(request.uri().query().unwrap_or_default()), request.into_parts().0)
        })
    };
    let (path, per_object) = (&settings.path, route(of_objects, |_| ScrapeScope::PerObject));
    let main = if settings.is_per_object { per_object.clone() } else { route(of_sums, |_| ScrapeScope::Aggregated) };
    Router::new()
        .route(path, main.clone())
        .route(&format!("{path}/"), main)
        .route(&format!("{path}/per-object"), per_object)
        .route(&format!("{path}/detailed"), route(of_objects, ScrapeScope::detailed))
}

async fn respond(exporter: Arc<Exporter>, guard: Guard, scope: ScrapeScope, request: Parts) -> Response {
    let status = match guard {
        Guard::Open => StatusCode::OK,
        Guard::Login => log_in(exporter.api.clone(), request).await,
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
    let Ok(Ok(permit)) = timeout(PERMIT_TIMEOUT, exporter.permits.clone().acquire_owned()).await else {
        return (StatusCode::SERVICE_UNAVAILABLE, "too many scrapes at once\n").into_response();
    };
    let (sender, mut pieces) = mpsc::channel(1);
    tokio::spawn(async move {
        let _ = timeout(SCRAPE_TIMEOUT, Scrape::run(exporter.node.clone(), scope, sender)).await;
        drop(permit);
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

/// As with RabbitMQ, the user needs the tag `monitoring` or `administrator`. This asks a route of the API that needs
/// the same, since the API reaches the users on whichever node leads.
async fn log_in(api: Router, scrape: Parts) -> StatusCode {
    let (true, Some(&peer)) =
        (scrape.headers.contains_key(header::AUTHORIZATION), scrape.extensions.get::<ClientAddress>())
    else {
        return StatusCode::UNAUTHORIZED;
    };
    let request = axum::http::Request::get("/api/cluster").extension(peer);
    let mut request: Request = request.body(Body::empty()).expect("each part is valid");
    // Besides the password, the headers tell whether the scraper is behind a proxy.
    *request.headers_mut() = scrape.headers;
    request.headers_mut().remove(header::CONTENT_LENGTH);
    request.headers_mut().remove(header::TRANSFER_ENCODING);
    dispatch(api, request).await.status()
}
