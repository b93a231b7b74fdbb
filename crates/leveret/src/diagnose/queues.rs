//! `leveret peek` and `leveret move`.

use super::message::{ID, MESSAGE_ID, MessageView, PAYLOAD, ROUTING_KEY, STATE};
use super::progress::{self, WorkSummary};
use super::vhost::SharedOptions;
use crate::failure::Result;
use leveret_api::{MoveRequest, Moved};
use serde::Deserialize;
use std::process::ExitCode;

const WHY_SOME_STAY: &str = "not ready, of no known origin, or bound for a place that is missing, full or not yours \
                             to write to. --to-queue names a place.";

#[derive(clap::Args)]
pub struct PeekOptions {
    queue: String,
    #[command(flatten)]
    view: MessageView,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("selection").required(true))]
pub struct MoveOptions {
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

#[derive(Deserialize)]
struct ReadyCount {
    messages_ready: u64,
}

pub fn peek(PeekOptions { queue, view }: PeekOptions, shared: SharedOptions) -> Result<ExitCode> {
    let vhost = shared.connect()?;
    let show = |messages: &[_]| view.show(vhost.out, &[STATE, ROUTING_KEY, MESSAGE_ID, PAYLOAD, ID], messages);
    view.open(&vhost, &["queues", &queue, "messages"], &())?.print("No messages.", &show)?;
    Ok(ExitCode::SUCCESS)
}

pub fn move_messages(options: MoveOptions, shared: SharedOptions) -> Result<ExitCode> {
    let MoveOptions { queue, ids, message_id, all, limit, to_queue, dry_run } = options;
    let vhost = shared.connect_for_long_work()?;
    let ready = || {
        let count = (all && !dry_run).then(|| vhost.get::<ReadyCount>(&["queues", &queue], |request| request))?;
        Some(count.ok()?.messages_ready)
    };
    let request = MoveRequest { ids: (!ids.is_empty()).then_some(ids), message_id, all, limit, to_queue, dry_run };
    let work = || vhost.post(&["queues", &queue, "move"], &request);
    let reply @ Moved { moved: done, remaining } = progress::watch(&ready, limit.unwrap_or(u64::MAX), work)?;
    WorkSummary { verb: "moved", done, remaining, is_dry_run: dry_run, why_some_stay: WHY_SOME_STAY }
        .print(vhost.out, &reply)
}
