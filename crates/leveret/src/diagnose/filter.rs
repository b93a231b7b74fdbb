//! A filter as options on the command line.

use super::moment;
use crate::failure::{ExitKind, Result};
use jiff::Timestamp;
use leveret_api::MessageFilter;
use serde::Serialize;
use serde_json::{Value as Json, json};
use std::collections::BTreeSet;

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Filter")]
pub struct ContentOptions {
    /// Those that came, or in history left, at this time or later: a local time (14:00, 2026-01-31 14:00) or a span back (30m)
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    pub since: Option<Timestamp>,
    /// Those before this time
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    until: Option<Timestamp>,
    /// Those that were published to this exchange
    #[arg(long, value_name = "NAME")]
    exchange: Option<String>,
    /// Those with this routing key
    #[arg(long, value_name = "KEY")]
    routing_key: Option<String>,
    /// Those with this header; may be repeated. 7 is a number, and '"7"' text
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = condition)]
    headers: Vec<(String, Json)>,
    /// Those with this value in a JSON body, as in /order/id=4711; may be repeated
    #[arg(long = "field", value_name = "POINTER=VALUE", value_parser = condition)]
    fields: Vec<(String, Json)>,
    /// Those with this text in the body or in a header's value
    #[arg(long, value_name = "TEXT")]
    contains: Option<String>,
    /// Those of one group that `leveret failures` lists
    #[arg(long, value_name = "ID")]
    failure: Option<String>,
}

fn condition(text: &str) -> std::result::Result<(String, Json), &'static str> {
    let (name, value) = text.split_once('=').ok_or("it needs an =")?;
    Ok((name.into(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}

impl ContentOptions {
    /// `None` if no option was given.
    pub fn into_filter(self) -> Result<Option<MessageFilter>> {
        let Self { since, until, exchange, routing_key, headers, fields, contains, failure } = self;
        if let Some(since) = since.filter(|&since| since > Timestamp::now()) {
            return Err(ExitKind::Usage.because(format!("--since: {since} is yet to come. Give the date too.")));
        }
        let [since, until] = [since, until].map(|time| time.map(|time| time.to_string()));
        for (option, conditions) in [("--header", &headers), ("--field", &fields)] {
            let mut names = BTreeSet::new();
            if let Some((name, _)) = conditions.iter().find(|(name, _)| !names.insert(name)) {
                return Err(
                    ExitKind::Usage.because(format!("{option}: {name} is given twice, and all conditions must hold"))
                );
            }
        }
        let [headers, json] = [headers, fields].map(|conditions| conditions.into_iter().collect());
        let filter = MessageFilter { since, until, exchange, routing_key, headers, json, contains, failure };
        Ok(Some(filter).filter(|filter| *filter != MessageFilter::default()))
    }
}

/// The parameters of a list: the fields of `query`, and the filter.
pub fn parameters(query: &impl Serialize, filter: Option<MessageFilter>) -> Json {
    let mut parameters = json!(query);
    parameters["filter"] = json!(filter);
    parameters
}
