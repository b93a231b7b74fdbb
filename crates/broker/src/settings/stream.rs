//! How much a stream keeps, and what each of its readers asks for.

use crate::batch::budget::{Budget, CLIENT_TEXT_FACTOR, Charge, Use};
use crate::message::new::properties_of;
use crate::refusal::{Resource, Result};
use crate::settings::arguments::invalid_argument;
use crate::settings::rule::age_us;
use crate::settings::schema::{
    MAX_AGE, MAX_LENGTH_BYTES, STREAM_FILTER, STREAM_MATCH_UNFILTERED, STREAM_OFFSET, STREAM_SEGMENT_SIZE,
};
use leveret_codec::{Message, Table, Value};
use std::collections::BTreeSet;

/// As in RabbitMQ.
const USUAL_SEGMENT_BYTES: u64 = 500_000_000;
/// About the memory of one value of a filter, beside its text.
const FILTER_VALUE_BYTES: usize = 48;
const FILTER_VALUE_HEADER: &str = "x-stream-filter-value";

/// Messages go a segment at a time, so a stream that is smaller than one segment keeps everything.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Retention {
    pub max_bytes: u64,
    pub max_age_us: Option<u64>,
    pub segment_bytes: u64,
}

impl Retention {
    pub(super) fn new(arguments: Table) -> Self {
        let size = |name| arguments.get(name).and_then(Value::as_integer).map(i64::unsigned_abs);
        Self {
            max_bytes: size(MAX_LENGTH_BYTES).unwrap_or(u64::MAX),
            max_age_us: arguments.get(MAX_AGE).and_then(Value::as_str).and_then(age_us),
            segment_bytes: size(STREAM_SEGMENT_SIZE).unwrap_or(USUAL_SEGMENT_BYTES).max(1),
        }
    }

    /// How much of a stream of `bytes` must go for the size limit: whole segments, and never the newest.
    pub fn excess_bytes(self, bytes: u64) -> u64 {
        let segments = bytes.saturating_sub(self.max_bytes).div_ceil(self.segment_bytes);
        segments.min(bytes.saturating_sub(1) / self.segment_bytes) * self.segment_bytes
    }
}

/// Where a reader begins.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Start {
    Last,
    Next,
    Offset(u64),
    /// In microseconds since the Unix epoch.
    Time(u64),
}

impl Start {
    pub fn parse(stream: Resource, arguments: Table, wall_us: u64) -> Result<Self> {
        let Some(value) = arguments.get(STREAM_OFFSET) else { return Ok(Self::Next) };
        let start = match value {
            Value::String(b"first") | Value::Bytes(b"first") => Some(Self::Offset(0)),
            Value::String(b"last") | Value::Bytes(b"last") => Some(Self::Last),
            Value::String(b"next") | Value::Bytes(b"next") => Some(Self::Next),
            Value::String(_) => {
                value.as_str().and_then(age_us).map(|age_us| Self::Time(wall_us.saturating_sub(age_us)))
            }
            Value::Timestamp(seconds) => Some(Self::Time(seconds.saturating_mul(1_000_000))),
            _ => value.as_integer().map(|offset| Self::Offset(offset.max(0).unsigned_abs())),
        };
        start.map_or_else(
            || {
                let cause = format!("{{invalid_stream_offset_arg,{{{},<<\"{value}\">>}}}}", value.type_name());
                invalid_argument(stream, STREAM_OFFSET, &cause)
            },
            Ok,
        )
    }
}

/// Unlike RabbitMQ's, this is exact.
pub(crate) struct Filter {
    /// With the empty value if messages that have none are wanted too.
    values: BTreeSet<Box<[u8]>>,
    _charge: Charge,
}

impl Filter {
    /// `None` if the reader wants every message.
    pub fn parse(stream: Resource, arguments: Table, budget: &Budget) -> Result<Option<Self>> {
        let mut values: BTreeSet<Box<[u8]>> = match arguments.get(STREAM_FILTER) {
            Some(Value::String(one)) => [one.into()].into(),
            Some(Value::Array(many)) => many.iter().filter_map(Value::as_string).map(Into::into).collect(),
            _ => return Ok(None),
        };
        if values.is_empty() {
            return invalid_argument(stream, STREAM_FILTER, "it has no string to match");
        }
        if arguments.get(STREAM_MATCH_UNFILTERED) == Some(Value::Bool(true)) {
            values.insert(Box::default());
        }
        let bytes = values.iter().map(|value| CLIENT_TEXT_FACTOR * (FILTER_VALUE_BYTES + value.len()) as u64).sum();
        budget.check_room(Use::Clients, bytes, "another consumer")?;
        Ok(Some(Self { values, _charge: Charge::new(budget, Use::Clients, bytes) }))
    }

    pub fn matches(&self, message: &Message) -> bool {
        let value = properties_of(message).headers.and_then(|headers| headers.get(FILTER_VALUE_HEADER)?.as_string());
        self.values.contains(value.unwrap_or_default())
    }
}
