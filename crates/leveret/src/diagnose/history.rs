//! `leveret history`, `leveret rewind` and `leveret audit`.

use super::listing::PageOptions;
use super::message::{PREVIEW_BYTES, preview, whole_seconds};
use super::progress::{self, WorkSummary};
use super::vhost::{RemoteVhost, SharedOptions};
use super::{moment, story};
use crate::failure::{ExitKind, Result};
use crate::printer::{TextColumn, counted, or_blank};
use jiff::Timestamp;
use leveret_api::{
    AuditEntry, Hindrance, HistoryChoice, HistoryItem, HistoryPage, HistoryQuery, MessageFilter, Rewound,
};
use serde_json::json;
use std::process::ExitCode;

const ITEMS: &[TextColumn<HistoryItem>] = &[
    TextColumn("LEFT AT", |it| whole_seconds(&it.left_at)),
    TextColumn("EXIT", |it| if it.in_doubt { "in_doubt".into() } else { it.exit.clone() }),
    TextColumn("REASON", |it| or_blank(it.reason.as_ref())),
    TextColumn("USER", |it| or_blank(it.by.user.as_ref())),
    TextColumn("MESSAGE ID", |it| or_blank(it.message_id.as_ref())),
    TextColumn("PAYLOAD", |it| it.content.as_ref().map_or("(not kept)".into(), preview)),
    TextColumn("ID", |it| it.id.clone()),
];
const AUDIT: &[TextColumn<AuditEntry>] = &[
    TextColumn("AT", |it| whole_seconds(&it.at)),
    TextColumn("USER", |it| it.user.clone()),
    TextColumn("VIA", |it| it.via.clone()),
    TextColumn("ACTION", |it| it.action.clone()),
    TextColumn("KIND", |it| it.kind.clone()),
    TextColumn("NAME", |it| it.name.clone()),
    TextColumn("VHOST", |it| or_blank(it.vhost.as_ref())),
];

#[derive(clap::Args)]
struct Conditions {
    /// Those that left at this time or later: a local time (14:00, 2026-01-31 14:00) or a span back (30m)
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    since: Option<Timestamp>,
    /// Those that left before this time
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    until: Option<Timestamp>,
    /// Those with this message_id property
    #[arg(long)]
    message_id: Option<String>,
    /// Those that were moved or dropped for this reason, such as purged, deleted or rejected
    #[arg(long)]
    reason: Option<String>,
    /// Those that an auto-ack consumer was sent just before its connection broke
    #[arg(long)]
    in_doubt: bool,
    /// Those that fit this filter of the HTTP API, as in {"json": {"/order/id": 4711}}
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<MessageFilter>(text))]
    filter: Option<MessageFilter>,
}

#[derive(clap::Args)]
pub struct ListOptions {
    queue: String,
    #[command(flatten)]
    conditions: Conditions,
    #[command(flatten)]
    paging: PageOptions,
}

#[derive(clap::Args)]
pub struct RewindOptions {
    queue: String,
    /// One item, by the ID that `find` or `history` shows; may be repeated
    #[arg(long = "id", value_name = "ID", conflicts_with = "all")]
    ids: Vec<String>,
    #[command(flatten)]
    conditions: Conditions,
    /// All that history has of the queue
    #[arg(long, conflicts_with = "Conditions")]
    all: bool,
    /// Put the copies in this queue instead
    #[arg(long, value_name = "QUEUE")]
    to_queue: Option<String>,
    /// Count what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Leave alone what has left since the dry run that printed this
    #[arg(long, value_name = "TIME")]
    as_of: Option<String>,
}

impl Conditions {
    fn into_query(self, queue: &str) -> Result<(HistoryQuery, MessageFilter)> {
        let Self { since, until, message_id, reason, in_doubt, filter } = self;
        if let Some(since) = since.filter(|&since| since > Timestamp::now()) {
            return Err(ExitKind::Usage.because(format!("--since: {since} is yet to come. Give the date too.")));
        }
        let (filter, text) = (filter.unwrap_or_default(), |time: Timestamp| time.to_string());
        let filter = MessageFilter {
            since: since.map(text).or(filter.since),
            until: until.map(text).or(filter.until),
            ..filter
        };
        let (queue, in_doubt, json) = (Some(queue.into()), in_doubt.then_some(true), json!(filter).to_string());
        Ok((HistoryQuery { queue, message_id, correlation_id: None, reason, in_doubt, filter: Some(json) }, filter))
    }
}

pub fn list(ListOptions { queue, conditions, paging }: ListOptions, shared: SharedOptions) -> Result<ExitCode> {
    let ((query, _), vhost) = (conditions.into_query(&queue)?, shared.connect()?);
    let pages = paging.open(&vhost, &["history"], &query, (!vhost.out.is_json()).then_some(PREVIEW_BYTES))?;
    pages.print("History has no such message.", &|items| vhost.out.table(ITEMS, items))?;
    vhost.out.banner(story::reach(&outline(&vhost, &queue)?))?;
    Ok(ExitCode::SUCCESS)
}

/// A page for the sake of what is beside its items.
fn outline(vhost: &RemoteVhost, queue: &str) -> Result<HistoryPage> {
    vhost.get(&["history"], |request| request.query(&json!({"queue": queue, "limit": 1, "truncate": 0})))
}

pub fn rewind(options: RewindOptions, shared: SharedOptions) -> Result<ExitCode> {
    let RewindOptions { queue, ids, conditions, all, to_queue, dry_run, as_of } = options;
    let since = conditions.since;
    let (HistoryQuery { message_id, reason, in_doubt, .. }, filter) = conditions.into_query(&queue)?;
    let (ids, filter) = ((!ids.is_empty()).then_some(ids), Some(filter).filter(|it| *it != MessageFilter::default()));
    if !(all || ids.is_some() || message_id.is_some() || reason.is_some() || in_doubt.is_some() || filter.is_some()) {
        let ways =
            "say which: --id, --all, or any of --since, --until, --reason, --in-doubt, --message-id and --filter";
        return Err(ExitKind::Usage.because(ways));
    }
    let choice = HistoryChoice { queue, ids, message_id, reason, in_doubt, filter, all, to_queue, dry_run, as_of };
    let vhost = shared.connect_for_long_work()?;
    let (out, reply) = (vhost.out, progress::spin(|| vhost.post::<Rewound>(&["history", "rewind"], &choice))?);
    WorkSummary { verb: "rewound", done: reply.replayed, remaining: 0, is_dry_run: dry_run, why_some_stay: "" }
        .print(out, &reply)?;
    for Hindrance { cause, count } in &reply.why {
        let were = if dry_run { "would not be" } else { "not" };
        out.banner(format!("{} {were} rewound: {}", counted(*count, "message"), explain(cause)))?;
    }
    let history = outline(&vhost, &choice.queue)?;
    let is_covered = history.complete_since.parse().is_ok_and(|complete: Timestamp| since >= Some(complete));
    if choice.ids.is_none() && !is_covered {
        out.banner(story::reach(&history))?;
    }
    if let Some(as_of) = reply.as_of {
        out.banner(format!("To rewind no more than these, put --as-of {as_of} in place of --dry-run."))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn explain(cause: &str) -> &str {
    match cause {
        "no_body" => {
            "history has only the trail. It keeps bodies for a queue whose `x-history` or policy says `bodies`."
        }
        "no_queue" => "the queue does not exist. Declare it again, or add --to-queue.",
        "full" => "the queue is at its length limit, and a rewind pushes nothing out.",
        "not_permitted" => "this user may not write to the queue.",
        "gone" => "history was trimmed meanwhile.",
        other => other,
    }
}

pub fn audit(paging: PageOptions, shared: SharedOptions) -> Result<ExitCode> {
    if shared.vhost.is_some() {
        return Err(ExitKind::Usage.because("--vhost: the audit is of the whole broker"));
    }
    let vhost = shared.connect()?;
    let pages = paging.open(&vhost, &["audit"], &(), None)?;
    pages.print("The audit is empty.", &|entries| vhost.out.table(AUDIT, entries)).map(|()| ExitCode::SUCCESS)
}
