//! Messages in a table, or each in full.

use super::listing::{PageOptions, Pages};
use super::vhost::RemoteVhost;
use crate::failure::Result;
use crate::printer::{Printer, TextColumn, or_blank};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use leveret_api::{HeldMessage, MessageContent, PayloadEncoding};
use serde::Serialize;
use serde_json::json;

const PREVIEW_CHARACTERS: usize = 40;
/// A character takes up to four bytes.
pub const PREVIEW_BYTES: usize = 4 * PREVIEW_CHARACTERS;

pub type MessageColumn = TextColumn<HeldMessage>;

pub const STATE: MessageColumn = TextColumn("STATE", |it| it.state.name().into());
pub const SOURCE: MessageColumn = TextColumn("SOURCE", |it| it.source.to_string());
pub const ROUTING_KEY: MessageColumn = TextColumn("ROUTING KEY", |it| it.content.routing_key.clone());
pub const MESSAGE_ID: MessageColumn =
    TextColumn("MESSAGE ID", |it| or_blank(it.content.properties.message_id.as_ref()));
pub const PAYLOAD: MessageColumn = TextColumn("PAYLOAD", |it| preview(&it.content));
pub const ID: MessageColumn = TextColumn("ID", |it| it.id.clone());

#[derive(Default, clap::Args)]
pub struct MessageView {
    /// Show each message whole, with its properties, in place of a table
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    paging: PageOptions,
}

impl MessageView {
    pub fn open<'a>(
        &self,
        vhost: &'a RemoteVhost,
        path: &'a [&'a str],
        filter: &impl Serialize,
    ) -> Result<Pages<'a, HeldMessage>> {
        self.paging.open(vhost, path, filter, (!self.full && !vhost.out.is_json()).then_some(PREVIEW_BYTES))
    }

    pub fn show(&self, out: Printer, columns: &[MessageColumn], messages: &[HeldMessage]) -> Result {
        if self.full { messages.iter().try_for_each(|it| show_in_full(out, it)) } else { out.table(columns, messages) }
    }
}

/// A time of the API without its fraction of a second.
pub fn whole_seconds(time: &str) -> String {
    time.split_once('.').map_or(time.into(), |(seconds, _)| format!("{seconds}Z"))
}

fn show_in_full(out: Printer, message: &HeldMessage) -> Result {
    let HeldMessage { id, source, state, received_at, offset, origin, due_at, lost_at, reason, detail, content } =
        message;
    let MessageContent { exchange, routing_key, properties, payload, payload_encoding, payload_bytes } = content;
    out.lines(&[format!("source: {source}"), format!("id: {id}"), format!("state: {}", state.name())])?;
    out.line(format!("received_at: {received_at}"))?;
    offset.iter().try_for_each(|offset| out.line(format!("offset: {offset}")))?;
    for (name, value) in
        [("origin", origin), ("reason", reason), ("detail", detail), ("lost_at", lost_at), ("due_at", due_at)]
    {
        value.iter().try_for_each(|value| out.line(format!("{name}: {value}")))?;
    }
    out.lines(&[format!("exchange: {exchange}"), format!("routing_key: {routing_key}")])?;
    for (name, value) in json!(properties).as_object().into_iter().flatten() {
        out.line(format!("{name}: {}", value.as_str().map_or(value.to_string(), Into::into)))?;
    }
    out.line(format!("payload ({payload_bytes} bytes, {}):", payload_encoding.name()))?;
    // The payload is indented, so that none of its lines passes for a field.
    payload.lines().try_for_each(|line| out.line(format!("  {line}")))?;
    out.line("")
}

pub fn preview(&MessageContent { ref payload, payload_encoding, payload_bytes: size, .. }: &MessageContent) -> String {
    // Text that was cut within a character comes in base64 too.
    let bytes = match payload_encoding {
        PayloadEncoding::Base64 => BASE64_STANDARD.decode(payload).unwrap_or_default(),
        PayloadEncoding::String => payload.clone().into(),
    };
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let shown: String = valid.chars().take(PREVIEW_CHARACTERS).collect();
    match shown.len() as u64 == size {
        true => shown,
        false if shown.chars().count() == PREVIEW_CHARACTERS => format!("{shown}… ({size} bytes)"),
        false => format!("({size} bytes, not text)"),
    }
}
