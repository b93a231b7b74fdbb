//! From the sections that a publisher sent to what the broker takes.

use crate::address;
use crate::fault::{Result, fail};
use crate::message::fields::{self, seconds, urn};
use crate::message::original;
use crate::message::sections::{Envelope, Sections};
use crate::wire::value::{Items, Value};
use leveret_codec::{Properties, Table, TableBuf, Value as Field};
use leveret_store::{LONG_CORRELATION_ID, LONG_ID};
use std::borrow::Cow;
use std::ops::Range;

/// The `type` of a message whose body is its encoded sections.
pub(super) const ENCODED: &[u8] = b"amqp-1.0";
pub(super) const TYPE: &str = "x-basic-type";
/// For all of a message but its body, and for the properties that are made of that. Those must fit in a frame of AMQP 0-9-1.
const HEAD_BYTES_MAX: usize = 120 << 10;
const DATA_SECTIONS_MAX: usize = 4096;

/// Buffers that the messages of a run share.
#[derive(Default)]
pub(crate) struct Converter {
    headers: TableBuf,
    properties: Vec<u8>,
    original: Vec<u8>,
    cuts: Vec<Range<usize>>,
}

pub(crate) struct Converted<'a> {
    pub to: Option<&'a [u8]>,
    pub subject: Option<&'a [u8]>,
    pub user_id: Option<&'a [u8]>,
    pub properties: &'a [u8],
    pub original: &'a [u8],
    pub body: Cow<'a, [u8]>,
}

impl Converter {
    #[inline]
    pub fn convert<'a>(&'a mut self, payload: &'a [u8]) -> Result<Converted<'a>> {
        let Self { headers, properties, original, cuts } = self;
        headers.assign(Table::default());
        properties.clear();
        original.clear();
        cuts.clear();
        let sections = Sections::parse(payload, |cut| cuts.extend((cuts.len() <= DATA_SECTIONS_MAX).then_some(cut)))?;
        let Sections { mut header, annotations, application_properties, bare, body_start, .. } = sections;
        if sections.value.is_none() {
            fail!(Link, DECODE_ERROR, "the message has no body section");
        }
        let is_encoded = cuts.is_empty();
        cuts.extend(is_encoded.then_some(body_start..bare.len()));
        if cuts.len() > DATA_SECTIONS_MAX {
            fail!(Link, MESSAGE_SIZE_EXCEEDED, "a message may have at most {DATA_SECTIONS_MAX} data sections");
        }
        check_head(payload.len() - cuts.iter().map(Range::len).sum::<usize>())?;
        original::write(original, sections.annotations_bytes, bare, cuts);

        let (is_durable, priority, ttl) = (header.field()?.flag()?, header.field()?, header.field()?.uint()?);
        let priority = if let Value::U8(priority) = priority { Some(priority) } else { priority.null()? };
        let (envelope, expiration) = (Envelope::parse(sections.properties)?, ttl.map(|ms| ms.to_string()));
        add_headers(headers, annotations, application_properties, envelope);
        let (message_id, correlation_id) = (id_text(envelope.message_id), id_text(envelope.correlation_id));
        let reply_queue = envelope.reply_to.and_then(address::queue_in);
        Properties {
            content_type: short(envelope.content_type),
            content_encoding: short(envelope.content_encoding),
            headers: Some(headers.view()).filter(|headers| !headers.is_empty()),
            delivery_mode: (is_durable == Some(true)).then_some(2),
            priority,
            correlation_id: correlation_id.as_deref(),
            reply_to: short(reply_queue.as_deref().map(str::as_bytes).or(envelope.reply_to)),
            expiration: expiration.as_deref().map(str::as_bytes),
            message_id: message_id.as_deref(),
            timestamp: envelope.created_at.map(seconds),
            kind: if is_encoded { Some(ENCODED) } else { short(type_in(annotations)) },
            // One that is too long must still be checked, and is nobody's.
            user_id: envelope.user_id.filter(|user| !user.is_empty()).map(|user| short(Some(user)).unwrap_or_default()),
            app_id: short(envelope.group_id),
            cluster_id: None,
        }
        .encode_into(properties);
        check_head(properties.len())?;

        let body = match cuts.as_slice() {
            [only] => Cow::Borrowed(&bare[only.clone()]),
            several => Vec::from_iter(several.iter().map(|cut| &bare[cut.clone()])).concat().into(),
        };
        Ok(Converted {
            to: envelope.to,
            subject: envelope.subject,
            user_id: envelope.user_id,
            properties,
            original,
            body,
        })
    }
}

#[inline]
fn check_head(bytes: usize) -> Result<()> {
    if bytes > HEAD_BYTES_MAX {
        fail!(
            Link,
            MESSAGE_SIZE_EXCEEDED,
            "a message may have {HEAD_BYTES_MAX} bytes beside its body, and this has {bytes}"
        );
    }
    Ok(())
}

#[inline]
pub(super) fn add_headers(
    headers: &mut TableBuf,
    annotations: Items,
    application_properties: Items,
    envelope: Envelope,
) {
    fields::add_annotations(headers, annotations);
    fields::add_application_properties(headers, application_properties);
    for (name, id) in [(LONG_ID, envelope.message_id), (LONG_CORRELATION_ID, envelope.correlation_id)] {
        match id {
            Value::Binary(bytes) => headers.push(name, Field::Bytes(bytes)),
            Value::String(text) if text.len() > 255 => headers.push(name, Field::String(text)),
            _ => {}
        }
    }
}

#[inline]
fn short(text: Option<&[u8]>) -> Option<&[u8]> {
    text.filter(|text| text.len() <= 255)
}

/// `None` for an id that goes in a header.
#[inline]
fn id_text(id: Value<'_>) -> Option<Cow<'_, [u8]>> {
    match id {
        Value::String(text) => short(Some(text)).map(Into::into),
        Value::U64(number) => Some(number.to_string().into_bytes().into()),
        Value::Uuid(uuid) => Some(urn(uuid).into_bytes().into()),
        _ => None,
    }
}

fn type_in(annotations: Items<'_>) -> Option<&[u8]> {
    annotations.entries().find(|(key, ..)| key.as_text() == Some(TYPE.as_bytes()))?.1.as_text()
}
