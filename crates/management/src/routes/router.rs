//! All routes of the API and the console as one router.

use super::{
    arrivals, audit, backup, bindings, browse, changes, channels, cluster, connections, definitions, delayed,
    diagnosis, exchanges, failures, global_parameters, health, history, limits, login, lost, messages, node_settings,
    nodes, overview, parameters, permissions, policies, queues, shovels, stuck_keys, topology, users, vhosts, watch,
};
use crate::console;
use crate::http::{App, Error, Operation, Share, dispatch, openapi};
use axum::Router;
use axum::body::Bytes;
use axum::extract::Request;
use axum::http::{HeaderValue, header};
use axum::response::Response;
use axum::routing::get;
use std::future;
use std::sync::{Arc, LazyLock};

pub fn router(app: App) -> Router {
    // Building the routes takes milliseconds and megabytes, which a start or a failover should not wait for.
    let routes = Arc::new(LazyLock::new(move || build(&app)));
    // The path must change before it is routed, so this router stands around the real one.
    Router::new().fallback(async move |mut request: Request| {
        let share = Share::default();
        request.extensions_mut().insert(share.clone());
        let reply = dispatch(Router::clone(&routes), trim_trailing_slash(request)).await;
        forbid_sniffing_and_caching(share.until_sent(reply).await)
    })
}

fn operations() -> Vec<Operation> {
    let subjects = [
        arrivals::operations,
        audit::operations,
        backup::operations,
        bindings::operations,
        browse::operations,
        changes::operations,
        channels::operations,
        cluster::operations,
        connections::operations,
        definitions::operations,
        delayed::operations,
        diagnosis::operations,
        exchanges::operations,
        failures::operations,
        global_parameters::operations,
        health::operations,
        history::operations,
        limits::operations,
        login::operations,
        lost::operations,
        messages::operations,
        node_settings::operations,
        nodes::operations,
        overview::operations,
        parameters::operations,
        permissions::operations,
        policies::operations,
        queues::operations,
        shovels::operations,
        stuck_keys::operations,
        topology::operations,
        users::operations,
        vhosts::operations,
        watch::operations,
    ];
    subjects.into_iter().flat_map(|operations| operations()).collect()
}

fn build(app: &App) -> Router {
    static DOCUMENT: LazyLock<Bytes> = LazyLock::new(|| openapi::describe(&operations()).to_string().into());
    let describe = || future::ready(([(header::CONTENT_TYPE, "application/json")], DOCUMENT.clone()));
    let router = Router::new().route("/api/openapi.json", get(describe)).fallback(async || Error::not_found());
    operations().iter().chain(&console::operations()).fold(router, |router, operation| operation.mount(router, app))
}

fn trim_trailing_slash(mut request: Request) -> Request {
    let uri = request.uri();
    if let Some(path) = uri.path().strip_suffix('/').filter(|path| path.starts_with("/api/"))
        && let Ok(trimmed) = format!("{path}?{}", uri.query().unwrap_or_default()).parse()
    {
        *request.uri_mut() = trimmed;
    }
    request
}

/// Replies hold users' text, which a browser must neither run nor show stale.
fn forbid_sniffing_and_caching(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache"));
    response
}
