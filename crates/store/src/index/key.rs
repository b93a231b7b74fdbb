//! The ids by which a message can be looked up.

use crate::Message;
use leveret_codec::{Properties, Table, TableBuf, Value};
use std::borrow::Cow;
use twox_hash::XxHash3_64;

/// Spring AMQP puts the id of its `CorrelationData` here.
pub const SPRING_CORRELATION_HEADER: &str = "spring_returned_message_correlation";
const DEDUPLICATION_HEADER: &str = "x-deduplication-header";
/// The annotation that stands in for `x-deduplication-header` in a message without one.
pub const FINGERPRINT_ANNOTATION: &str = "fingerprint";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum KeyKind {
    MessageId,
    /// The `correlation_id` property, or Spring's header.
    CorrelationId,
    /// The deduplication header, or else the fingerprint.
    Deduplication,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub kind: KeyKind,
    pub bytes: Box<[u8]>,
}

/// A message's ids. An empty one counts as absent.
struct Ids<'a> {
    message: Option<&'a [u8]>,
    /// The property, and Spring's header.
    correlation: [Option<&'a [u8]>; 2],
    deduplication: Option<Cow<'a, [u8]>>,
}

impl<'a> Ids<'a> {
    fn of(properties: &Properties<'a>) -> Self {
        let header = |name| properties.headers?.get(name);
        let filled = |id: Option<&'a [u8]>| id.filter(|id| !id.is_empty());
        let spring = header(SPRING_CORRELATION_HEADER).and_then(Value::as_string);
        Self {
            message: filled(properties.message_id),
            correlation: [properties.correlation_id, spring].map(filled),
            deduplication: match header(DEDUPLICATION_HEADER) {
                None | Some(Value::Void) => None,
                Some(Value::String(bytes) | Value::Bytes(bytes)) => filled(Some(bytes)).map(Cow::Borrowed),
                // The text of an array or a table is a debugging aid: it may change, and two values can share one.
                Some(nested @ (Value::Array(_) | Value::Table(_))) => {
                    Some(TableBuf::from_iter([("", nested)]).view().as_bytes().to_vec().into())
                }
                Some(other) => Some(other.to_string().into_bytes().into()),
            },
        }
    }

    fn of_message(message: &'a Message) -> Option<Self> {
        let parts = message.parts();
        let mut ids = Self::of(&Properties::parse(parts.properties).ok()?);
        if ids.deduplication.is_none()
            && let Ok(annotations) = Table::parse(parts.annotations)
            && let Some(Value::Bytes(fingerprint)) = annotations.get(FINGERPRINT_ANNOTATION)
        {
            ids.deduplication = Some(fingerprint.into());
        }
        Some(ids)
    }
}

impl Key {
    /// The key in `x-deduplication-header`, if there is one.
    pub fn for_deduplication(properties: &Properties) -> Option<Self> {
        Some(Self { kind: KeyKind::Deduplication, bytes: Ids::of(properties).deduplication?.into() })
    }

    pub fn is_carried_by(&self, message: &Message) -> bool {
        let (Some(ids), wanted) = (Ids::of_message(message), Some(&*self.bytes)) else { return false };
        match self.kind {
            KeyKind::MessageId => ids.message == wanted,
            KeyKind::CorrelationId => ids.correlation.contains(&wanted),
            KeyKind::Deduplication => ids.deduplication.as_deref() == wanted,
        }
    }

    pub(crate) fn hash(&self) -> u64 {
        XxHash3_64::oneshot(&self.bytes)
    }
}

/// Visits the hash of each of the message's ids, once.
pub(super) fn for_each_hash(message: &Message, visit: impl FnMut(u64)) {
    let Some(Ids { message, correlation: [property, spring], deduplication }) = Ids::of_message(message) else {
        return;
    };
    let hashes = [message, property, spring, deduplication.as_deref()].map(|id| id.map(XxHash3_64::oneshot));
    (0..hashes.len()).filter_map(|at| hashes[at].filter(|_| !hashes[..at].contains(&hashes[at]))).for_each(visit);
}
