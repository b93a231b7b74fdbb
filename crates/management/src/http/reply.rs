//! The replies that many handlers share.

use super::error::{Error, Result};
use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::service::Service as _;
use hyper_util::service::TowerToHyperService;
use serde::Serialize;
use serde_json::json;

pub type Reply = Result<Response>;

/// The reply to a `PUT`.
pub fn stored(is_new: bool) -> Response {
    if is_new { StatusCode::CREATED } else { StatusCode::NO_CONTENT }.into_response()
}

/// The reply to a change that has nothing to tell.
pub fn done<T>(_: T) -> Response {
    StatusCode::NO_CONTENT.into_response()
}

/// A 200 with JSON. Like every reply, it has its keys in alphabetical order.
pub fn document(body: impl Serialize) -> Response {
    axum::Json(json!(body)).into_response()
}

/// The reply when there is no engine to ask. It reads both as an error and as a health check that failed.
pub fn unavailable(reason: String) -> Response {
    let mut body = json!(Error::no_leader(reason).reply);
    body["status"] = "failed".into();
    (StatusCode::SERVICE_UNAVAILABLE, [(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], axum::Json(body)).into_response()
}

/// Has `router` answer a request.
pub async fn dispatch(router: Router, request: Request) -> Response {
    let Ok(response) = TowerToHyperService::new(router).call(request).await;
    response
}
