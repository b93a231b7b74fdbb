//! Messages on one connection. No call loses or tears one by being cancelled.

use super::message::Answer;
use super::wire;
use crate::Stream;
use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::VecDeque;
use std::io::{self, Cursor, ErrorKind};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

const LENGTH_BYTES: usize = size_of::<u32>();
/// The largest message that is read until the peer has proved the key.
const STRANGER_BYTES_MAX: usize = 256;
/// Records of this size are sent from where they lie, and not copied for each follower.
const SHARED_BYTES_MIN: usize = 256 << 10;

pub(crate) struct PeerLink {
    input: FramedRead<Box<dyn Stream>, LengthDelimitedCodec>,
    unsent: VecDeque<Bytes>,
}

/// The encoding of a message, less the large buffers that it shares.
struct Encoding<'a> {
    own: Vec<u8>,
    shareable: &'a [Bytes],
    /// Each after the place in `own` at which it belongs.
    shared: Vec<(usize, Bytes)>,
}

impl io::Write for Encoding<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let candidates = if bytes.len() >= SHARED_BYTES_MIN { self.shareable } else { &[] };
        match candidates.iter().find(|whole| whole.as_ptr_range() == bytes.as_ptr_range()) {
            Some(whole) => self.shared.push((self.own.len(), whole.clone())),
            None => self.own.extend_from_slice(bytes),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn prefix(length: usize) -> [u8; LENGTH_BYTES] {
    u32::try_from(length).expect("a batch is far smaller than 4 GiB").to_be_bytes()
}

impl PeerLink {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        let input = LengthDelimitedCodec::builder().max_frame_length(STRANGER_BYTES_MAX).new_read(stream);
        Self { input, unsent: VecDeque::new() }
    }

    /// Lifts the limit on the size of messages.
    pub fn trust(&mut self) {
        self.input.decoder_mut().set_max_frame_length(u32::MAX as usize);
    }

    /// Keeps `message` until the next flush, and returns its size. `shareable` are buffers that it may contain.
    pub fn queue(&mut self, message: &impl Serialize, shareable: &[Bytes]) -> usize {
        let mut encoding = Encoding { own: vec![0; LENGTH_BYTES], shareable, shared: Vec::new() };
        wire::write(&mut encoding, message);
        let Encoding { mut own, shared, .. } = encoding;
        let length = own.len() - LENGTH_BYTES + shared.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
        own[..LENGTH_BYTES].copy_from_slice(&prefix(length));
        let (own, mut start) = (Bytes::from(own), 0);
        for (end, bytes) in shared {
            self.unsent.extend([own.slice(start..end), bytes]);
            start = end;
        }
        self.unsent.push_back(own.slice(start..));
        length
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        while let Some(piece) = self.unsent.front_mut() {
            self.input.get_mut().write_all_buf(piece).await?;
            self.unsent.pop_front();
        }
        self.input.get_mut().flush().await
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.queue(message, &[]);
        self.flush().await
    }

    pub async fn send_bytes(&mut self, message: Bytes) -> io::Result<()> {
        self.unsent.push_back([&prefix(message.len())[..], &message].concat().into());
        self.flush().await
    }

    pub async fn receive_bytes(&mut self) -> io::Result<BytesMut> {
        // Messages have lengths, so it makes no difference whether TLS was ended in good order.
        let is_open = |next: &io::Result<_>| !matches!(next, Err(error) if error.kind() == ErrorKind::UnexpectedEof);
        let closed = || io::Error::new(ErrorKind::UnexpectedEof, "it closed the connection");
        self.input.next().await.filter(is_open).ok_or_else(closed)?
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        wire::decode(&self.receive_bytes().await?)
    }

    /// Receives an [`Answer`], and turns a refusal into an error.
    pub async fn receive_answer<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.receive::<Answer<T>>().await?.map_err(io::Error::other)
    }

    /// The bytes that follow the last message. It is the link's own stream, unless some have been read already.
    pub fn into_stream(mut self) -> Box<dyn Stream> {
        let (early, stream) = (self.input.read_buffer_mut().split(), self.input.into_inner());
        if early.is_empty() {
            return stream;
        }
        let (reader, writer) = tokio::io::split(stream);
        Box::new(tokio::io::join(Cursor::new(early).chain(reader), writer))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn bytes_that_come_with_the_last_message_are_kept() {
        let (near, far) = tokio::io::duplex(64);
        let (mut near, mut far) = (PeerLink::new(Box::new(near)), PeerLink::new(Box::new(far)));
        far.send(&7_u8).await.unwrap();
        far.into_stream().write_all(b"a nack").await.unwrap();
        assert_eq!(near.receive::<u8>().await.unwrap(), 7);
        let mut rest = Vec::new();
        near.into_stream().read_to_end(&mut rest).await.unwrap();
        assert_eq!(rest, b"a nack");
    }
}
