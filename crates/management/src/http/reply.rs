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
use serde_json::value::RawValue;
use std::collections::BTreeMap;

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

/// An item of a long list as its text. As a tree, a message's headers can take fifty times their size.
pub fn as_text(item: impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(&json!(item)).expect("it is JSON already")
}

/// As [`document`], for a page whose `items` are empty, and are given [as text](as_text).
pub fn page_with(page: impl Serialize, items: &[Box<RawValue>]) -> Response {
    #[derive(Serialize)]
    #[serde(untagged)]
    enum Member<'a> {
        Tree(serde_json::Value),
        Text(&'a [Box<RawValue>]),
    }
    let serde_json::Value::Object(members) = json!(page) else { unreachable!("a page is an object") };
    let mut members = BTreeMap::from_iter(members.into_iter().map(|(name, value)| (name, Member::Tree(value))));
    members.insert("items".into(), Member::Text(items));
    axum::Json(members).into_response()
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
