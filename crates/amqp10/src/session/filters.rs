//! From a source's filters to a consumer's arguments. A filter that the broker cannot apply is refused, never ignored.

use crate::fault::{Result, fail};
use crate::message::fields::seconds;
use fe2o3_amqp_types::messaging::FilterSet;
use leveret_broker::STREAM_OFFSET;
use leveret_codec::{ArrayBuf, TableBuf, Value as Field};
use serde_amqp::Value;
use serde_amqp::described::Described;
use serde_amqp::descriptor::Descriptor;

const ARGUMENTS: [(&str, &str); 3] = [
    ("rabbitmq:stream-offset-spec", STREAM_OFFSET),
    ("rabbitmq:stream-filter", "x-stream-filter"),
    ("rabbitmq:stream-match-unfiltered", "x-stream-match-unfiltered"),
];

/// Returns the arguments, and leaves each filter as a described value, to be echoed.
pub(super) fn to_arguments(filters: &mut FilterSet, is_stream: bool) -> Result<TableBuf> {
    let mut arguments = TableBuf::default();
    for (key, filter) in filters.iter_mut().filter(|(_, filter)| **filter != Value::Null) {
        if !matches!(filter, Value::Described(_)) {
            *filter =
                Value::Described(Described { descriptor: Descriptor::Name(key.clone()), value: filter.clone() }.into());
        }
        let Value::Described(described) = filter else { unreachable!("it was just made one") };
        let name = if let Descriptor::Name(name) = &described.descriptor { name.as_str() } else { key.as_str() };
        let Some(&(_, argument)) = ARGUMENTS.iter().find(|(known, _)| *known == name) else {
            fail!(
                Link,
                NOT_IMPLEMENTED,
                "the filter '{name}' is not supported; a stream takes an offset and 'rabbitmq:stream-filter'"
            );
        };
        if !is_stream {
            fail!(Link, NOT_IMPLEMENTED, "the filter '{name}' applies only to a stream");
        }
        let texts: ArrayBuf = match &described.value {
            Value::List(items) => items.iter().filter_map(text).collect(),
            Value::Array(items) => items.iter().filter_map(text).collect(),
            _ => ArrayBuf::default(),
        };
        let field = match &described.value {
            Value::List(_) | Value::Array(_) => Some(Field::Array(texts.view())),
            Value::Bool(flag) => Some(Field::Bool(*flag)),
            Value::Timestamp(time) => Some(Field::Timestamp(seconds(time.milliseconds()))),
            other => text(other).or(integer(other).map(Field::I64)),
        };
        let Some(field) = field else {
            fail!(Link, INVALID_FIELD, "the filter '{name}' has a value of the wrong type")
        };
        arguments.push(argument, field);
    }
    Ok(arguments)
}

fn text(value: &Value) -> Option<Field<'_>> {
    match value {
        Value::String(text) => Some(Field::text(text)),
        Value::Symbol(text) => Some(Field::text(text)),
        _ => None,
    }
}

pub(super) fn integer(value: &Value) -> Option<i64> {
    Some(match *value {
        Value::Ubyte(n) => n.into(),
        Value::Ushort(n) => n.into(),
        Value::Uint(n) => n.into(),
        Value::Ulong(n) => n.try_into().unwrap_or(i64::MAX),
        Value::Byte(n) => n.into(),
        Value::Short(n) => n.into(),
        Value::Int(n) => n.into(),
        Value::Long(n) => n,
        _ => return None,
    })
}
