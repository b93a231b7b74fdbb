//! `leveret lost`.

use super::listing::Paging;
use super::message::{ID, MESSAGE_ID, PAYLOAD, ROUTING_KEY, SOURCE, View};
use super::screen::{self, Column, plain};
use super::{Broker, Shared, elements, progress, text};
use crate::remote::{Exit, Result};
use serde_json::{Value as Json, json};
use std::collections::BTreeSet;
use std::process::ExitCode;

const REASON: Column = ("REASON", |item| plain(&item["reason"]));
const LOST_AT: Column = ("LOST AT", |item| screen::time(&item["lost_at"]));
const SUMMARY: &[Column] = &[
    SOURCE,
    REASON,
    ("KEPT", |item| plain(&item["kept"])),
    ("TOTAL", |item| plain(&item["total"])),
    ("LAST AT", |item| screen::time(&item["last_at"])),
];
/// How many different causes are spelled out under a table.
const CAUSES_MAX: usize = 10;
const WHY_SOME_STAY: &str = "the way is still missing, full or not yours to write to. Mend it, or add --to-queue.";

#[derive(clap::Args)]
pub struct Options {
    /// Without one, it lists
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the messages that are kept, newest first
    List {
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        view: View,
    },
    /// Count the losses by source and reason
    Summary(Paging),
    /// Send messages through their exchange again, or back to the queue that dropped them
    Replay {
        #[command(flatten)]
        selection: Selection,
        /// Send them to this queue instead
        #[arg(long, value_name = "QUEUE")]
        to_queue: Option<String>,
    },
    /// Remove messages for good
    Discard(Selection),
}

#[derive(Default, clap::Args)]
struct Filter {
    /// unroutable, rejected, expired, maxlen, delivery_limit or queue_expired
    #[arg(long)]
    reason: Option<String>,
    /// The queue or the exchange that dropped them
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Those with this message_id property
    #[arg(long)]
    message_id: Option<String>,
}

#[derive(clap::Args)]
struct Selection {
    /// One message, by the ID that a list shows; may be repeated
    #[arg(long = "id", value_name = "ID", conflicts_with_all = ["Filter", "all"])]
    ids: Vec<String>,
    #[command(flatten)]
    filter: Filter,
    /// Every lost message in the virtual host
    #[arg(long, conflicts_with = "Filter")]
    all: bool,
    /// Count what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Filter {
    fn query(&self) -> Vec<(&str, &str)> {
        let fields = [("reason", &self.reason), ("source", &self.source), ("message_id", &self.message_id)];
        fields.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?))).collect()
    }
}

pub(super) fn run(options: Options, shared: Shared) -> Result<ExitCode> {
    match options.command.unwrap_or(Command::List { filter: Filter::default(), view: View::default() }) {
        Command::List { filter, view } => list(&shared.connect()?, &filter, &view)?,
        Command::Summary(paging) => paging
            .open(&shared.connect()?, &["lost", "summary"], Vec::new())?
            .print("Nothing has been lost.", |items| screen::table(SUMMARY, items))?,
        Command::Replay { selection, to_queue } => return selection.act(shared, ("replay", "replayed"), to_queue),
        Command::Discard(selection) => return selection.act(shared, ("discard", "discarded"), None),
    }
    Ok(ExitCode::SUCCESS)
}

fn list(broker: &Broker, filter: &Filter, view: &View) -> Result {
    view.open(broker, &["lost"], filter.query())?.print("No such lost message is kept.", |items| {
        view.show(&[LOST_AT, REASON, SOURCE, ROUTING_KEY, MESSAGE_ID, PAYLOAD, ID], items)?;
        let cause =
            |item: &Json| format!("{}, {}: {}.", screen::source(item), text(&item["reason"]), text(&item["detail"]));
        let mut seen = BTreeSet::new();
        screen::line("")?;
        items.iter().map(cause).filter(|cause| seen.insert(cause.clone())).take(CAUSES_MAX).try_for_each(screen::line)
    })
}

impl Selection {
    fn act(self, shared: Shared, (action, done): (&str, &str), to_queue: Option<String>) -> Result<ExitCode> {
        let Self { ids, filter, all, dry_run } = self;
        if ids.is_empty() && filter.query().is_empty() && !all {
            return Err(Exit::Usage.because("say which: --id, or any of --reason, --source and --message-id, or --all"));
        }
        let broker = shared.connect_for_long_work()?;
        let is_countable = ids.is_empty() && filter.message_id.is_none() && !dry_run;
        let kept = || {
            let query = [filter.query(), vec![("limit", "10000")]].concat();
            let summary = is_countable.then(|| broker.get(&["lost", "summary"], &query))?.ok()?;
            elements(&summary["items"]).iter().map(|item| item["kept"].as_u64()).sum()
        };
        let body = json!({
            "ids": (!ids.is_empty()).then_some(&ids), "all": all,
            "reason": filter.reason, "source": filter.source, "message_id": filter.message_id,
            "to_queue": to_queue, "dry_run": dry_run,
        });
        let reply = progress::watch(kept, u64::MAX, || broker.post(&["lost", action], body))?;
        broker.report(&reply, done, dry_run, WHY_SOME_STAY)
    }
}
