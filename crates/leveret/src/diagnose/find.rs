//! `leveret find`: where each copy of a message is, and the command that gets it back.

use super::message::{ID, MESSAGE_ID, PAYLOAD, ROUTING_KEY, SOURCE, STATE, View};
use super::{Broker, Shared, elements, screen, text};
use crate::remote::Result;
use serde_json::{Value as Json, json};
use std::process::ExitCode;

/// How many of a page's copies get a paragraph of their own.
const STORIES_MAX: usize = 20;
const NOT_HELD: &str = "No message with this id is held where this user may read, in this virtual host. Unless it is \
                        elsewhere, it was acknowledged, never arrived, or went with no copy kept, which \
                        `leveret lost summary` counts.";

#[derive(clap::Args)]
pub struct Options {
    /// A message_id or, if no message has that, a correlation_id
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: String,
    /// Take it only as a correlation_id
    #[arg(long)]
    correlation_id: bool,
    #[command(flatten)]
    view: View,
}

pub(super) fn run(Options { id, correlation_id, view }: Options, shared: Shared) -> Result<ExitCode> {
    let broker = shared.connect()?;
    let search = |field| view.open(&broker, &["messages"], vec![(field, &id)]);
    let by_message_id = (!correlation_id).then(|| search("message_id")).transpose()?;
    let pages = by_message_id.filter(|pages| !pages.items.is_empty()).map_or_else(|| search("correlation_id"), Ok)?;
    pages.print(NOT_HELD, |items| {
        view.show(&[STATE, SOURCE, ROUTING_KEY, MESSAGE_ID, PAYLOAD, ID], items)?;
        let stories = items.iter().map(|item| broker.story(item)).filter(|story| !story.is_empty()).take(STORIES_MAX);
        stories.flat_map(|story| [String::new()].into_iter().chain(story)).try_for_each(screen::line)
    })?;
    broker.warn_of_other_vhosts("searched")?;
    Ok(ExitCode::SUCCESS)
}

impl Broker {
    /// What has happened to a copy, and what to do about it. Nothing for one that is simply on its way.
    fn story(&self, item: &Json) -> Vec<String> {
        let (source, headers) = (screen::source(item), &item["properties"]["headers"]);
        let (death, id) = (&headers["x-death"][0], ("--id", text(&item["id"])));
        let move_back = |failure: String| {
            let command = self.command("move", &[id], &[text(&item["source"]["name"])]);
            vec![format!("It is in {source}, after {failure}."), "To send it back:".into(), format!("  {command}")]
        };
        match text(&item["state"]) {
            "lost" => {
                let (at, reason, detail) =
                    (screen::time(&item["lost_at"]), text(&item["reason"]), text(&item["detail"]));
                let (advice, to_queue) = self.way_back(item);
                let options = Vec::from_iter([id].into_iter().chain(to_queue.as_deref().map(|it| ("--to-queue", it))));
                let command = self.command("lost replay", &options, &[]);
                vec![format!("It was lost by {source} at {at}, as {reason}: {detail}."), advice, format!("  {command}")]
            }
            "ready" if death["queue"].is_string() && death["queue"] != item["source"]["name"] => {
                move_back(format!("queue '{}' dead-lettered it as {}", text(&death["queue"]), text(&death["reason"])))
            }
            "ready"
                if headers["x-original-exchange"].is_string() && item["exchange"] != headers["x-original-exchange"] =>
            {
                move_back("a consumer republished it there".into())
            }
            "delayed" | "retrying" => vec![format!("It waits in {source} until {}.", screen::time(&item["due_at"]))],
            _ => Vec::new(),
        }
    }

    /// A sentence that leads up to a lost message's replay, and the queue to name in it if its own way is closed.
    fn way_back(&self, item: &Json) -> (String, Option<String>) {
        let source = screen::exchange_name(&item["source"]["name"]);
        let elsewhere = |cause: &str| (format!("{cause} To get it back, name a queue:"), Some("QUEUE".into()));
        let plainly = ("To get it back:".into(), None);
        if item["source"]["kind"] == "queue" {
            let is_gone = self.get(&["queues", source], &[]).is_err();
            return if is_gone { elsewhere("That queue is gone.") } else { plainly };
        }
        let message = json!({"routing_key": item["routing_key"], "properties": item["properties"]});
        let Ok(trace) = self.post(&["exchanges", source, "explain"], message) else {
            return elsewhere("That exchange cannot route it.");
        };
        match elements(&trace["suggestions"]).iter().find(|it| it["destination_type"] == "queue") {
            _ if trace["routed"] == true => plainly,
            Some(near) => {
                let (key, queue) = (text(&near["routing_key"]), text(&near["destination"]));
                let why = text(&near["why"]);
                (format!("Queue '{queue}' is bound with '{key}': {why}. To send it there:"), Some(queue.into()))
            }
            None => elsewhere("It still has no route."),
        }
    }
}
