//! Splitting a byte stream into frames, and writing them.

use leveret_codec::DecodeError;

/// What a client sends first, and what a server answers to any other greeting.
pub const PROTOCOL_HEADER: &[u8; 8] = b"AMQP\0\0\x09\x01";
/// The type, channel and size that precede a payload.
pub const HEAD_BYTES: usize = 7;
/// What a frame adds to its payload.
pub const OVERHEAD_BYTES: usize = HEAD_BYTES + 1;
pub const END: u8 = 0xCE;
pub const HEARTBEAT: [u8; 8] = [Kind::Heartbeat as u8, 0, 0, 0, 0, 0, 0, END];
/// The only class whose methods carry content.
pub const BASIC_CLASS: u16 = 60;
/// The class, an unused weight and the size of the body, which precede the properties in a content header.
const CONTENT_HEAD_BYTES: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Method = 1,
    Header = 2,
    Body = 3,
    Heartbeat = 8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Frame<'a> {
    pub kind: Kind,
    pub channel: u16,
    pub payload: &'a [u8],
}

/// After one of these the stream has no known frame boundary.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("type {0}: unknown_frame")]
    UnknownKind(u8),
    #[error("frame_too_large: a payload of {size} bytes is over the negotiated {max}")]
    TooLarge { size: usize, max: usize },
    #[error("invalid_frame_end_marker {0}")]
    BadEnd(u8),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Split<'a> {
    Whole(Frame<'a>),
    /// Nothing more can be said until the input is this long.
    Needs(usize),
}

/// Looks at the front of `input`. A frame that is too large is refused from its head alone.
#[inline]
pub fn split(input: &[u8], payload_max: usize) -> Result<Split<'_>, FrameError> {
    let Some((&[kind, c0, c1, s0, s1, s2, s3], rest)) = input.split_first_chunk() else {
        return Ok(Split::Needs(HEAD_BYTES));
    };
    let kind = match kind {
        1 => Kind::Method,
        2 => Kind::Header,
        3 => Kind::Body,
        8 => Kind::Heartbeat,
        other => return Err(FrameError::UnknownKind(other)),
    };
    let size = u32::from_be_bytes([s0, s1, s2, s3]) as usize;
    if size > payload_max {
        return Err(FrameError::TooLarge { size, max: payload_max });
    }
    match rest.get(size) {
        None => Ok(Split::Needs(size + OVERHEAD_BYTES)),
        Some(&END) => Ok(Split::Whole(Frame { kind, channel: u16::from_be_bytes([c0, c1]), payload: &rest[..size] })),
        Some(&other) => Err(FrameError::BadEnd(other)),
    }
}

/// The delivery tag and the rest of `input`, if that starts with an ack of one delivery on `channel`. Consumers send
/// these in long runs, and comparing bytes is far cheaper than parsing each.
#[inline]
pub fn split_single_ack(input: &[u8], channel: u16) -> Option<(u64, &[u8])> {
    let (&[1, c0, c1, 0, 0, 0, 13, 0, 60, 0, 80, tag @ .., 0, END], rest) = input.split_first_chunk::<21>()? else {
        return None;
    };
    (u16::from_be_bytes([c0, c1]) == channel).then(|| (u64::from_be_bytes(tag), rest))
}

/// The rest of `input`, if that starts with a frame just like the method frame `like`.
#[inline]
pub fn strip_repeat<'a>(input: &'a [u8], like: Frame) -> Option<&'a [u8]> {
    let (start, rest) = input.split_first_chunk::<HEAD_BYTES>()?;
    let rest = (*start == head(Kind::Method, like.channel, like.payload.len())).then_some(rest)?;
    rest.strip_prefix(like.payload)?.strip_prefix(&[END])
}

#[inline]
pub fn head(kind: Kind, channel: u16, payload_bytes: usize) -> [u8; HEAD_BYTES] {
    let [c0, c1] = channel.to_be_bytes();
    let [s0, s1, s2, s3] = u32::try_from(payload_bytes).expect("a payload fits in 4 GiB").to_be_bytes();
    [kind as u8, c0, c1, s0, s1, s2, s3]
}

/// Appends one frame, whose payload is whatever `fill` appends.
#[inline(always)]
pub fn write(out: &mut Vec<u8>, kind: Kind, channel: u16, fill: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; HEAD_BYTES]);
    fill(out);
    let head = head(kind, channel, out.len() - start - HEAD_BYTES);
    out[start..start + HEAD_BYTES].copy_from_slice(&head);
    out.push(END);
}

/// The payload of a [`Kind::Header`] frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ContentHeader<'a> {
    pub class: u16,
    pub body_bytes: u64,
    /// Unchecked input for [`leveret_codec::Properties::parse`].
    pub properties: &'a [u8],
}

impl<'a> ContentHeader<'a> {
    #[inline]
    pub fn parse(payload: &'a [u8]) -> Result<Self, DecodeError> {
        let (&[c0, c1, _, _, size @ ..], properties) =
            payload.split_first_chunk::<CONTENT_HEAD_BYTES>().ok_or(DecodeError::Truncated)?;
        Ok(Self { class: u16::from_be_bytes([c0, c1]), body_bytes: u64::from_be_bytes(size), properties })
    }

    #[inline(always)]
    pub fn write(&self, channel: u16, out: &mut Vec<u8>) {
        let mut start = [0; HEAD_BYTES + CONTENT_HEAD_BYTES];
        start[..HEAD_BYTES].copy_from_slice(&head(Kind::Header, channel, CONTENT_HEAD_BYTES + self.properties.len()));
        start[HEAD_BYTES..][..2].copy_from_slice(&self.class.to_be_bytes());
        start[HEAD_BYTES + 4..].copy_from_slice(&self.body_bytes.to_be_bytes());
        out.extend_from_slice(&start);
        out.extend_from_slice(self.properties);
        out.push(END);
    }
}
