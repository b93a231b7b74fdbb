//! All output passes through here, so that no payload or name can drive the terminal.

use super::{DEFAULT_EXCHANGE, text};
use crate::remote::Result;
use comfy_table::{Table, presets};
use leveret_server::text::{harmless, harmless_json};
use serde_json::Value as Json;
use std::io::{self, Write};

pub fn line(line: impl AsRef<str>) -> Result {
    Ok(writeln!(io::stdout(), "{}", harmless(line.as_ref()))?)
}

pub fn warn(line: &str) {
    let _ = writeln!(io::stderr(), "leveret: {}", harmless(line));
}

pub fn json(value: &Json) -> Result {
    line(harmless_json(value))
}

/// A column's heading, and its cell for an item.
pub type Column = (&'static str, fn(&Json) -> String);

pub fn table(columns: &[Column], items: &[Json]) -> Result {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(columns.iter().map(|(heading, _)| heading));
    table.add_rows(
        items
            .iter()
            .map(|item| columns.iter().map(move |(_, cell)| harmless(&cell(item)).into_owned()).collect::<Vec<_>>()),
    );
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    Ok(writeln!(io::stdout(), "{}", table.trim_fmt())?)
}

/// A string without its quotes, and nothing for `null`.
pub fn plain(field: &Json) -> String {
    match field {
        Json::Null | Json::String(_) => text(field).into(),
        other => other.to_string(),
    }
}

/// To the second.
pub fn time(field: &Json) -> String {
    text(field).split_once('.').map_or(plain(field), |(seconds, _)| format!("{seconds}Z"))
}

pub fn exchange_name(field: &Json) -> &str {
    Some(text(field)).filter(|name| !name.is_empty()).unwrap_or(DEFAULT_EXCHANGE)
}

/// The queue or the exchange that an item is about.
pub fn source(item: &Json) -> String {
    format!("{} '{}'", text(&item["source"]["kind"]), exchange_name(&item["source"]["name"]))
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
