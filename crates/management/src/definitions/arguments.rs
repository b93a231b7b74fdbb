//! Arguments that survive an export.
//!
//! JSON has no byte array, decimal, timestamp or void, and one kind of integer. Where that would change what an entry
//! does, `amqp_arguments` stands beside `arguments`, with the field table in base64. RabbitMQ ignores it.

use super::file::Object;
use crate::json::{from_table, to_table};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use leveret_codec::{Table, TableBuf, Value};
use serde_json::{Map, Value as Json};

/// The arguments of a queue or an exchange, which a declaration may give with integers of any width.
pub fn write_declared(entry: &mut Json, arguments: Table) {
    let widened = arguments.iter().map(|(key, value)| (key, value.as_integer().map_or(value, Value::I64)));
    write(entry, TableBuf::from_iter(widened).view());
}

/// The arguments of a binding, which an unbind must give byte for byte.
pub fn write(entry: &mut Json, arguments: Table) {
    let plain = from_table(arguments);
    let read_back = plain.as_object().and_then(|plain| to_table(plain).ok());
    if read_back.is_none_or(|table| table.view().sorted() != arguments.sorted()) {
        entry["amqp_arguments"] = BASE64_STANDARD.encode(arguments.as_bytes()).into();
    }
    entry["arguments"] = plain;
}

/// Joins `arguments` and `amqp_arguments`. For one that was edited, added or removed since the export, the JSON wins.
pub fn read(entry: &str, Object(plain): Object, exact: Option<String>) -> Result<TableBuf, String> {
    let damaged = || format!("{entry} has damaged amqp_arguments. Remove that field to import its arguments as shown.");
    let exact = BASE64_STANDARD.decode(exact.unwrap_or_default()).map_err(|_| damaged())?;
    let exact = Table::parse(&exact).map_err(|_| damaged())?;
    let exported = from_table(exact);
    let (untouched, edited): (Map<_, _>, Map<_, _>) =
        plain.into_iter().partition(|(key, value)| exported.get(key) == Some(value));
    let edited = to_table(&edited).map_err(|cause| format!("{entry} has invalid arguments: {cause}."))?;
    let untouched = exact.iter().filter(|(key, _)| untouched.contains_key(&*String::from_utf8_lossy(key)));
    Ok(untouched.chain(edited.view().iter()).collect())
}
