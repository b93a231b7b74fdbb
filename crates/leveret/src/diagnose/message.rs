//! Messages in a table, or each in full.

use super::listing::{Pages, Paging};
use super::screen::{self, Column, plain};
use super::{Broker, text};
use crate::remote::Result;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::Value as Json;

const PREVIEW_CHARACTERS: usize = 40;
/// Enough for that many of any script.
const PREVIEW_BYTES: &str = "160";

pub const STATE: Column = ("STATE", |item| plain(&item["state"]));
pub const SOURCE: Column = ("SOURCE", screen::source);
pub const ROUTING_KEY: Column = ("ROUTING KEY", |item| plain(&item["routing_key"]));
pub const MESSAGE_ID: Column = ("MESSAGE ID", |item| plain(&item["properties"]["message_id"]));
pub const PAYLOAD: Column = ("PAYLOAD", preview);
pub const ID: Column = ("ID", |item| plain(&item["id"]));

#[derive(Default, clap::Args)]
pub struct View {
    /// Show each message whole, with its properties, in place of a table
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    paging: Paging,
}

impl View {
    pub(super) fn open<'a>(
        &self,
        broker: &'a Broker,
        path: &'a [&'a str],
        mut query: Vec<(&'a str, &'a str)>,
    ) -> Result<Pages<'a>> {
        query.extend((!self.full && !broker.is_json).then_some(("truncate", PREVIEW_BYTES)));
        self.paging.open(broker, path, query)
    }

    pub fn show(&self, columns: &[Column], items: &[Json]) -> Result {
        if self.full { items.iter().try_for_each(show_in_full) } else { screen::table(columns, items) }
    }
}

fn show_in_full(item: &Json) -> Result {
    let fields = ["id", "state", "reason", "detail", "lost_at", "due_at", "exchange", "routing_key"];
    let own = fields.into_iter().filter_map(|name| Some((name, item.get(name)?)));
    let properties = item["properties"].as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value));
    screen::line(format!("source: {}", screen::source(item)))?;
    own.chain(properties).try_for_each(|(name, value)| screen::line(format!("{name}: {}", plain(value))))?;
    screen::line(format!("payload ({} bytes, {}):", item["payload_bytes"], text(&item["payload_encoding"])))?;
    // Indented, so that no line of it passes for a field.
    text(&item["payload"]).lines().try_for_each(|line| screen::line(format!("  {line}")))?;
    screen::line("")
}

fn preview(item: &Json) -> String {
    let (payload, size) = (text(&item["payload"]), item["payload_bytes"].as_u64().unwrap_or(0));
    // Text that was cut within a character comes in base64 too.
    let is_base64 = item["payload_encoding"] == "base64";
    let bytes = if is_base64 { BASE64_STANDARD.decode(payload).unwrap_or_default() } else { payload.into() };
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let shown: String = valid.chars().take(PREVIEW_CHARACTERS).collect();
    match shown.len() as u64 == size {
        true => shown,
        false if shown.chars().count() == PREVIEW_CHARACTERS => format!("{shown}… ({size} bytes)"),
        false => format!("({size} bytes, not text)"),
    }
}
