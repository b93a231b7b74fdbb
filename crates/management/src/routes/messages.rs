//! Publishing and getting messages.

use super::exchanges::real_name;
use crate::held::{self, Encoding, ItemText, Payload, properties};
use crate::http::{
    Error, JsonBody, Operation, Path, Query, Refusable, Reply, Requester, Result, bulk, document, extend, extract,
};
use axum::body::{Body, HttpBody};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use leveret_amqp091::wire::ReplyCode;
use leveret_api::{PayloadEncoding, lenient};
use leveret_broker::jobs::{Fetched, Published};
use leveret_broker::{Broker, Code, Publish, Refusal, Verdict, jobs};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};
use std::task::Poll;

/// Room for a message of 16 MiB in base64.
const PUBLISH_BYTES_MAX: usize = 24 << 20;
const PROPERTIES_BYTES_MAX: usize = 1 << 20;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::post("/api/exchanges/{vhost}/{name}/publish", publish)
            .summary("Publish a message. The reply comes once it is safe, and says whether it was `routed`")
            .query::<PublishQuery>()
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

#[derive(Deserialize, JsonSchema)]
struct PublishQuery {
    /// Adds `outcome`: `queued`, `delayed`, `delayed_without_route`, `duplicate`, `cancelled`, `nothing_to_cancel` or
    /// `unroutable`
    report: Option<bool>,
}

async fn publish(
    requester: Requester,
    Path((vhost, name)): Path<(String, String)>,
    Query(query): Query<PublishQuery>,
    body: Body,
) -> Reply {
    let _turn = requester.app.bulk.enter_for(body.size_hint().upper()).await?;
    let message = extract::parse(&extract::read_body(body, PUBLISH_BYTES_MAX).await?)?;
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
    let outcome = published.map_err(|refusal| match refusal.code {
        Code::NotFound => Error::missing("exchange_not_found"),
        Code::ResourceError => refusal.into(),
        code => Error::bad_request(format!("{} {}", ReplyCode::from(code) as u16, amqp_text(&refusal))),
    })?;
    let mut reply = json!({"routed": outcome.is_routed()});
    if query.report == Some(true) {
        reply["outcome"] = json!(outcome);
    }
    Ok(document(reply))
}

/// A consumer gets a message's properties in one frame, so they must fit in one.
pub fn check_fits_frame(properties: &[u8], frame_max: usize) -> Refusable<()> {
    if properties.len() > frame_max {
        let reason = format!("the properties are larger than frame_max, {frame_max} bytes");
        return Err(Refusal { code: Code::PreconditionFailed, reason });
    }
    Ok(())
}

/// As [`check_fits_frame`], with the broker's `frame_max`.
pub async fn check_properties_size(requester: &Requester, properties: &[u8]) -> Result<Refusable<()>> {
    let frame_max = requester.app.ask(|engine| engine.sessions.config.frame_max).await?;
    Ok(check_fits_frame(properties, frame_max as usize))
}

/// A refusal as AMQP would word it, which is how RabbitMQ reports some over HTTP.
fn amqp_text(refusal: &Refusal) -> String {
    format!("{} - {refusal}", ReplyCode::from(refusal.code).name())
}

/// Publishes a message, and returns what became of it, once it would survive a power cut.
pub async fn send(
    requester: &Requester,
    vhost: String,
    exchange: String,
    routing_key: String,
    properties: Vec<u8>,
    body: Vec<u8>,
) -> Result<Refusable<Published>> {
    let caller = requester.caller.clone();
    if let Err(refusal) = check_properties_size(requester, &properties).await? {
        return Ok(Err(refusal));
    }
    let mut gate = jobs::PublicationGate::default();
    let begin = move |broker: &mut Broker| {
        let (who, exchange, routing_key) =
            (caller.in_vhost(broker, &vhost)?, exchange.as_bytes(), routing_key.as_bytes());
        let publish =
            Publish { exchange, routing_key, properties: &properties, body: &body, original: &[], is_mandatory: false };
        match gate.is_open(broker, &who, publish) {
            true => Poll::Ready(jobs::begin_publication(broker, who, publish)),
            false => Poll::Pending,
        }
    };
    requester.app.run_when(begin, jobs::poll_publication).await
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
        GetAckMode::AckRequeueTrue | GetAckMode::RejectRequeueTrue => Verdict::PutBack,
        GetAckMode::AckRequeueFalse => Verdict::Acknowledge,
        GetAckMode::RejectRequeueFalse => Verdict::Reject,
    };
    let turn = requester.app.bulk.enter().await?;
    let fetched = fetch(&requester, vhost, name, request.count, mode).await?;
    let is_large = fetched.iter().map(|it| it.message.footprint()).sum::<u64>() > bulk::SMALL_BYTES;
    let items = fetched.into_iter().map(move |Fetched { message, redelivered, message_count }| {
        let payload = Payload::new(&message, request.encoding, request.truncate);
        let mut item = json!(held::content(&payload));
        extend(&mut item, json!({"redelivered": redelivered, "message_count": message_count}));
        ItemText::new(item, Some(payload))
    });
    Ok(held::items_reply(&requester, is_large.then_some(turn), None, items))
}

/// Takes messages from a queue, and returns once their removal or return would survive a power cut.
pub async fn fetch(
    requester: &Requester,
    vhost: String,
    queue: String,
    count: usize,
    mode: Verdict,
) -> Result<Vec<Fetched>> {
    let caller = requester.caller.clone();
    let begin = move |broker: &mut Broker| {
        let who = caller.in_vhost(broker, &vhost)?;
        jobs::begin_fetch(broker, &who, &queue, count, mode)
    };
    let outcome = requester.app.run_to_end(begin, jobs::poll_fetch).await?;
    outcome.map_err(|refusal| match refusal.code {
        Code::NotFound => Error::missing("queue_not_found"),
        Code::AccessRefused => Error::not_authorised(amqp_text(&refusal)),
        _ => refusal.into(),
    })
}
