//! Publishing and getting messages.

use super::exchanges::real_name;
use super::extract::{self, JsonBody, Path};
use super::view::extend;
use super::{Error, Reply, Result, Routes, Session, document, properties};
use crate::json;
use axum::http::header;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use leveret_engine::admin::{AckMode, Fetched};
use leveret_engine::{Engine, Refusal};
use leveret_store::Message;
use leveret_wire::ReplyCode;
use serde::{Deserialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};
use utoipa::ToSchema;
use utoipa_axum::routes;

/// Room for a message of 16 MiB in base64.
const PUBLISH_BYTES_MAX: usize = 24 << 20;
const PROPERTIES_BYTES_MAX: usize = 1 << 20;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(publish)).routes(routes!(get))
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum PayloadEncoding {
    String,
    Base64,
}

#[derive(Deserialize, ToSchema)]
struct NewMessage {
    routing_key: String,
    #[schema(value_type = Object)]
    properties: Box<RawValue>,
    payload: String,
    payload_encoding: PayloadEncoding,
}

/// Publish a message. The reply comes once it is safe, and says whether it was `routed`
#[utoipa::path(post, path = "/api/exchanges/{vhost}/{name}/publish", request_body = NewMessage)]
async fn publish(
    session: Session,
    Path((vhost, name)): Path<(String, String)>,
    JsonBody(message): JsonBody<NewMessage, PUBLISH_BYTES_MAX>,
) -> Reply {
    session.enter(&vhost).await?;
    let NewMessage { routing_key, properties, mut payload, payload_encoding } = message;
    if properties.get().len() > PROPERTIES_BYTES_MAX {
        return Err(Error::bad_request(format!("properties: at most {PROPERTIES_BYTES_MAX} bytes of JSON")));
    }
    let properties = properties::encode(properties.get())?;
    let body = match payload_encoding {
        PayloadEncoding::String => payload.into_bytes(),
        PayloadEncoding::Base64 => {
            // The `base64` command breaks its output into lines.
            payload.retain(|character| !character.is_ascii_whitespace());
            BASE64_STANDARD
                .decode(payload)
                .map_err(|error| Error::bad_request(format!("payload: not base64: {error}")))?
        }
    };
    let published = send(&session, vhost, (real_name(name), routing_key), properties, body).await?;
    let routed = published.map_err(|refusal| match refusal.code {
        ReplyCode::NotFound => Error::missing("exchange_not_found"),
        ReplyCode::ResourceError => refusal.into(),
        code => Error::bad_request(format!("{} {refusal}", code as u16)),
    })?;
    Ok(document(json!({"routed": routed})))
}

/// Returns whether the message was routed, once it would survive a power cut.
pub async fn send(
    session: &Session,
    vhost: String,
    (exchange, routing_key): (String, String),
    properties: Vec<u8>,
    body: Vec<u8>,
) -> Result<std::result::Result<bool, Refusal>> {
    let caller = session.caller.clone();
    let begin = move |engine: &mut Engine| {
        engine.begin_publication(&caller, &vhost, (&exchange, &routing_key), &properties, &body)
    };
    session.app.see_through(begin, Engine::poll_publication).await
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Settlement {
    AckRequeueTrue,
    RejectRequeueTrue,
    AckRequeueFalse,
    RejectRequeueFalse,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    /// Text if the payload is UTF-8, else base64
    Auto,
    Base64,
}

#[derive(Deserialize, ToSchema)]
struct Wanted {
    #[serde(deserialize_with = "extract::scalar")]
    count: usize,
    ackmode: Settlement,
    encoding: Encoding,
    /// Shortens each payload to this many bytes
    #[serde(default, deserialize_with = "extract::scalar")]
    truncate: Option<usize>,
}

/// Take messages from the head of a queue, and put them back or not
#[utoipa::path(post, path = "/api/queues/{vhost}/{name}/get", request_body = Wanted)]
async fn get(
    session: Session,
    Path((vhost, name)): Path<(String, String)>,
    JsonBody(wanted): JsonBody<Wanted>,
) -> Reply {
    session.enter(&vhost).await?;
    let mode = match wanted.ackmode {
        Settlement::AckRequeueTrue | Settlement::RejectRequeueTrue => AckMode::PutBack,
        Settlement::AckRequeueFalse => AckMode::Acknowledge,
        Settlement::RejectRequeueFalse => AckMode::Reject,
    };
    let fetched = fetch(&session, vhost, name, wanted.count, mode).await?;
    let rendering = tokio::task::spawn_blocking(move || {
        let items = fetched.into_iter().map(|Fetched { message, redelivered, message_count }| {
            let mut item = render(&message, wanted.encoding, wanted.truncate);
            extend(&mut item, json!({"redelivered": redelivered, "message_count": message_count}));
            item
        });
        let mut text = serde_json::Serializer::new(Vec::new());
        text.collect_seq(items).expect("a Vec accepts every write");
        text.into_inner()
    });
    Ok(([(header::CONTENT_TYPE, "application/json")], rendering.await.map_err(|_| Error::stopping())?).into_response())
}

/// Returns once the messages' fate would survive a power cut.
pub async fn fetch(
    session: &Session,
    vhost: String,
    queue: String,
    count: usize,
    mode: AckMode,
) -> Result<Vec<Fetched>> {
    let caller = session.caller.clone();
    let begin = move |engine: &mut Engine| engine.begin_fetch(&caller, &vhost, &queue, count, mode);
    let outcome = session.app.see_through(begin, Engine::poll_fetch).await?;
    outcome.map_err(|refusal| match refusal.code {
        ReplyCode::NotFound => Error::missing("queue_not_found"),
        ReplyCode::AccessRefused => Error::not_authorised(refusal.to_string()),
        _ => refusal.into(),
    })
}

pub fn render(message: &Message, encoding: Encoding, truncate: Option<usize>) -> Json {
    let parts = message.parts();
    let shown = &parts.body[..parts.body.len().min(truncate.unwrap_or(usize::MAX))];
    let (payload, payload_encoding) = match str::from_utf8(shown) {
        Ok(text) if encoding == Encoding::Auto => (text.into(), "string"),
        _ => (BASE64_STANDARD.encode(shown), "base64"),
    };
    json!({
        "exchange": json::from_text(parts.exchange),
        "routing_key": json::from_text(parts.routing_key),
        "properties": properties::render(parts.properties),
        "payload": payload,
        "payload_encoding": payload_encoding,
        "payload_bytes": parts.body.len(),
    })
}
