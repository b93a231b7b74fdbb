//! Publishing and getting messages.

use super::exchanges::real_name;
use crate::held::Encoding;
use crate::held::{self, properties};
use crate::http::{Error, JsonBody, Operation, Path, Refusable, Reply, Requester, Result, document, extend};
use axum::http::header;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use leveret_api::{PayloadEncoding, lenient};
use leveret_engine::Engine;
use leveret_engine::admin::{AckMode, Fetched};
use leveret_wire::ReplyCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

/// Room for a message of 16 MiB in base64.
const PUBLISH_BYTES_MAX: usize = 24 << 20;
const PROPERTIES_BYTES_MAX: usize = 1 << 20;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::post("/api/exchanges/{vhost}/{name}/publish", publish)
            .summary("Publish a message. The reply comes once it is safe, and says whether it was `routed`")
            .body::<PublishBody>(),
        Operation::post("/api/queues/{vhost}/{name}/get", get)
            .summary("Take messages from the head of a queue, and put them back or not")
            .body::<GetBody>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct PublishBody {
    routing_key: String,
    #[schemars(with = "serde_json::Map<String, Json>")]
    properties: Box<RawValue>,
    payload: String,
    payload_encoding: PayloadEncoding,
}

async fn publish(
    requester: Requester,
    Path((vhost, name)): Path<(String, String)>,
    JsonBody(message): JsonBody<PublishBody, PUBLISH_BYTES_MAX>,
) -> Reply {
    requester.enter(&vhost).await?;
    let PublishBody { routing_key, properties, mut payload, payload_encoding } = message;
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
    let published = send(&requester, vhost, real_name(name), routing_key, properties, body).await?;
    let routed = published.map_err(|refusal| match refusal.code {
        ReplyCode::NotFound => Error::missing("exchange_not_found"),
        ReplyCode::ResourceError => refusal.into(),
        code => Error::bad_request(format!("{} {refusal}", code as u16)),
    })?;
    Ok(document(json!({"routed": routed})))
}

/// Publishes a message, and returns whether it was routed, once it would survive a power cut.
pub async fn send(
    requester: &Requester,
    vhost: String,
    exchange: String,
    routing_key: String,
    properties: Vec<u8>,
    body: Vec<u8>,
) -> Result<Refusable<bool>> {
    let caller = requester.caller.clone();
    let begin = move |engine: &mut Engine| {
        engine.begin_publication(&caller, &vhost, (&exchange, &routing_key), &properties, &body)
    };
    requester.app.run_to_end(begin, Engine::poll_publication).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum GetAckMode {
    AckRequeueTrue,
    RejectRequeueTrue,
    AckRequeueFalse,
    RejectRequeueFalse,
}

#[derive(Deserialize, JsonSchema)]
struct GetBody {
    #[serde(deserialize_with = "lenient::scalar")]
    count: usize,
    ackmode: GetAckMode,
    encoding: Encoding,
    /// Shortens each payload to this many bytes
    #[serde(default, deserialize_with = "lenient::scalar")]
    truncate: Option<usize>,
}

async fn get(
    requester: Requester,
    Path((vhost, name)): Path<(String, String)>,
    JsonBody(request): JsonBody<GetBody>,
) -> Reply {
    requester.enter(&vhost).await?;
    let mode = match request.ackmode {
        GetAckMode::AckRequeueTrue | GetAckMode::RejectRequeueTrue => AckMode::PutBack,
        GetAckMode::AckRequeueFalse => AckMode::Acknowledge,
        GetAckMode::RejectRequeueFalse => AckMode::Reject,
    };
    let fetched = fetch(&requester, vhost, name, request.count, mode).await?;
    let rendering = tokio::task::spawn_blocking(move || {
        let items = fetched.into_iter().map(|Fetched { message, redelivered, message_count }| {
            let mut item = json!(held::content(&message, request.encoding, request.truncate));
            extend(&mut item, json!({"redelivered": redelivered, "message_count": message_count}));
            item
        });
        let mut text = serde_json::Serializer::new(Vec::new());
        text.collect_seq(items).expect("a Vec accepts every write");
        text.into_inner()
    });
    Ok(([(header::CONTENT_TYPE, "application/json")], rendering.await.map_err(|_| Error::stopping())?).into_response())
}

/// Takes messages from a queue, and returns once their removal or return would survive a power cut.
pub async fn fetch(
    requester: &Requester,
    vhost: String,
    queue: String,
    count: usize,
    mode: AckMode,
) -> Result<Vec<Fetched>> {
    let caller = requester.caller.clone();
    let begin = move |engine: &mut Engine| engine.begin_fetch(&caller, &vhost, &queue, count, mode);
    let outcome = requester.app.run_to_end(begin, Engine::poll_fetch).await?;
    outcome.map_err(|refusal| match refusal.code {
        ReplyCode::NotFound => Error::missing("queue_not_found"),
        ReplyCode::AccessRefused => Error::not_authorised(refusal.to_string()),
        _ => refusal.into(),
    })
}
