//! `leveret explain`.

use super::screen::{self, Column, plain};
use super::{DEFAULT_EXCHANGE, Shared, elements, progress, text};
use crate::remote::Result;
use serde_json::{Map, Value as Json, json};
use std::process::ExitCode;

const SUGGESTIONS: &[Column] = &[
    ("EXCHANGE", |it| screen::exchange_name(&it["exchange"]).into()),
    // Quoted, or stray white space would not show.
    ("BINDING", |it| format!("'{}'", text(&it["routing_key"]))),
    ("LEADS TO", |it| format!("{} '{}'", text(&it["destination_type"]), text(&it["destination"]))),
    ("WHY", |it| plain(&it["why"])),
];

#[derive(clap::Args)]
pub struct Options {
    /// The default exchange is '' or amq.default
    exchange: String,
    #[arg(default_value = "")]
    routing_key: String,
    /// A header, whose value is JSON if it reads as that, and else text; may be repeated
    #[arg(short = 'H', long = "header", value_name = "NAME=VALUE", value_parser = header)]
    headers: Vec<(String, Json)>,
    /// The message's properties, as in {"message_id": "4711"}
    #[arg(long, value_name = "JSON", value_parser = object)]
    properties: Option<Map<String, Json>>,
}

fn header(pair: &str) -> std::result::Result<(String, Json), &'static str> {
    let (name, value) = pair.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.parse().unwrap_or_else(|_| value.into())))
}

fn object(text: &str) -> serde_json::Result<Map<String, Json>> {
    serde_json::from_str(text)
}

pub(super) fn run(options: Options, shared: Shared) -> Result<ExitCode> {
    let Options { exchange, routing_key, headers, properties } = options;
    let (broker, mut properties) = (shared.connect()?, properties.unwrap_or_default());
    if let Json::Object(given) = properties.entry("headers").or_insert(json!({})) {
        given.extend(headers);
    }
    let path = ["exchanges", if exchange.is_empty() { DEFAULT_EXCHANGE } else { &exchange }, "explain"];
    let trace = progress::spin(|| broker.post(&path, json!({"routing_key": routing_key, "properties": properties})))?;
    if broker.is_json { screen::json(&trace) } else { show(&trace) }.map(|()| ExitCode::SUCCESS)
}

fn show(trace: &Json) -> Result {
    for step in elements(&trace["steps"]) {
        let is_outer = matches!(text(&step["kind"]), "exchange" | "delay" | "cancel" | "deduplication");
        screen::line(format!("{}{}", if is_outer { "" } else { "  " }, text(&step["text"])))?;
    }
    if trace["truncated"] == true {
        screen::line("Further steps are left out.")?;
    }
    screen::line("")?;
    let queues = Vec::from_iter(elements(&trace["queues"]).iter().map(|queue| format!("'{}'", text(queue))));
    screen::line(match queues.len() as u64 {
        0 if trace["routed"] == true => "It reaches a client directly.".into(),
        0 => "It reaches no queue.".into(),
        count => format!("It reaches {}: {}.", screen::counted(count, "queue"), queues.join(", ")),
    })?;
    let suggestions = elements(&trace["suggestions"]);
    if !suggestions.is_empty() {
        screen::line("")?;
        screen::line("Near misses:")?;
        screen::table(SUGGESTIONS, suggestions)?;
    }
    if let Some(count @ 1..) = trace["suggestions_left_out"].as_u64() {
        screen::line(format!("And {count} more, none of them nearer."))?;
    }
    Ok(())
}
