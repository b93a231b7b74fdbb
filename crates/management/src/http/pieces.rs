//! A JSON reply that is sent piece by piece, so that its length costs no memory.

use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use serde_json::Value as Json;
use std::io::{self, ErrorKind};
use std::mem;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task;

const PIECE_BYTES: usize = 64 << 10;
/// No further value is rendered while the socket has yet to take this much.
const UNSENT_BYTES_MAX: usize = 4 * PIECE_BYTES;

struct Piece {
    bytes: Vec<u8>,
    is_last: bool,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Its methods yield `None` once the client has gone. If it is dropped unfinished, the connection breaks, so that a part
/// cannot pass for the whole.
pub struct PiecemealBody {
    pieces: mpsc::Sender<Piece>,
    room: Arc<Semaphore>,
    pending: Vec<u8>,
}

impl PiecemealBody {
    pub fn begin() -> (Self, Response) {
        let (pieces, received) = mpsc::channel::<Piece>(1);
        let stream = stream::unfold(Some(received), async |received| {
            let mut received = received?;
            Some(match received.recv().await {
                Some(piece @ Piece { is_last, .. }) => (Ok(Bytes::from_owner(piece)), (!is_last).then_some(received)),
                None => (Err(io::Error::from(ErrorKind::UnexpectedEof)), None),
            })
        });
        let reply = ([(header::CONTENT_TYPE, "application/json")], Body::from_stream(stream)).into_response();
        (Self { pieces, room: Semaphore::new(UNSENT_BYTES_MAX).into(), pending: Vec::new() }, reply)
    }

    /// For the little that stands between values.
    pub fn punctuate(&mut self, text: &str) {
        self.pending.extend_from_slice(text.as_bytes());
    }

    pub async fn write(&mut self, value: Json) -> Option<()> {
        serde_json::to_writer(&mut self.pending, &value).expect("a Vec accepts every write");
        drop(value);
        self.write_text("").await
    }

    pub async fn write_text(&mut self, text: &str) -> Option<()> {
        self.punctuate(text);
        if self.pending.len() >= PIECE_BYTES {
            self.send(false).await?;
            drop(self.room.acquire().await);
        }
        task::coop::consume_budget().await;
        Some(())
    }

    pub async fn finish(mut self) -> Option<()> {
        self.send(true).await
    }

    async fn send(&mut self, is_last: bool) -> Option<()> {
        let mut bytes = mem::take(&mut self.pending);
        bytes.shrink_to_fit();
        let room = self.room.clone().acquire_many_owned(bytes.len().min(UNSENT_BYTES_MAX) as u32).await.ok()?;
        self.pieces.send(Piece { bytes, is_last, _room: room }).await.ok()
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
