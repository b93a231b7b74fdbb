use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::sync::Arc;
use std::{fmt, iter};

/// The time, then the lengths of the exchange, the routing key, the annotations and the properties.
const HEAD_BYTES: usize = 8 + 1 + 1 + 4 + 4;
/// What holding a message costs beyond its bytes: reference counts, rounding, and a slot in a queue.
pub const BOOKKEEPING_BYTES: u64 = 64;

/// An immutable message in one allocation of its own, laid out as on disk. Clones share it.
#[derive(Clone, PartialEq, Eq)]
pub struct Message(Arc<[u8]>);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct MessageParts<'a> {
    /// Microseconds since the Unix epoch.
    pub received_at: u64,
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
    /// What the broker knows about the message and does not show to consumers.
    pub annotations: &'a [u8],
    /// As they stand in a content header.
    pub properties: &'a [u8],
    pub body: &'a [u8],
}

impl<'a> MessageParts<'a> {
    #[inline]
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (&[time @ .., exchange, key, a0, a1, a2, a3, p0, p1, p2, p3], mut rest) =
            bytes.split_first_chunk::<HEAD_BYTES>()?;
        Some(Self {
            received_at: u64::from_le_bytes(time),
            exchange: rest.split_off(..usize::from(exchange))?,
            routing_key: rest.split_off(..usize::from(key))?,
            annotations: rest.split_off(..u32::from_le_bytes([a0, a1, a2, a3]) as usize)?,
            properties: rest.split_off(..u32::from_le_bytes([p0, p1, p2, p3]) as usize)?,
            body: rest,
        })
    }
}

#[inline(always)]
fn put(rest: &mut &mut [u8], piece: &[u8]) {
    // Copying nothing would still cost a call.
    if !piece.is_empty() {
        rest.split_off_mut(..piece.len()).expect("sized for every piece").copy_from_slice(piece);
    }
}

impl Message {
    /// The exchange and the routing key must each fit in 255 bytes.
    #[inline(always)]
    pub fn new(parts: MessageParts) -> Self {
        let short = |part: &[u8]| u8::try_from(part.len()).expect("a short string fits in 255 bytes");
        let long = |part: &[u8]| u32::try_from(part.len()).expect("properties fit in 4 GiB").to_le_bytes();
        let mut head = [0; HEAD_BYTES];
        head[..8].copy_from_slice(&parts.received_at.to_le_bytes());
        head[8..10].copy_from_slice(&[short(parts.exchange), short(parts.routing_key)]);
        head[10..14].copy_from_slice(&long(parts.annotations));
        head[14..].copy_from_slice(&long(parts.properties));
        let MessageParts { exchange, routing_key, annotations, properties, body, .. } = parts;
        let length =
            HEAD_BYTES + exchange.len() + routing_key.len() + annotations.len() + properties.len() + body.len();

        // Collecting an iterator of known length allocates the `Arc` directly; going through a `Vec` would copy twice.
        let mut bytes: Arc<[u8]> = iter::repeat_n(0, length).collect();
        let mut rest = Arc::get_mut(&mut bytes).expect("nobody else has seen it");
        put(&mut rest, &head);
        put(&mut rest, exchange);
        put(&mut rest, routing_key);
        put(&mut rest, annotations);
        put(&mut rest, properties);
        put(&mut rest, body);
        Self(bytes)
    }

    /// Copies, so that one small message never pins the large buffer that it was read into.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        MessageParts::parse(bytes).map(|_| Self(bytes.into()))
    }

    #[inline]
    pub fn parts(&self) -> MessageParts<'_> {
        MessageParts::parse(&self.0).expect("checked when it was made")
    }

    pub fn without_body(&self) -> Self {
        let head = &self.0[..self.0.len() - self.parts().body.len()];
        Self(head.into())
    }

    /// The memory that holding this message takes.
    #[inline]
    pub fn footprint(&self) -> u64 {
        self.0.len() as u64 + BOOKKEEPING_BYTES
    }
}

/// The stored form, which ends with the body.
impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.parts().fmt(f)
    }
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_bytes(Deserialize::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("malformed message"))
    }
}
