//! `leveret find`: where each copy of a message is, and the command that gets it back.

use super::message::{ID, MESSAGE_ID, MessageView, PAYLOAD, ROUTING_KEY, SOURCE, STATE, whole_seconds};
use super::vhost::{RemoteVhost, SharedOptions};
use crate::failure::Result;
use crate::printer::or_blank;
use leveret_api::{FindQuery, HeldMessage, MessageState, NearMiss, ObjectKind};
use serde::de::IgnoredAny;
use std::process::ExitCode;

/// How many of a page's copies get a paragraph of their own.
const PARAGRAPHS_MAX: usize = 20;
const NOT_HELD: &str = "No message with this id is held where this user may read, in this virtual host. Unless it is \
                        elsewhere, it was acknowledged, never arrived, or went with no copy kept, which \
                        `leveret lost summary` counts.";

#[derive(clap::Args)]
pub struct FindOptions {
    /// A message_id or, if no message has that, a correlation_id
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: String,
    /// Take it only as a correlation_id
    #[arg(long)]
    correlation_id: bool,
    #[command(flatten)]
    view: MessageView,
}

pub fn run(FindOptions { id, correlation_id, view }: FindOptions, shared: SharedOptions) -> Result<ExitCode> {
    let vhost = shared.connect()?;
    let search = |query: FindQuery| view.open(&vhost, &["messages"], &query);
    let by_message_id =
        (!correlation_id).then(|| search(FindQuery { message_id: Some(id.clone()), correlation_id: None }));
    let pages = match by_message_id.transpose()? {
        Some(pages) if !pages.latest.items.is_empty() => pages,
        _ => search(FindQuery { message_id: None, correlation_id: Some(id) })?,
    };
    pages.print(NOT_HELD, &|messages| {
        view.show(vhost.out, &[STATE, SOURCE, ROUTING_KEY, MESSAGE_ID, PAYLOAD, ID], messages)?;
        let paragraphs = messages.iter().map(|message| advise(&vhost, message)).filter(|lines| !lines.is_empty());
        paragraphs.take(PARAGRAPHS_MAX).try_for_each(|lines| vhost.out.line("").and_then(|()| vhost.out.lines(&lines)))
    })?;
    vhost.warn_of_other_vhosts("searched")?;
    Ok(ExitCode::SUCCESS)
}

/// What has happened to a copy, and what to do about it. Nothing for one that is simply on its way.
fn advise(vhost: &RemoteVhost, message: &HeldMessage) -> Vec<String> {
    let (source, id) = (&message.source, ("--id", message.id.as_str()));
    let time = |time: &Option<String>| or_blank(time.as_deref().map(whole_seconds));
    match message.state {
        MessageState::Lost => {
            let (reason, detail) = (or_blank(message.reason.as_ref()), or_blank(message.detail.as_ref()));
            let loss = format!("It was lost by {source} at {}, as {reason}: {detail}.", time(&message.lost_at));
            let WayBack { advice, to_queue } = way_back(vhost, message);
            let options = Vec::from_iter([id].into_iter().chain(to_queue.as_deref().map(|it| ("--to-queue", it))));
            vec![loss, advice, format!("  {}", vhost.suggest("lost replay", &options, &[]))]
        }
        MessageState::Ready => earlier_failure(message).map_or(Vec::new(), |failure| {
            let command = vhost.suggest("move", &[id], &[&source.name]);
            vec![format!("It is in {source}, after {failure}."), "To send it back:".into(), format!("  {command}")]
        }),
        MessageState::Delayed | MessageState::Retrying => {
            vec![format!("It waits in {source} until {}.", time(&message.due_at))]
        }
        MessageState::Unacked => Vec::new(),
    }
}

/// How a message came to its queue after failing elsewhere, as far as its headers tell.
fn earlier_failure(message: &HeldMessage) -> Option<String> {
    let headers = message.content.properties.headers.as_ref()?;
    let death = &headers["x-death"][0];
    if let Some(queue) = death["queue"].as_str().filter(|&queue| queue != message.source.name) {
        return Some(format!("queue '{queue}' dead-lettered it as {}", or_blank(death["reason"].as_str())));
    }
    let original = headers["x-original-exchange"].as_str()?;
    (original != message.content.exchange).then(|| "a consumer republished it there".into())
}

struct WayBack {
    /// The sentence before the command that replays a lost message.
    advice: String,
    /// The queue to name in that command, if the message's own way is closed.
    to_queue: Option<String>,
}

fn way_back(vhost: &RemoteVhost, HeldMessage { source, content, .. }: &HeldMessage) -> WayBack {
    let elsewhere = |cause: &str| WayBack {
        advice: format!("{cause} To get it back, name a queue:"),
        to_queue: Some("QUEUE".into()),
    };
    let same_way = WayBack { advice: "To get it back:".into(), to_queue: None };
    if source.kind == ObjectKind::Queue {
        let is_gone = vhost.get::<IgnoredAny>(&["queues", source.spelled()], |request| request).is_err();
        return if is_gone { elsewhere("That queue is gone.") } else { same_way };
    }
    let Ok(explanation) = vhost.explain(source.spelled(), content.routing_key.clone(), &content.properties) else {
        return elsewhere("That exchange cannot route it.");
    };
    match explanation.suggestions.into_iter().find(|it| it.binding.destination_type == ObjectKind::Queue) {
        _ if explanation.routed => same_way,
        Some(NearMiss { why, binding, .. }) => {
            let (key, queue) = (binding.routing_key, binding.destination);
            let advice = format!("Queue '{queue}' is bound with '{key}': {why}. To send it there:");
            WayBack { advice, to_queue: Some(queue) }
        }
        None => elsewhere("It still has no route."),
    }
}
