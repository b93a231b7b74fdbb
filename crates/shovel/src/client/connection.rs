//! Frames in both directions. Writing only fills a buffer, which [`Connection::exchange`] sends.

use crate::client::dial::Duplex;
use crate::client::error::{Error, Result};
use bytes::{BufMut, Bytes, BytesMut};
use leveret_amqp091::wire::Method;
use leveret_amqp091::wire::frame::{self, BASIC_CLASS, ContentHeader, Kind, Split};
use leveret_amqp091::wire::method::*;
use std::collections::VecDeque;
use std::io;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::{Instant, sleep_until, timeout};

pub const CHANNEL: u16 = 1;
pub(super) const FRAME_MAX: u32 = 128 << 10;
/// RabbitMQ sends properties in one frame, even if what it has added makes them too large for that.
const PAYLOAD_BYTES_MAX: usize = 2 * FRAME_MAX as usize;
const READ_BYTES: usize = 64 << 10;
const SILENT_HEARTBEATS_MAX: u32 = 3;
const REPLY_SUCCESS: u16 = 200;

pub struct Frame {
    pub kind: Kind,
    pub payload: Bytes,
}

impl Frame {
    pub fn method(&self) -> Result<Option<Method<'_>>> {
        (self.kind == Kind::Method).then(|| Method::parse(&self.payload)).transpose().map_err(Error::garbled)
    }

    pub fn header(&self) -> Result<ContentHeader<'_>> {
        let header = (self.kind == Kind::Header).then(|| ContentHeader::parse(&self.payload));
        header.ok_or_else(|| Error::garbled("a message has no header"))?.map_err(Error::garbled)
    }
}

pub struct Connection {
    reader: ReadHalf<Box<dyn Duplex>>,
    writer: WriteHalf<Box<dyn Duplex>>,
    input: BytesMut,
    /// What came while [`Self::call`] waited for its reply.
    passed_over: VecDeque<Frame>,
    pub(super) output: Vec<u8>,
    /// TLS may keep what it was given.
    needs_flush: bool,
    pub(super) frame_max: u32,
    pub(super) heartbeat: Option<Duration>,
    /// How long a reply may take.
    patience: Duration,
    heard_at: Instant,
    beat_at: Instant,
}

impl Connection {
    pub(super) fn new(stream: Box<dyn Duplex>, patience: Duration) -> Self {
        let ((reader, writer), now) = (tokio::io::split(stream), Instant::now());
        let (input, passed_over, output, needs_flush, heartbeat) = Default::default();
        let frame_max = FRAME_MAX;
        Self {
            reader,
            writer,
            input,
            passed_over,
            output,
            needs_flush,
            frame_max,
            heartbeat,
            patience,
            heard_at: now,
            beat_at: now,
        }
    }

    pub fn send(&mut self, method: impl Arguments) {
        method.write(CHANNEL, &mut self.output);
    }

    pub fn send_header(&mut self, body_bytes: u64, properties: &[u8]) {
        ContentHeader { class: BASIC_CLASS, body_bytes, properties }.write(CHANNEL, &mut self.output);
    }

    pub fn send_body(&mut self, part: &[u8]) {
        for piece in part.chunks(self.frame_max as usize - frame::OVERHEAD_BYTES) {
            frame::write(&mut self.output, Kind::Body, CHANNEL, |out| out.extend_from_slice(piece));
        }
    }

    pub fn unsent_bytes(&self) -> usize {
        self.output.len()
    }

    /// The next frame of those that have arrived. The broker's closing of the channel or the connection is an error.
    pub fn take_frame(&mut self) -> Result<Option<Frame>> {
        self.passed_over.pop_front().map_or_else(|| self.split_frame(), |frame| Ok(Some(frame)))
    }

    fn split_frame(&mut self) -> Result<Option<Frame>> {
        loop {
            let Split::Whole(whole) = frame::split(&self.input, PAYLOAD_BYTES_MAX).map_err(Error::garbled)? else {
                return Ok(None);
            };
            let (kind, length) = (whole.kind, whole.payload.len());
            let bytes = self.input.split_to(length + frame::OVERHEAD_BYTES).freeze();
            let frame = Frame { kind, payload: bytes.slice(frame::HEAD_BYTES..frame::HEAD_BYTES + length) };
            match frame.method()? {
                Some(Method::ConnectionClose(it)) => {
                    return Err(Error::Closed(String::from_utf8_lossy(it.text).into()));
                }
                Some(Method::ChannelClose(ChannelClose { code, text, .. })) => {
                    self.passed_over.clear();
                    self.send(ChannelCloseOk {});
                    return Err(Error::Refused { code, text: String::from_utf8_lossy(text).into() });
                }
                None if kind == Kind::Heartbeat => {}
                _ => return Ok(Some(frame)),
            }
        }
    }

    /// Waits until something has been written, or read if it `reads`, or a heartbeat is due. It may be cancelled.
    pub async fn exchange(&mut self, reads: bool) -> Result {
        let (writes, writer, output) = (self.needs_flush || !self.output.is_empty(), &mut self.writer, &self.output);
        let write =
            async { if output.is_empty() { writer.flush().await.map(|()| 0) } else { writer.write(output).await } };
        // Filling all of the buffer would make it double each time.
        self.input.reserve(READ_BYTES);
        let mut room = (&mut self.input).limit(READ_BYTES);
        tokio::select! {
            written = write, if writes => {
                let written = written?;
                self.output.drain(..written);
                self.needs_flush = written > 0;
            }
            read = self.reader.read_buf(&mut room), if reads => match read {
                Ok(1..) => self.heard_at = Instant::now(),
                Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error.into()),
                _ => return Err(Error::HungUp),
            },
            () = sleep_until(self.beat_at), if self.heartbeat.is_some() => self.beat(reads)?,
            else => std::future::pending().await,
        }
        Ok(())
    }

    fn beat(&mut self, reads: bool) -> Result {
        let (now, interval) = (Instant::now(), self.heartbeat.expect("there are heartbeats"));
        // A broker that was not listened to, by choice or because this thread stood still, has not been silent.
        if !reads || now > self.beat_at + interval {
            self.heard_at = now;
        }
        if now > self.heard_at + SILENT_HEARTBEATS_MAX * interval {
            return Err(Error::Silent((now - self.heard_at).as_secs()));
        }
        self.beat_at = now + interval / 2;
        if self.output.is_empty() {
            self.output.extend(frame::HEARTBEAT);
        }
        Ok(())
    }

    pub async fn next_frame(&mut self) -> Result<Frame> {
        match self.passed_over.pop_front() {
            Some(frame) => Ok(frame),
            None => self.wait_for(|_| true).await,
        }
    }

    pub async fn flush(&mut self) -> Result {
        let patience = self.patience;
        let write = async {
            while self.needs_flush || !self.output.is_empty() {
                self.exchange(false).await?;
            }
            Ok(())
        };
        timeout(patience, write).await.map_err(|_| Error::Silent(patience.as_secs()))?
    }

    /// Sends a request, and returns the reply. Deliveries and notices that come before that are kept.
    pub async fn call(&mut self, request: impl Arguments) -> Result<Frame> {
        use Method::*;
        self.send(request);
        self.wait_for(|frame| {
            let is_unasked =
                |it| matches!(it, BasicDeliver(_) | BasicCancel(_) | ConnectionBlocked(_) | ConnectionUnblocked(_));
            frame.method().is_ok_and(|method| method.is_some_and(|it| !is_unasked(it)))
        })
        .await
    }

    async fn wait_for(&mut self, is_wanted: impl Fn(&Frame) -> bool) -> Result<Frame> {
        let patience = self.patience;
        let wait = async {
            loop {
                match self.split_frame()? {
                    Some(frame) if is_wanted(&frame) => return Ok(frame),
                    Some(frame) => self.passed_over.push_back(frame),
                    None => self.exchange(true).await?,
                }
            }
        };
        timeout(patience, wait).await.map_err(|_| Error::Silent(patience.as_secs()))?
    }

    /// At first, and after [`Error::Refused`].
    pub async fn open_channel(&mut self) -> Result {
        self.call(ChannelOpen::default()).await.map(drop)
    }

    /// Returns once the broker has taken in all that was sent. What it has delivered, and had no answer to, is requeued.
    pub async fn close(mut self) -> Result {
        let patience = self.patience;
        let close = async {
            // RabbitMQ may drop what a channel has not yet handled when its connection closes.
            self.send(ChannelClose { code: REPLY_SUCCESS, ..Default::default() });
            while !matches!(self.next_frame().await?.method()?, Some(Method::ChannelCloseOk(_))) {}
            ConnectionClose { code: REPLY_SUCCESS, ..Default::default() }.write(0, &mut self.output);
            while !matches!(self.next_frame().await?.method()?, Some(Method::ConnectionCloseOk(_))) {}
            Ok(())
        };
        timeout(patience, close).await.map_err(|_| Error::Silent(patience.as_secs()))?
    }
}
