//! `leveret lost`.

use super::filter::ContentOptions;
use super::listing::PageOptions;
use super::message::{ID, MESSAGE_ID, MessageColumn, MessageView, PAYLOAD, ROUTING_KEY, SOURCE, whole_seconds};
use super::progress::{self, WorkSummary};
use super::vhost::{RemoteVhost, SharedOptions};
use crate::failure::{ExitKind, Result};
use crate::printer::{TextColumn, counted, or_blank};
use leveret_api::{Discarded, HeldMessage, ListPage, LossSummary, LostChoice, LostFilter, PageQuery, ReplayCounts};
use serde::de::DeserializeOwned;
use std::collections::BTreeSet;
use std::process::ExitCode;

const REASON: MessageColumn = TextColumn("REASON", |it| or_blank(it.reason.as_ref()));
const LOST_AT: MessageColumn = TextColumn("LOST AT", |it| or_blank(it.lost_at.as_deref().map(whole_seconds)));
const SUMMARY: &[TextColumn<LossSummary>] = &[
    TextColumn("SOURCE", |it| it.source.to_string()),
    TextColumn("REASON", |it| it.reason.clone()),
    TextColumn("KEPT", |it| it.kept.to_string()),
    TextColumn("TOTAL", |it| it.total.to_string()),
    TextColumn("LAST AT", |it| whole_seconds(&it.last_at)),
];
/// How many different causes are spelled out under a table.
const CAUSES_MAX: usize = 10;

#[derive(clap::Args)]
pub struct LostOptions {
    /// Without one, it lists
    #[command(subcommand)]
    command: Option<LostCommand>,
}

#[derive(clap::Subcommand)]
enum LostCommand {
    /// List the messages that are kept, newest first
    List {
        #[command(flatten)]
        filter: FilterOptions,
        #[command(flatten)]
        view: MessageView,
        #[command(flatten)]
        content: ContentOptions,
    },
    /// Count the losses by source and reason
    Summary(PageOptions),
    /// Send messages through their exchange again, or back to the queue that dropped them
    Replay {
        #[command(flatten)]
        choice: ChoiceOptions,
        /// Send them to this queue instead
        #[arg(long, value_name = "QUEUE")]
        to_queue: Option<String>,
    },
    /// Remove messages for good
    Discard {
        /// On a terminal, do not ask first
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        choice: ChoiceOptions,
    },
}

#[derive(Default, clap::Args)]
struct FilterOptions {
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
struct ChoiceOptions {
    /// One message, by the ID that a list shows; may be repeated
    #[arg(long = "id", value_name = "ID", conflicts_with_all = ["FilterOptions", "all"])]
    ids: Vec<String>,
    #[command(flatten)]
    filter: FilterOptions,
    /// Every lost message in the virtual host
    #[arg(long, conflicts_with = "FilterOptions")]
    all: bool,
    /// Count what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Leave alone what has been lost since the dry run that printed this
    #[arg(long, value_name = "TIME")]
    as_of: Option<String>,
    #[command(flatten)]
    content: ContentOptions,
}

impl From<FilterOptions> for LostFilter {
    fn from(FilterOptions { reason, source, message_id }: FilterOptions) -> Self {
        Self { reason, source, message_id }
    }
}

impl ChoiceOptions {
    fn into_request(self, to_queue: Option<String>) -> Result<LostChoice> {
        let Self { ids, filter: FilterOptions { reason, source, message_id }, all, dry_run, as_of, content } = self;
        let filter = content.into_filter()?;
        if ids.is_empty() && [&reason, &source, &message_id].iter().all(|it| it.is_none()) && filter.is_none() && !all {
            return Err(ExitKind::Usage
                .because("say which: --id, or any of --reason, --source, --message-id and the filters, or --all"));
        }
        Ok(LostChoice {
            ids: (!ids.is_empty()).then_some(ids),
            reason,
            source,
            message_id,
            filter,
            all,
            to_queue,
            dry_run,
            as_of,
        })
    }
}

pub fn run(options: LostOptions, shared: SharedOptions) -> Result<ExitCode> {
    let out = shared.printer();
    let list_all =
        || LostCommand::List { filter: Default::default(), view: Default::default(), content: Default::default() };
    match options.command.unwrap_or_else(list_all) {
        LostCommand::List { filter, view, content } => {
            let (parameters, vhost) = shared.connect_to_list(&LostFilter::from(filter), content.into_filter()?)?;
            list(&vhost, &parameters, &view).map(|()| ExitCode::SUCCESS)
        }
        LostCommand::Summary(paging) => {
            let vhost = shared.connect()?;
            let pages = paging.open(&vhost, &["lost", "summary"], &(), None)?;
            pages.print("Nothing has been lost.", &|losses| out.table(SUMMARY, losses)).map(|()| ExitCode::SUCCESS)
        }
        LostCommand::Replay { choice, to_queue } => {
            let choice = choice.into_request(to_queue)?;
            let reply: ReplayCounts = act(&shared.connect_for_long_work()?, "replay", &choice)?;
            WorkSummary { verb: "replayed", done: reply.replayed, why: &reply.why, as_of: reply.as_of.as_deref() }
                .print(out, &reply)
        }
        LostCommand::Discard { choice, yes } => {
            let (choice, vhost) = (choice.into_request(None)?, shared.connect_for_long_work()?);
            let (is_dry_run, choice) = (choice.dry_run, LostChoice { dry_run: true, ..choice });
            let mut reply: Discarded = act(&vhost, "discard", &choice)?;
            if !is_dry_run {
                progress::confirm(&format!("Discard {} for good?", counted(reply.discarded, "message")), yes)?;
                reply = act(
                    &vhost,
                    "discard",
                    &LostChoice { dry_run: false, as_of: choice.as_of.clone().or(reply.as_of), ..choice },
                )?;
            }
            WorkSummary { verb: "discarded", done: reply.discarded, why: &[], as_of: reply.as_of.as_deref() }
                .print(out, &reply)
        }
    }
}

fn list(vhost: &RemoteVhost, filter: &serde_json::Value, view: &MessageView) -> Result {
    let cause = |HeldMessage { source, reason, detail, .. }: &HeldMessage| {
        format!("{source}, {}: {}.", or_blank(reason.as_ref()), or_blank(detail.as_ref()))
    };
    view.open(vhost, &["lost"], filter)?.print("No such lost message is kept.", &|messages| {
        view.show(vhost.out, &[LOST_AT, REASON, SOURCE, ROUTING_KEY, MESSAGE_ID, PAYLOAD, ID], messages)?;
        vhost.out.line("")?;
        let mut seen = BTreeSet::new();
        let causes = messages.iter().map(cause).filter(|cause| seen.insert(cause.clone()));
        causes.take(CAUSES_MAX).try_for_each(|cause| vhost.out.line(cause))
    })
}

/// Asks for a replay or a discard, and shows its progress.
fn act<T: DeserializeOwned>(vhost: &RemoteVhost, action: &str, choice: &LostChoice) -> Result<T> {
    progress::watch(&|| count_kept(vhost, choice), u64::MAX, || vhost.post(&["lost", action], choice))
}

/// How many of the chosen messages are still kept, if the summary can tell and that number is going to fall.
fn count_kept(vhost: &RemoteVhost, choice: &LostChoice) -> Option<u64> {
    if choice.ids.is_some() || choice.message_id.is_some() || choice.filter.is_some() || choice.dry_run {
        return None;
    }
    let page = PageQuery { limit: Some(PageQuery::LIMIT_MAX), ..PageQuery::default() };
    let summary: ListPage<LossSummary> =
        vhost.get(&["lost", "summary"], |request| request.query(&choice.filter()).query(&page)).ok()?;
    Some(summary.items.iter().map(|loss| loss.kept).sum())
}
