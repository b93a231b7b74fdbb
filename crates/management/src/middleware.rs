//! What the settings put around the management API: a path prefix, CORS, restrictions, and further headers.

use crate::http::Error;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Redirect, Response};
use leveret_server::config::HttpSettings;
use percent_encoding::percent_decode_str;
use std::sync::Arc;
use std::time::Duration;
use tower_http::cors::{AllowCredentials, AllowHeaders, AllowOrigin, CorsLayer};

const OPERATOR_POLICIES: [&str; 2] = ["/api/operator-policies/", "/api/parameters/operator_policy/"];
const CORS_MAX_AGE_SECONDS: u32 = 1800;

/// The router of the management port. The metrics there get none of this, not even the prefix.
pub fn router(api: Router, metrics: Router, settings: &HttpSettings) -> Router {
    let shared = Arc::new(settings.clone());
    let mut api = api.layer(middleware::from_fn_with_state(shared.clone(), restrict));
    if !settings.cors_origins.is_empty() {
        api = api.layer(cors(shared.clone()));
    }
    let api = api.layer(middleware::map_response_with_state(shared, add_headers));
    match settings.path_prefix.as_str() {
        "" => metrics.fallback_service(api),
        prefix => {
            let redirect = middleware::from_fn_with_state(Arc::from(prefix), add_trailing_slash);
            metrics.fallback_service(Router::new().nest_service(prefix, api).layer(redirect))
        }
    }
}

/// The console's links are relative, so the prefix alone is redirected to the prefix with a slash.
async fn add_trailing_slash(State(prefix): State<Arc<str>>, request: Request, next: Next) -> Response {
    if request.uri().path() == &*prefix {
        return Redirect::temporary(&format!("{prefix}/")).into_response();
    }
    next.run(request).await
}

async fn add_headers(State(settings): State<Arc<HttpSettings>>, mut response: Response) -> Response {
    response.headers_mut().extend(settings.headers.clone());
    response
}

fn cors(settings: Arc<HttpSettings>) -> CorsLayer {
    let max_age = Duration::from_secs(settings.cors_max_age_seconds.unwrap_or(CORS_MAX_AGE_SECONDS).into());
    let named = settings.clone();
    let is_named = move |origin: &HeaderValue, _: &Parts| named.cors_origins.contains(origin);
    let is_allowed =
        move |origin: &HeaderValue, _: &Parts| settings.cors_origins.iter().any(|it| it == origin || it == "*");
    CorsLayer::new()
        .allow_origin(AllowOrigin::predicate(is_allowed))
        // With `*`, a page may read with a password that it knows, but not with one that the browser remembers.
        .allow_credentials(AllowCredentials::predicate(is_named))
        .allow_methods([Method::GET, Method::HEAD, Method::PUT, Method::POST, Method::PATCH, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .max_age(max_age)
        .vary([header::ORIGIN])
}

/// Refuses what the settings forbid, and lets the pages of a named CORS origin change things.
async fn restrict(State(settings): State<Arc<HttpSettings>>, mut request: Request, next: Next) -> Response {
    if request.headers().get(header::ORIGIN).is_some_and(|origin| settings.cors_origins.contains(origin)) {
        // The API lets only its own pages change things, and the settings make this origin's count as such.
        request.headers_mut().insert("sec-fetch-site", HeaderValue::from_static("same-origin"));
    }
    let path = percent_decode_str(request.uri().path()).decode_utf8_lossy();
    if settings.refuses_passwords && path.starts_with("/api/") && has_password(&request) {
        let reason = "HTTP access denied: basic auth disabled";
        return Error::new(StatusCode::UNAUTHORIZED, "password_refused", reason).into_response();
    }
    let is_locked = settings.locks_operator_policies && OPERATOR_POLICIES.iter().any(|start| path.starts_with(start));
    if is_locked && matches!(*request.method(), Method::PUT | Method::DELETE) {
        let reason = "Broker settings disallow editing of operator policies.";
        return Error::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", reason).into_response();
    }
    next.run(request).await
}

fn has_password(request: &Request) -> bool {
    let scheme = request.headers().get(header::AUTHORIZATION).and_then(|value| value.as_bytes().get(.."basic".len()));
    scheme.is_some_and(|scheme| scheme.eq_ignore_ascii_case(b"basic"))
}
