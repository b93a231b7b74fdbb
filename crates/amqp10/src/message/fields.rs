//! Between the values of AMQP 1.0 and those of a field table.

use crate::wire::encode::{LIST, MAP, Writer};
use crate::wire::value::{Items, Value};
use leveret_codec::{ArrayBuf, Table, TableBuf, Value as Field};
use std::collections::BTreeSet;
use uuid::Uuid;

pub(super) const CC: (&[u8], &[u8]) = (b"x-cc", b"CC");

/// Gives `take` the field for a value that has been checked, unless a table has no type for it.
fn with_field(value: Value, take: &mut dyn FnMut(Field)) {
    match value {
        Value::Null => take(Field::Void),
        Value::Bool(flag) => take(Field::Bool(flag)),
        Value::U8(n) => take(Field::U8(n)),
        Value::U16(n) => take(Field::U16(n)),
        Value::U32(n) => take(Field::U32(n)),
        Value::U64(n) => take(i64::try_from(n).map_or(Field::F64(n as f64), Field::I64)),
        Value::I8(n) => take(Field::I8(n)),
        Value::I16(n) => take(Field::I16(n)),
        Value::I32(n) => take(Field::I32(n)),
        Value::I64(n) => take(Field::I64(n)),
        Value::F32(n) => take(Field::F32(n)),
        Value::F64(n) => take(Field::F64(n)),
        Value::Timestamp(ms) => take(Field::Timestamp(seconds(ms))),
        Value::Char(letter) => take(Field::text(letter.encode_utf8(&mut [0; 4]))),
        Value::Uuid(bytes) => take(Field::text(&urn(bytes))),
        Value::Binary(text) | Value::String(text) | Value::Symbol(text) => take(Field::String(text)),
        Value::List(items) | Value::Array(items) => {
            let mut array = ArrayBuf::default();
            items.iter().for_each(|item| with_field(item, &mut |field| array.push(field)));
            take(Field::Array(array.view()));
        }
        Value::Map(entries) => take(Field::Table(to_table(entries).view())),
        Value::Described(..) | Value::Other => {}
    }
}

pub(crate) fn seconds(ms: i64) -> u64 {
    ms.max(0).unsigned_abs() / 1000
}

pub(super) fn milliseconds(seconds: u64) -> i64 {
    seconds.saturating_mul(1000).try_into().unwrap_or(i64::MAX)
}

pub(super) fn urn(uuid: [u8; 16]) -> String {
    Uuid::from_bytes(uuid).urn().to_string()
}

/// Adds the entries of a map that has been checked, each under the name that `rename` gives its key.
fn add_entries(table: &mut TableBuf, entries: Items, rename: impl Fn(&[u8]) -> Option<&[u8]>) {
    for (key, value, _) in entries.entries() {
        if let Some(name) = key.as_text().and_then(&rename).filter(|name| name.len() <= 255) {
            with_field(value, &mut |field| table.push(name, field));
        }
    }
}

/// An annotation of the same name, which `table` already has, takes precedence.
#[inline]
pub(super) fn add_application_properties(table: &mut TableBuf, properties: Items) {
    if !properties.is_empty() {
        let annotations = table.clone();
        let taken = BTreeSet::from_iter(annotations.view().iter().map(|(name, _)| name));
        add_entries(table, properties, |key| Some(key).filter(|key| !taken.contains(key)));
    }
}

pub(crate) fn add_annotations(table: &mut TableBuf, annotations: Items) {
    add_entries(table, annotations, header_name);
}

/// The header that stands for an annotation, if any does.
pub(super) fn header_name(annotation: &[u8]) -> Option<&[u8]> {
    match annotation {
        _ if annotation == CC.0 => Some(CC.1),
        _ => Some(annotation).filter(|name| name.starts_with(b"x-") && !name.starts_with(b"x-basic-")),
    }
}

pub(crate) fn to_table(entries: Items) -> TableBuf {
    let mut table = TableBuf::default();
    add_entries(&mut table, entries, |key| Some(key));
    table
}

/// A string must be UTF-8, and a table's need not be.
pub(crate) fn text_or_binary(bytes: &[u8]) -> Value<'_> {
    if str::from_utf8(bytes).is_ok() { Value::String(bytes) } else { Value::Binary(bytes) }
}

pub(super) fn write_field(out: &mut Writer, field: Field) {
    out.put(match field {
        Field::Void => Value::Null,
        Field::Bool(flag) => Value::Bool(flag),
        Field::U8(n) => Value::U8(n),
        Field::U16(n) => Value::U16(n),
        Field::U32(n) => Value::U32(n),
        Field::I8(n) => Value::I8(n),
        Field::I16(n) => Value::I16(n),
        Field::I32(n) => Value::I32(n),
        Field::I64(n) => Value::I64(n),
        Field::F32(n) => Value::F32(n),
        Field::F64(n) => Value::F64(n),
        Field::Decimal { .. } => field.as_number().map_or(Value::Null, Value::F64),
        Field::Timestamp(seconds) => Value::Timestamp(milliseconds(seconds)),
        Field::String(bytes) => text_or_binary(bytes),
        Field::Bytes(bytes) => Value::Binary(bytes),
        Field::Array(items) => return out.compound(LIST, |list| items.iter().for_each(|it| write_field(list, it))),
        Field::Table(table) => return write_table(out, table, |name| Value::Symbol(name)),
    });
}

/// `key` makes a string or a symbol of each name.
pub(crate) fn write_table(out: &mut Writer, table: Table, key: fn(&[u8]) -> Value) {
    out.compound(MAP, |map| table.iter().for_each(|(name, field)| write_field(map.put(key(name)), field)));
}
