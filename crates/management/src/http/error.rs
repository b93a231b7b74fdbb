//! Failures, with RabbitMQ's status codes and bodies.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use leveret_engine::Refusal;
use leveret_wire::ReplyCode;
use serde::Serialize;
use utoipa::ToSchema;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Serialize, ToSchema)]
pub struct Error {
    #[serde(skip)]
    pub status: StatusCode,
    error: &'static str,
    reason: String,
    /// The cause, where RabbitMQ's `reason` does not name it.
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    /// The cluster has no leader, or has just changed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    no_leader: Option<bool>,
}

impl Error {
    pub fn new(status: StatusCode, error: &'static str, reason: impl Into<String>) -> Self {
        Self { status, error, reason: reason.into(), detail: None, no_leader: None }
    }

    pub fn bad_request(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", reason)
    }

    pub fn not_authorised(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "not_authorised", reason)
    }

    /// What the path names does not exist.
    pub fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "Object Not Found", "Not Found")
    }

    /// Something that a `PUT` or a `POST` needs does not exist.
    pub fn missing(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", reason)
    }

    pub fn unavailable(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "service_unavailable", reason)
    }

    pub fn stopping() -> Self {
        Self::unavailable("the broker is stopping")
    }

    pub fn no_leader(reason: impl Into<String>) -> Self {
        Self { no_leader: Some(true), ..Self::unavailable(reason) }
    }

    pub fn because(self, detail: impl ToString) -> Self {
        Self { detail: Some(detail.to_string()), ..self }
    }

    pub fn cause(&self) -> &str {
        self.detail.as_ref().unwrap_or(&self.reason)
    }
}

impl From<Refusal> for Error {
    fn from(Refusal { code, reason }: Refusal) -> Self {
        match code {
            ReplyCode::NotFound => Self::missing(reason),
            ReplyCode::AccessRefused | ReplyCode::NotAllowed => Self::not_authorised("Access refused.").because(reason),
            ReplyCode::ResourceError | ReplyCode::InternalError => Self::unavailable(reason),
            _ => Self::bad_request(reason),
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}
