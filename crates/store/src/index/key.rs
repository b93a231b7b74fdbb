//! The ids by which a message can be looked up.

use super::long_id::{abridged, in_hex, whole_hash};
use crate::Message;
use leveret_codec::{Properties, Table, TableBuf, Value};
use std::borrow::Cow;
use twox_hash::XxHash3_64;

/// Spring AMQP puts the id of its `CorrelationData` here.
pub const SPRING_CORRELATION_HEADER: &str = "spring_returned_message_correlation";
/// An id of another protocol is in these if it is binary, or too long for its property.
pub const LONG_ID: &str = "x-message-id";
pub const LONG_CORRELATION_ID: &str = "x-correlation-id";
/// The headers by which an operator can find a message.
pub const ID_HEADERS: [&str; 3] = [SPRING_CORRELATION_HEADER, LONG_ID, LONG_CORRELATION_ID];
const DEDUPLICATION_HEADER: &str = "x-deduplication-header";
/// The annotation that stands in for `x-deduplication-header` in a message without one.
pub const FINGERPRINT_ANNOTATION: &str = "fingerprint";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum KeyKind {
    /// The `message_id` property, or [`LONG_ID`].
    MessageId,
    MessageIdProperty,
    /// The `correlation_id` property, [`LONG_CORRELATION_ID`], or Spring's header.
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
pub struct Ids<'a> {
    message: Option<&'a [u8]>,
    /// The property, and Spring's header.
    correlation: [Option<&'a [u8]>; 2],
    /// The headers that stand in for an absent `message_id` and `correlation_id`.
    long: [Option<&'a [u8]>; 2],
    deduplication: Option<Cow<'a, [u8]>>,
}

impl<'a> Ids<'a> {
    pub fn of(properties: &Properties<'a>) -> Self {
        const NAMES: [&str; 4] = [LONG_ID, LONG_CORRELATION_ID, SPRING_CORRELATION_HEADER, DEDUPLICATION_HEADER];
        let mut found = [None; NAMES.len()];
        for (name, value) in properties.headers.unwrap_or_default().iter() {
            if let Some(index) = NAMES.iter().position(|it| it.as_bytes() == name) {
                found[index].get_or_insert(value);
            }
        }
        let [long, long_correlation, spring, deduplication] = found;
        let filled = |id: Option<&'a [u8]>| id.filter(|id| !id.is_empty());
        let stand_in = |header, property: Option<_>| match header {
            Some(Value::String(id) | Value::Bytes(id)) if property.is_none() => filled(Some(id)),
            _ => None,
        };
        Self {
            message: filled(properties.message_id),
            correlation: [properties.correlation_id, spring.and_then(Value::as_string)].map(filled),
            long: [stand_in(long, properties.message_id), stand_in(long_correlation, properties.correlation_id)],
            deduplication: match deduplication {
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

    /// The bytes of the property, or of its stand-in.
    pub fn message_id(&self) -> Option<&'a [u8]> {
        self.message.or(self.long[0])
    }

    /// As a user would type them: the message id, and the correlation id.
    pub fn typed(&self) -> [Option<Cow<'a, [u8]>>; 2] {
        let [long, long_correlation] = self.long.map(|id| id.map(|id| in_hex(id).map_or(id.into(), Cow::Owned)));
        let [own, spring] = self.correlation.map(|id| id.map(Cow::Borrowed));
        [self.message.map(Cow::Borrowed).or(long), own.or(long_correlation).or(spring)]
    }

    /// Fills `out` with properties that have nothing but the ids, in short. `None` if there is no id. Spring's header stays only
    /// as a second correlation id.
    pub fn encode_short(&self, out: &mut Vec<u8>) -> Option<()> {
        let [message_id, correlation_id] = self.typed().map(|id| id.map(abridged));
        let (message_id, correlation_id) = (message_id.as_deref(), correlation_id.as_deref());
        message_id.or(correlation_id)?;
        let second = self.correlation[1].map(|id| abridged(id.into())).filter(|id| Some(&**id) != correlation_id);
        let headers = second.map(|id| TableBuf::from_iter([(SPRING_CORRELATION_HEADER, Value::String(&id))]));
        let headers = headers.as_ref().map(TableBuf::view);
        out.clear();
        Properties { message_id, correlation_id, headers, ..Properties::default() }.encode_into(out);
        Some(())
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
        let is_long = |id: Option<&[u8]>| id == wanted || id.and_then(in_hex).as_deref() == wanted;
        let short = abridged((*self.bytes).into());
        let is_wanted = |id: Option<&[u8]>| id == wanted || id == Some(&short);
        match self.kind {
            KeyKind::MessageIdProperty => ids.message == wanted,
            KeyKind::MessageId => is_wanted(ids.message) || is_long(ids.long[0]),
            KeyKind::CorrelationId => ids.correlation.into_iter().any(is_wanted) || is_long(ids.long[1]),
            KeyKind::Deduplication => ids.deduplication.as_deref() == wanted,
        }
    }

    pub(crate) fn hash(&self) -> u64 {
        XxHash3_64::oneshot(&self.bytes)
    }
}

/// Visits the hash of each of the message's ids, once.
pub(super) fn for_each_hash(message: &Message, mut visit: impl FnMut(u64)) {
    let Some(Ids { message, correlation: [property, spring], long, deduplication }) = Ids::of_message(message) else {
        return;
    };
    let (mut seen, mut count) = ([0; 12], 0);
    let mut add = |id: &[u8], may_be_abridged: bool| {
        let whole = may_be_abridged.then(|| whole_hash(id)).flatten();
        for hash in [XxHash3_64::oneshot(id)].into_iter().chain(whole) {
            if !seen[..count].contains(&hash) {
                (seen[count], count) = (hash, count + 1);
                visit(hash);
            }
        }
    };
    [message, property, spring].into_iter().flatten().for_each(|id| add(id, true));
    deduplication.inspect(|id| add(id, false));
    for id in long.into_iter().flatten() {
        add(id, false);
        in_hex(id).inspect(|digits| add(digits, false));
    }
}
