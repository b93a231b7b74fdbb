//! What a connection has yet to send. Positions count bytes from the start of the connection.

use crate::output::DELIVERY_BYTES_MAX;
use bytes::{Buf, Bytes};
use leveret_codec::Message;
use leveret_store::Ticket;
use std::collections::VecDeque;
use std::mem;

/// A client that leaves this much of its replies and returns unread is no longer read from.
const REPLY_BYTES_MAX: u64 = 4 << 20;
/// A body of this size is sent from the message itself, and not copied.
pub const SHARED_BODY_BYTES_MIN: usize = 16 << 10;

pub struct SendBuffer {
    /// The unsent bytes that come before `buffer`, each with the memory that is free once it has gone, and their sum.
    chunks: VecDeque<(Bytes, u64)>,
    chunk_bytes: u64,
    buffer: Vec<u8>,
    buffer_start: u64,
    written: u64,
    /// The end of the last delivery to a consumer.
    delivered: u64,
    /// Positions, each with the ticket that the bytes past it wait for. Positions and tickets both rise.
    holds: VecDeque<(u64, Ticket)>,
    /// What is left of a heartbeat, which has no position: it goes before all else, and passes the holds.
    heartbeat: &'static [u8],
    /// The largest frame that the client takes.
    pub frame_max: usize,
}

impl SendBuffer {
    pub fn new(frame_max: u32) -> Self {
        Self {
            chunks: VecDeque::new(),
            chunk_bytes: 0,
            buffer: Vec::new(),
            buffer_start: 0,
            written: 0,
            delivered: 0,
            holds: VecDeque::new(),
            heartbeat: &[],
            frame_max: frame_max as usize,
        }
    }

    /// Append whole frames to this.
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.buffer
    }

    #[inline]
    pub fn end(&self) -> u64 {
        self.buffer_start + self.buffer.len() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.end() == self.written && self.heartbeat.is_empty()
    }

    /// Adds a heartbeat unless other bytes can be sent, and returns whether it did.
    pub fn beat(&mut self, heartbeat: &'static [u8]) -> bool {
        let is_between_frames = self.sendable().next().is_none();
        if is_between_frames {
            self.heartbeat = heartbeat;
        }
        is_between_frames
    }

    /// Whether the socket has taken all that lies before `position`.
    pub fn has_sent(&self, position: u64) -> bool {
        self.written >= position
    }

    #[inline]
    pub fn unsent_bytes(&self) -> u64 {
        self.end() - self.written
    }

    /// The memory that the buffer keeps from being freed.
    #[inline]
    pub fn memory_bytes(&self) -> u64 {
        self.chunk_bytes + (self.buffer.capacity() + self.chunks.capacity() * size_of::<(Bytes, u64)>()) as u64
    }

    /// Deliveries do not count, or a client that publishes before it reads a large one would wait for ever.
    #[inline]
    pub fn reply_bytes(&self) -> u64 {
        self.end() - self.written.max(self.delivered)
    }

    #[inline]
    pub fn is_overflowing(&self) -> bool {
        self.reply_bytes() >= REPLY_BYTES_MAX
    }

    #[inline]
    pub fn mark_delivery(&mut self) {
        self.delivered = self.end();
    }

    /// Appends a piece of the message's body. The memory of a large one is held until its last piece is sent.
    pub fn push_body(&mut self, message: &Message, piece: &[u8]) {
        let body = message.parts().body;
        if body.len() < SHARED_BODY_BYTES_MIN || piece.is_empty() {
            return self.buffer.extend_from_slice(piece);
        }
        self.seal_buffer();
        let is_last = piece.as_ptr_range().end == body.as_ptr_range().end;
        self.push_chunk(
            Bytes::from_owner(message.clone()).slice_ref(piece),
            if is_last { message.footprint() } else { 0 },
        );
        self.buffer_start += piece.len() as u64;
    }

    pub fn is_held(&self) -> bool {
        !self.holds.is_empty()
    }

    pub fn hold(&mut self, ticket: Ticket) {
        if self.holds.back().is_none_or(|&(_, latest)| latest < ticket) {
            self.holds.push_back((self.end(), ticket));
        }
    }

    pub fn release(&mut self, committed: Ticket) {
        self.holds.drain(..self.holds.partition_point(|&(_, ticket)| ticket <= committed));
    }

    pub fn sendable(&self) -> impl Iterator<Item = &[u8]> {
        let mut left = (self.holds.front().map_or(self.end(), |&(position, _)| position) - self.written) as usize;
        let frames = self.chunks.iter().map(|(chunk, _)| chunk.as_ref()).chain([self.buffer.as_slice()]).map_while(
            move |piece| {
                let piece = &piece[..piece.len().min(left)];
                left -= piece.len();
                (!piece.is_empty()).then_some(piece)
            },
        );
        (!self.heartbeat.is_empty()).then_some(self.heartbeat).into_iter().chain(frames)
    }

    /// Drops `bytes` from the front.
    pub fn advance(&mut self, mut bytes: usize) {
        let of_heartbeat = bytes.min(self.heartbeat.len());
        (self.heartbeat, bytes) = (&self.heartbeat[of_heartbeat..], bytes - of_heartbeat);
        self.written += bytes as u64;
        while let Some((chunk, memory)) = self.chunks.front_mut() {
            if bytes < chunk.len() {
                chunk.advance(bytes);
                return;
            }
            bytes -= chunk.len();
            self.chunk_bytes -= *memory;
            self.chunks.pop_front();
        }
        self.buffer.drain(..bytes);
        self.buffer_start += bytes as u64;
        if self.buffer.len() as u64 > DELIVERY_BYTES_MAX {
            // Otherwise a slow reader would have the whole buffer moved after each small write.
            self.seal_buffer();
        }
    }

    /// Gives back the memory of a burst that is over.
    pub fn shrink(&mut self) {
        if self.is_empty() {
            (self.chunks, self.buffer) = Default::default();
        }
    }

    /// For a connection that is about to be cut off. What it was never sent stays unsent.
    pub fn discard(&mut self) {
        (self.chunks, self.chunk_bytes, self.buffer, self.holds, self.heartbeat) = Default::default();
        (self.buffer_start, self.delivered) = (self.written, self.written);
    }

    fn seal_buffer(&mut self) {
        self.buffer_start = self.end();
        let buffer = mem::take(&mut self.buffer);
        let memory = buffer.capacity() as u64;
        self.push_chunk(buffer.into(), memory);
    }

    fn push_chunk(&mut self, chunk: Bytes, memory: u64) {
        self.chunks.push_back((chunk, memory));
        self.chunk_bytes += memory;
    }
}
