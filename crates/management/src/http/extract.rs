//! Paths, queries and bodies, refused with the API's own error body and read as leniently as RabbitMQ reads them.

use super::error::{Error, Result};
use super::query;
use crate::json;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use futures_util::TryStreamExt;
use leveret_codec::TableBuf;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value as Json};
use std::time::Duration;

const BODY_BYTES_MAX: usize = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Path<T>(pub T);

/// The path of a list that may be narrowed to one virtual host.
#[derive(Deserialize)]
pub struct VhostPath {
    pub vhost: Option<String>,
}

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|rejection| Error::bad_request(rejection.body_text()))
    }
}

pub struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let parsed = query::parse(parts.uri.query().unwrap_or_default());
        parsed.map(Self).map_err(|cause| Error::bad_request(format!("invalid query: {cause}")))
    }
}

/// A JSON object, whatever the content type says. An empty body is `{}`.
pub struct JsonBody<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        parse(&read_body(request.into_body(), BODY_BYTES_MAX).await?).map(Self)
    }
}

pub async fn read_body(body: Body, bytes_max: usize) -> Result<Bytes> {
    let too_large = || {
        let reason = format!("the body of this request is at most {bytes_max} bytes long");
        Error::new(StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large", reason)
    };
    if body.size_hint().lower() > bytes_max as u64 {
        return Err(too_large());
    }
    // Gathering the pieces first would hold the body twice.
    let (mut bytes, mut pieces) = (Vec::with_capacity(body.size_hint().lower() as usize), body.into_data_stream());
    let read = async {
        while let Some(piece) = pieces.try_next().await.map_err(|error| too_large().because(error))? {
            if bytes.len() + piece.len() > bytes_max {
                return Err(too_large());
            }
            bytes.extend_from_slice(&piece);
        }
        Ok(bytes.into())
    };
    match tokio::time::timeout(BODY_TIMEOUT, read).await {
        Ok(read) => read,
        Err(_) => Err(Error::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", "the body did not arrive in time")),
    }
}

/// Reads a JSON object. An error names the field.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let not_json = || Error::bad_request("not_json");
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let text = match text.trim_ascii_start() {
        [] => b"{}",
        [b'{', ..] => text,
        _ => return Err(not_json().because("the body must be a JSON object")),
    };
    let (text, _) = json::without_repeats(text).map_err(|error| not_json().because(error))?;
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&text))
        .map_err(|error| Error::bad_request(error.to_string()))
}

/// RabbitMQ writes an empty object as `[]` in places, and so clients send that back.
pub fn object<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Map<String, Json>, D::Error> {
    match Json::deserialize(from)? {
        Json::Null => Ok(Map::new()),
        Json::Array(items) if items.is_empty() => Ok(Map::new()),
        other => Map::deserialize(other).map_err(D::Error::custom),
    }
}

/// An [`object`] as an AMQP field table.
pub fn table<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<TableBuf, D::Error> {
    json::to_table(&object(from)?).map_err(D::Error::custom)
}

pub fn table_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object"})
}

/// A list of strings, or one string with commas.
pub fn tags<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Option<Vec<String>>, D::Error> {
    match Json::deserialize(from)? {
        Json::String(text) => {
            Ok(Some(text.split(',').map(str::trim).filter(|tag| !tag.is_empty()).map(String::from).collect()))
        }
        other => Option::deserialize(other).map_err(D::Error::custom),
    }
}
