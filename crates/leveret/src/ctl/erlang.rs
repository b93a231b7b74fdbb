//! Values as `rabbitmqctl` prints them, which is mostly as Erlang does.

use leveret_server::text::harmless;
use serde_json::{Value as Json, json};

/// How the API, too, shows a void.
const VOID: &str = "undefined";

/// A cell of a table.
pub fn cell(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => harmless(text).into(),
        Json::Array(items) => format!("[{}]", join(items.iter().map(cell), ", ")),
        Json::Object(map) => {
            format!(
                "#{{{}}}",
                join(map.iter().map(|(key, value)| format!("{} => {}", harmless(key), cell(value))), ", ")
            )
        }
        other => other.to_string(),
    }
}

/// What a policy sets.
pub fn settings(value: &Json) -> String {
    let pair = |(key, value): (&String, _)| format!("{{<<{}>>, {}}}", string(key), cell(value));
    format!("[{}]", join(value.as_object().into_iter().flatten().map(pair), ", "))
}

/// An AMQP field table, or a value in one.
pub fn term(value: &Json) -> String {
    match value {
        Json::Null => VOID.into(),
        Json::String(text) if text == VOID => VOID.into(),
        Json::String(text) => string(text),
        Json::Array(items) => format!("[{}]", join(items.iter().map(term), ",")),
        Json::Object(map) => {
            format!("[{}]", join(map.iter().map(|(key, value)| format!("{{{},{}}}", string(key), term(value))), ","))
        }
        other => other.to_string(),
    }
}

/// Erlang takes a list of numbers for a string only if each is a printable character of Latin-1.
fn string(text: &str) -> String {
    let is_printable = |it: char| matches!(it, ' '..='~' | '\u{a0}'..='\u{ff}' | '\t' | '\n' | '\r');
    if text.is_empty() || !text.chars().all(is_printable) {
        return format!("[{}]", join(text.chars().map(|it| u32::from(it).to_string()), ","));
    }
    format!("\"{}\"", harmless(&text.replace('\\', "\\\\").replace('"', "\\\"")))
}

/// A field table as `--formatter json` has it: a list of `[key, type, value]`.
pub fn typed_table(table: &Json) -> Json {
    let entry = |(key, value)| {
        let (kind, value) = typed(value);
        json!([key, kind, value])
    };
    table.as_object().into_iter().flatten().map(entry).collect()
}

fn typed(value: &Json) -> (&'static str, Json) {
    match value {
        Json::Null => ("void", VOID.into()),
        Json::String(text) if text == VOID => ("void", VOID.into()),
        Json::Bool(_) => ("bool", value.clone()),
        Json::Number(number) => (if number.is_f64() { "double" } else { "long" }, value.clone()),
        Json::String(_) => ("longstr", value.clone()),
        Json::Array(items) => ("array", items.iter().map(|item| json!(typed(item))).collect()),
        Json::Object(_) => ("table", typed_table(value)),
    }
}

pub fn join(parts: impl Iterator<Item = String>, separator: &str) -> String {
    parts.collect::<Vec<_>>().join(separator)
}
