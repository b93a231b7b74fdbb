//! What the settings put around the management API: a path prefix, CORS, restrictions, and further headers.

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Json, Router};
use leveret_server::config::Site;
use percent_encoding::percent_decode_str;
use std::sync::Arc;

const OPERATOR_POLICIES: [&str; 2] = ["/api/operator-policies/", "/api/parameters/operator_policy/"];
const CORS_MAX_AGE_SECONDS: u32 = 1800;

/// The prefix does not apply to the metrics.
pub fn router(api: Router, metrics: &Router, site: &Site) -> Router {
    let api = api.layer(middleware::from_fn_with_state(Arc::new(site.clone()), surround));
    match site.path_prefix.as_str() {
        "" => metrics.clone().fallback_service(api),
        prefix => {
            let closing = middleware::from_fn_with_state(Arc::from(prefix), close_with_slash);
            metrics.clone().fallback_service(Router::new().nest_service(prefix, api).layer(closing))
        }
    }
}

/// The console's addresses are relative, so its own must be that of a folder.
async fn close_with_slash(State(prefix): State<Arc<str>>, request: Request, next: Next) -> Response {
    if request.uri().path() == &*prefix {
        return Redirect::temporary(&format!("{prefix}/")).into_response();
    }
    next.run(request).await
}

async fn surround(State(site): State<Arc<Site>>, mut request: Request, next: Next) -> Response {
    let is_allowed = |origin: &&HeaderValue| site.cors_origins.iter().any(|it| it == *origin || it == "*");
    let origin = request.headers().get(header::ORIGIN).filter(is_allowed).cloned();
    let is_named = origin.as_ref().is_some_and(|origin| site.cors_origins.contains(origin));
    if is_named {
        // The API lets only its own pages change things, and the settings make this origin's count as such.
        request.headers_mut().insert("sec-fetch-site", HeaderValue::from_static("same-origin"));
    }
    let path = percent_decode_str(request.uri().path()).decode_utf8_lossy();
    let is_locked = site.locks_operator_policies && OPERATOR_POLICIES.iter().any(|start| path.starts_with(start));
    let is_shut_out = site.refuses_passwords && path.starts_with("/api/") && has_password(&request);
    let mut response = match *request.method() {
        Method::OPTIONS if origin.is_some() => preflight(&site, &request),
        _ if is_shut_out => {
            let reason = "HTTP access denied: basic auth disabled";
            let body = Json(serde_json::json!({"error": "password_refused", "reason": reason}));
            (StatusCode::UNAUTHORIZED, body).into_response()
        }
        Method::PUT | Method::DELETE if is_locked => {
            let reason = "Broker settings disallow editing of operator policies.";
            let body = Json(serde_json::json!({"error": "method_not_allowed", "reason": reason}));
            (StatusCode::METHOD_NOT_ALLOWED, body).into_response()
        }
        _ => next.run(request).await,
    };
    let headers = response.headers_mut();
    headers.extend(site.headers.clone());
    if !site.cors_origins.is_empty() {
        headers.append(header::VARY, HeaderValue::from_static("origin"));
    }
    if let Some(origin) = origin {
        // With `*`, a page may read with a password that it knows, but not with one that the browser remembers.
        if is_named {
            headers.insert(header::ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
        }
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    }
    response
}

fn has_password(request: &Request) -> bool {
    let scheme = request.headers().get(header::AUTHORIZATION).and_then(|value| value.as_bytes().get(.."basic".len()));
    scheme.is_some_and(|scheme| scheme.eq_ignore_ascii_case(b"basic"))
}

fn preflight(site: &Site, request: &Request) -> Response {
    let asked = request.headers().get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let headers = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, HEAD, PUT, POST, DELETE")),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, asked.unwrap_or(HeaderValue::from_static("authorization"))),
        (header::ACCESS_CONTROL_MAX_AGE, site.cors_max_age_seconds.unwrap_or(CORS_MAX_AGE_SECONDS).into()),
    ];
    headers.into_response()
}
