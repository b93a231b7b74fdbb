//! Messages on one connection. No call loses or tears one by being cancelled.

use super::message::Answer;
use super::wire;
use crate::Stream;
use bytes::{BufMut, Bytes, BytesMut};
use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, ErrorKind};
use tokio_util::codec::{Framed, LengthDelimitedCodec};

const LENGTH_BYTES: usize = size_of::<u32>();
/// The largest message that is read until the peer has proved the key.
const STRANGER_BYTES_MAX: usize = 256;
/// A write buffer larger than this is not kept for the next message.
const BUFFER_BYTES_KEPT: usize = 4 << 20;

pub(crate) struct PeerLink(Framed<Box<dyn Stream>, LengthDelimitedCodec>);

impl PeerLink {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self(LengthDelimitedCodec::builder().max_frame_length(STRANGER_BYTES_MAX).new_framed(stream))
    }

    /// Lifts the limit on the size of messages.
    pub fn trust(&mut self) {
        self.0.codec_mut().set_max_frame_length(u32::MAX as usize);
    }

    /// Buffers `message` until the next flush, and returns its size.
    pub fn queue(&mut self, message: &impl Serialize) -> usize {
        let buffer = self.0.write_buffer_mut();
        let start = buffer.len() + LENGTH_BYTES;
        buffer.put_u32(0);
        wire::write(&mut buffer.writer(), message);
        let length = buffer.len() - start;
        let prefix = u32::try_from(length).expect("a batch is far smaller than 4 GiB").to_be_bytes();
        buffer[start - LENGTH_BYTES..start].copy_from_slice(&prefix);
        length
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        let is_large = self.0.write_buffer().len() > BUFFER_BYTES_KEPT;
        SinkExt::<Bytes>::flush(&mut self.0).await?;
        if is_large {
            *self.0.write_buffer_mut() = BytesMut::new();
        }
        Ok(())
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.queue(message);
        self.flush().await
    }

    pub async fn send_bytes(&mut self, message: Bytes) -> io::Result<()> {
        self.0.send(message).await
    }

    pub async fn receive_bytes(&mut self) -> io::Result<BytesMut> {
        // Messages have lengths, so it makes no difference whether TLS was ended in good order.
        let is_open = |next: &io::Result<_>| !matches!(next, Err(error) if error.kind() == ErrorKind::UnexpectedEof);
        let closed = || io::Error::new(ErrorKind::UnexpectedEof, "it closed the connection");
        self.0.next().await.filter(is_open).ok_or_else(closed)?
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        wire::decode(&self.receive_bytes().await?)
    }

    /// Receives an [`Answer`], and turns a refusal into an error.
    pub async fn receive_answer<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.receive::<Answer<T>>().await?.map_err(io::Error::other)
    }

    /// Call this only if the peer has sent nothing after its last message, since buffered input is lost.
    pub fn into_stream(self) -> Box<dyn Stream> {
        self.0.into_inner()
    }
}
