//! Finding the sections of a message.

use crate::wire::code;
use crate::wire::value::{self, Items, Malformed, Result, Value};
use std::ops::Range;

/// Only `annotations` and `application_properties` have been [checked](Value::check). Other fields may fail to read.
#[derive(Default)]
pub(crate) struct Sections<'a> {
    pub header: Items<'a>,
    pub annotations: Items<'a>,
    /// The whole section that has those.
    pub annotations_bytes: &'a [u8],
    pub properties: Items<'a>,
    pub application_properties: Items<'a>,
    /// The bare message and the footer.
    pub bare: &'a [u8],
    /// Where in `bare` the body begins.
    pub body_start: usize,
    /// The last section of the body.
    pub value: Option<Value<'a>>,
}

impl<'a> Sections<'a> {
    /// `data` is told where in the bare message the bytes of each data section are.
    #[inline(always)]
    pub fn parse(mut input: &'a [u8], mut data: impl FnMut(Range<usize>)) -> Result<Self> {
        let (mut sections, mut previous) = (Self { bare: input, ..Self::default() }, 0);
        while !input.is_empty() {
            let start = input;
            let (code, value) = value::read_described(&mut input)?;
            let (code, end) = (code.unwrap_or(0), sections.bare.len() - input.len());
            let is_body = |code| (code::DATA..=code::VALUE).contains(&code);
            let follows = match is_body(code) && is_body(previous) {
                true => code == previous && code != code::VALUE,
                false => code > previous,
            };
            match (code, value) {
                _ if !follows => return Err(Malformed("a message's sections are unknown, repeated or out of order")),
                (code::HEADER, _) => sections.header = value.list()?,
                (code::DELIVERY_ANNOTATIONS | code::FOOTER, _) => drop(value.map()?),
                (code::MESSAGE_ANNOTATIONS, _) => {
                    sections.annotations = value.check()?.map()?;
                    sections.annotations_bytes = &start[..start.len() - input.len()];
                }
                (code::PROPERTIES, _) => sections.properties = value.list()?,
                (code::APPLICATION_PROPERTIES, _) => sections.application_properties = value.check()?.map()?,
                (code::DATA, Value::Binary(bytes)) => data(end - bytes.len()..end),
                (code::SEQUENCE, Value::List(_)) | (code::VALUE, _) => {}
                _ => return Err(Malformed("a message has a section of an unknown kind or of the wrong type")),
            }
            match code {
                ..code::PROPERTIES => sections.bare = input,
                code::PROPERTIES..code::DATA => sections.body_start = end,
                code::FOOTER => {}
                _ => sections.value = Some(value),
            }
            previous = code;
        }
        Ok(sections)
    }
}

/// The fields of the properties section that the broker acts on.
#[derive(Clone, Copy)]
pub(crate) struct Envelope<'a> {
    pub message_id: Value<'a>,
    pub user_id: Option<&'a [u8]>,
    pub to: Option<&'a [u8]>,
    pub subject: Option<&'a [u8]>,
    pub reply_to: Option<&'a [u8]>,
    pub correlation_id: Value<'a>,
    pub content_type: Option<&'a [u8]>,
    pub content_encoding: Option<&'a [u8]>,
    pub created_at: Option<i64>,
    pub group_id: Option<&'a [u8]>,
}

impl<'a> Envelope<'a> {
    #[inline(always)]
    pub fn parse(mut fields: Items<'a>) -> Result<Self> {
        let id = |value: Value<'a>| match value {
            Value::Null | Value::U64(_) | Value::Uuid(_) | Value::Binary(_) | Value::String(_) => Ok(value),
            _ => Err(Malformed("an id must be a ulong, a uuid, a binary or a string")),
        };
        let time = |value: Value| if let Value::Timestamp(ms) = value { Ok(Some(ms)) } else { value.null() };
        Ok(Self {
            message_id: id(fields.field()?)?,
            user_id: match fields.field()? {
                Value::Binary(user) => Some(user),
                other => other.null()?,
            },
            to: fields.field()?.text()?,
            subject: fields.field()?.text()?,
            reply_to: fields.field()?.text()?,
            correlation_id: id(fields.field()?)?,
            content_type: fields.field()?.text()?,
            content_encoding: fields.field()?.text()?,
            created_at: fields.field().and_then(|_expiry| time(fields.field()?))?,
            group_id: fields.field()?.text()?,
        })
    }
}
