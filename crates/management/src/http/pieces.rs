//! A JSON reply that is sent piece by piece, so that its length costs no memory.

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use serde_json::Value as Json;
use std::io::{self, ErrorKind};
use std::mem;
use tokio::sync::mpsc;
use tokio::task;

const PIECE_BYTES: usize = 64 << 10;

struct Piece {
    bytes: Vec<u8>,
    is_last: bool,
}

/// Its methods yield `None` once the client has gone. If it is dropped unfinished, the connection breaks, so that a part
/// cannot pass for the whole.
pub struct PiecemealBody {
    pieces: mpsc::Sender<Piece>,
    pending: Vec<u8>,
}

impl PiecemealBody {
    pub fn begin() -> (Self, Response) {
        let (pieces, received) = mpsc::channel::<Piece>(1);
        let stream = stream::unfold(Some(received), async |received| {
            let mut received = received?;
            Some(match received.recv().await {
                Some(Piece { bytes, is_last }) => (Ok(bytes), (!is_last).then_some(received)),
                None => (Err(io::Error::from(ErrorKind::UnexpectedEof)), None),
            })
        });
        let reply = ([(header::CONTENT_TYPE, "application/json")], Body::from_stream(stream)).into_response();
        (Self { pieces, pending: Vec::new() }, reply)
    }

    /// For the little that stands between values.
    pub fn punctuate(&mut self, text: &str) {
        self.pending.extend_from_slice(text.as_bytes());
    }

    pub async fn write(&mut self, value: Json) -> Option<()> {
        serde_json::to_writer(&mut self.pending, &value).expect("a Vec accepts every write");
        drop(value);
        if self.pending.len() >= PIECE_BYTES {
            self.pieces.send(Piece { bytes: mem::take(&mut self.pending), is_last: false }).await.ok()?;
        }
        task::coop::consume_budget().await;
        Some(())
    }

    pub async fn finish(self) -> Option<()> {
        self.pieces.send(Piece { bytes: self.pending, is_last: true }).await.ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use axum::body::to_bytes;

    #[tokio::test]
    async fn only_a_finished_body_ends_well() {
        for is_finished in [true, false] {
            let (mut body, reply) = PiecemealBody::begin();
            tokio::spawn(async move {
                body.write("a".repeat(PIECE_BYTES).into()).await?;
                if is_finished { body.finish().await } else { None }
            });
            let read = to_bytes(reply.into_body(), usize::MAX).await;
            assert_eq!(read.ok().map(|bytes| bytes.len()), is_finished.then_some(PIECE_BYTES + 2));
        }
    }
}
