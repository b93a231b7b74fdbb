//! `leveret peek` and `leveret move`.

use super::message::{ID, MESSAGE_ID, PAYLOAD, ROUTING_KEY, STATE, View};
use super::{Shared, progress};
use crate::remote::Result;
use serde_json::json;
use std::process::ExitCode;

const WHY_SOME_STAY: &str = "not ready, of no known origin, or bound for a place that is missing, full or not yours \
                             to write to. --to-queue names a place.";

#[derive(clap::Args)]
pub struct Peek {
    queue: String,
    #[command(flatten)]
    view: View,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("selection").required(true))]
pub struct Move {
    queue: String,
    /// One message, by the ID that a list shows; may be repeated
    #[arg(long = "id", value_name = "ID", group = "selection")]
    ids: Vec<String>,
    /// Those with this message_id property
    #[arg(long, group = "selection")]
    message_id: Option<String>,
    /// Every ready message
    #[arg(long, group = "selection")]
    all: bool,
    /// No more than this many
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<u64>,
    /// Without it, each goes back to where it failed
    #[arg(long, value_name = "QUEUE")]
    to_queue: Option<String>,
    /// Count what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub(super) fn peek(Peek { queue, view }: Peek, shared: Shared) -> Result<ExitCode> {
    let show = |items: &[_]| view.show(&[STATE, ROUTING_KEY, MESSAGE_ID, PAYLOAD, ID], items);
    view.open(&shared.connect()?, &["queues", &queue, "messages"], Vec::new())?.print("No messages.", show)?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn move_messages(options: Move, shared: Shared) -> Result<ExitCode> {
    let Move { queue, ids, message_id, all, limit, to_queue, dry_run } = options;
    let broker = shared.connect_for_long_work()?;
    let ready = || (all && !dry_run).then(|| broker.get(&["queues", &queue], &[]))?.ok()?["messages_ready"].as_u64();
    let body = json!({
        "ids": (!ids.is_empty()).then_some(ids), "message_id": message_id, "all": all,
        "limit": limit, "to_queue": to_queue, "dry_run": dry_run,
    });
    let reply = progress::watch(ready, limit.unwrap_or(u64::MAX), || broker.post(&["queues", &queue, "move"], body))?;
    broker.report(&reply, "moved", dry_run, WHY_SOME_STAY)
}
