//! Messages as JSON text. A payload is encoded piece by piece as the socket takes it, so it is in memory only once.

use crate::http::{PiecemealBody, Requester, bulk::BulkTurn};
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use leveret_api::PayloadEncoding;
use leveret_store::Message;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

/// A body of this size stays text, however JSON must escape it.
const SHORT_BYTES: usize = 64;
/// A multiple of three, so that base64 pads only the last piece.
const PIECE_BYTES: usize = 24 << 10;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    /// Text if the payload is UTF-8 with few control characters, else base64
    Auto,
    Base64,
}

/// The part of a message's body that is shown.
pub struct Payload {
    pub message: Message,
    pub encoding: PayloadEncoding,
    length: usize,
}

impl Payload {
    pub fn new(message: &Message, encoding: Encoding, truncate: Option<usize>) -> Self {
        let body = message.parts().body;
        let shown = &body[..body.len().min(truncate.unwrap_or(usize::MAX))];
        let is_text = encoding == Encoding::Auto && str::from_utf8(shown).is_ok() && !swells(shown);
        let encoding = if is_text { PayloadEncoding::String } else { PayloadEncoding::Base64 };
        Self { message: message.clone(), encoding, length: shown.len() }
    }

    async fn write(&self, body: &mut PiecemealBody) -> Option<()> {
        let shown = &self.message.parts().body[..self.length];
        match self.encoding {
            PayloadEncoding::Base64 => {
                for piece in shown.chunks(PIECE_BYTES) {
                    body.write_text(&BASE64_STANDARD.encode(piece)).await?;
                }
            }
            PayloadEncoding::String => {
                let mut rest = str::from_utf8(shown).expect("it was checked");
                while !rest.is_empty() {
                    let piece;
                    (piece, rest) =
                        (PIECE_BYTES..rest.len()).find_map(|at| rest.split_at_checked(at)).unwrap_or((rest, ""));
                    let quoted = Json::from(piece).to_string();
                    body.write_text(&quoted[1..quoted.len() - 1]).await?;
                }
            }
        }
        Some(())
    }
}

/// Whether control characters, which take six bytes each in JSON, would more than double the size.
fn swells(text: &[u8]) -> bool {
    let controls = || text.iter().filter(|it| **it < b' ' && !it.is_ascii_whitespace()).count();
    text.len() > SHORT_BYTES && 5 * controls() > text.len()
}

/// An item of a list, as text around its payload. As a tree, its headers could take fifty times their size.
pub struct ItemText {
    around: [String; 2],
    payload: Option<Payload>,
}

impl ItemText {
    /// With a `payload`, `item` has an empty field of that name.
    pub fn new(item: impl Serialize, payload: Option<Payload>) -> Self {
        let around =
            if payload.is_some() { around_empty(json!(item), "payload") } else { [json!(item).to_string(), "".into()] };
        Self { around, payload }
    }

    /// About its length in the reply.
    pub fn bytes(&self) -> u64 {
        let payload_bytes = self.payload.as_ref().map_or(0, |it| match it.encoding {
            PayloadEncoding::String => it.length,
            PayloadEncoding::Base64 => it.length.div_ceil(3) * 4,
        });
        (self.around[0].len() + payload_bytes + self.around[1].len()) as u64
    }
}

/// The text of an object, cut between the quotes or the brackets of an empty field.
fn around_empty(object: Json, field: &str) -> [String; 2] {
    let Json::Object(members) = object else { unreachable!("it has a field") };
    let (later, earlier): (Map<_, _>, Map<_, _>) = members.into_iter().partition(|(key, _)| key.as_str() > field);
    let mut before = Json::Object(earlier).to_string();
    let mut after = before.split_off(before.len() - 2);
    if !later.is_empty() {
        after.replace_range(1.., &Json::Object(later).to_string().replacen('{', ",", 1));
    }
    [before, after]
}

/// A reply with an array of `items`, by itself or as the empty `items` of a `page`. The turn lasts until it is sent.
pub fn items_reply(
    requester: &Requester,
    turn: Option<BulkTurn>,
    page: Option<Json>,
    items: impl Iterator<Item = ItemText> + Send + 'static,
) -> Response {
    let [start, end] = page.map_or_else(|| ["[".into(), "]".into()], |page| around_empty(page, "items"));
    let ((mut body, reply), share) = (PiecemealBody::begin(), requester.share.clone());
    tokio::spawn(async move {
        let _kept = (turn, share);
        body.punctuate(&start);
        for (index, ItemText { around: [before, after], payload }) in items.enumerate() {
            body.punctuate(if index == 0 { "" } else { "," });
            body.punctuate(&before);
            if let Some(payload) = payload {
                payload.write(&mut body).await?;
            }
            body.write_text(&after).await?;
        }
        body.punctuate(&end);
        body.finish().await
    });
    reply
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn object_is_cut_inside_its_own_field_wherever_that_stands() {
        let nested = json!({"a": {"payload": ""}, "payload": "", "z": {"payload": ""}});
        assert_eq!(around_empty(nested, "payload"), [r#"{"a":{"payload":""},"payload":""#, r#"","z":{"payload":""}}"#]);
        assert_eq!(around_empty(json!({"items": []}), "items"), [r#"{"items":["#, "]}"]);
    }
}
