//! A reply with a JSON array of any length.

use super::pieces::PiecemealBody;
use super::share::Share;
use axum::response::Response;
use serde_json::{Map, Value as Json};

/// Its methods yield `None` once the client has gone.
pub(super) struct ArrayBody {
    body: PiecemealBody,
    count: usize,
    _share: Share,
}

impl ArrayBody {
    /// With a `field`, the reply is an object that has the array under that name.
    pub fn begin(share: Share, field: Option<&str>) -> (Self, Response) {
        let (mut body, reply) = PiecemealBody::begin();
        body.punctuate(&field.map_or("[".into(), |name| format!(r#"{{"{name}":["#)));
        (Self { body, count: 0, _share: share }, reply)
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub async fn push(&mut self, item: Json) -> Option<()> {
        if self.count > 0 {
            self.body.punctuate(",");
        }
        self.count += 1;
        self.body.write(item).await
    }

    /// `beside` has the other fields of a reply that is an object.
    pub async fn finish(mut self, beside: Option<Json>) -> Option<()> {
        self.body.punctuate("]");
        if let Some(others) = beside {
            let comma = if others.as_object().is_some_and(Map::is_empty) { "" } else { "," };
            self.body.punctuate(&others.to_string().replacen('{', comma, 1));
        }
        self.body.finish().await
    }
}
