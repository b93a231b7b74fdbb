//! What has happened to a message, as paragraphs in order of time, with the command that gets it back.

use super::message::whole_seconds;
use super::vhost::RemoteVhost;
use crate::printer::{counted, or_blank};
use jiff::Timestamp;
use leveret_api::{Actor, HeldMessage, HistoryItem, HistoryPage, MessageState, NearMiss, ObjectKind};

/// How many of the latest events a story has.
pub const EVENTS_MAX: usize = 20;

enum Event<'a> {
    Held(&'a HeldMessage),
    Past(&'a HistoryItem),
}

pub fn tell(vhost: &RemoteVhost, held: &[HeldMessage], past: &[HistoryItem]) -> Vec<Vec<String>> {
    // A move ends one stay and begins the next in the same instant.
    let stays = past.iter().rev().map(|item| (&item.left_at, Event::Past(item)));
    let mut events = Vec::from_iter(stays.chain(held.iter().map(|copy| (&copy.received_at, Event::Held(copy)))));
    events.sort_by_cached_key(|(at, _)| at.parse::<Timestamp>().ok());
    // Rewinding an earlier stay would repeat what has happened since.
    let is_back = |item: &HistoryItem| {
        held.iter().any(|copy| copy.source.name == item.source.name)
            || past.iter().find(|latest| latest.source.name == item.source.name).is_some_and(|it| it.id != item.id)
    };
    let paragraph = |(_, event): &(_, Event)| match event {
        Event::Held(copy) => advise(vhost, copy),
        Event::Past(item) => recount(item, (!is_back(item)).then_some(vhost)),
    };
    events[events.len().saturating_sub(EVENTS_MAX)..].iter().map(paragraph).collect()
}

/// How far back history goes, and what it was not allowed to show.
pub fn reach(HistoryPage { complete_since, unreadable, .. }: &HistoryPage) -> String {
    // Cutting off the fraction would claim a second too much.
    let reach = format!("History is complete since {complete_since}. What left until then may be missing.");
    match unreadable {
        0 => reach,
        &count => format!("{reach} This user may not read that of {}.", counted(count, "other queue")),
    }
}

/// With `vhost`, it adds the way back, if there is one.
fn recount(item: &HistoryItem, vhost: Option<&RemoteVhost>) -> Vec<String> {
    let HistoryItem { source, received_at, left_at, deliveries, reason, to, by, .. } = item;
    let (reason, to) = (or_blank(reason.as_ref()), to.iter().map(|name| format!("'{name}'")));
    let exit = match item.exit.as_str() {
        "auto_acknowledged" => "sent to an auto-ack consumer".into(),
        "moved" if item.to.is_empty() => format!("moved on as {reason}"),
        "moved" => format!("moved to {} as {reason}", Vec::from_iter(to).join(", ")),
        "dropped" => format!("dropped as {reason}"),
        other => other.to_owned(),
    };
    let tries = if *deliveries > 1 { format!(", after {deliveries} deliveries") } else { String::new() };
    let (came, left) = (whole_seconds(received_at), whole_seconds(left_at));
    let mut lines = vec![format!("It came to {source} at {came}, and was {exit} at {left}{}{tries}.", through(by))];
    if item.in_doubt {
        lines.push("It is in doubt: that consumer's connection broke within a minute.".into());
    }
    if let Some(vhost) = vhost.filter(|_| item.content.is_some() && item.exit != "moved") {
        let is_there = source.kind == ObjectKind::Queue && vhost.has_queue(&source.name);
        let options = [("--id", item.id.as_str()), ("--to-queue", "QUEUE")];
        lines.push(if is_there { "To have it again:" } else { "To have it again, name a queue:" }.into());
        lines.push(format!("  {}", vhost.suggest("rewind", &options[..2 - usize::from(is_there)], &[&source.name])));
    }
    lines
}

fn through(Actor { user, connection, consumer_tag }: &Actor) -> String {
    let parts = [("by user", user), ("as consumer", consumer_tag), ("on connection", connection)];
    parts.iter().filter_map(|(role, name)| Some(format!(" {role} '{}'", name.as_ref()?))).collect()
}

/// What has happened to a copy, and what to do about it.
fn advise(vhost: &RemoteVhost, message: &HeldMessage) -> Vec<String> {
    let (source, id) = (&message.source, ("--id", message.id.as_str()));
    let time = |time: &Option<String>| or_blank(time.as_deref().map(whole_seconds));
    let came = whole_seconds(&message.received_at);
    match message.state {
        MessageState::Lost => {
            let (reason, detail) = (or_blank(message.reason.as_ref()), or_blank(message.detail.as_ref()));
            let loss = format!("It was lost by {source} at {}, as {reason}: {detail}.", time(&message.lost_at));
            let WayBack { advice, to_queue } = way_back(vhost, message);
            let options = Vec::from_iter([id].into_iter().chain(to_queue.as_deref().map(|it| ("--to-queue", it))));
            vec![loss, advice, format!("  {}", vhost.suggest("lost replay", &options, &[]))]
        }
        MessageState::Ready if message.offset.is_some() => {
            vec![format!("It came to stream '{}' at {came}, and has offset {}.", source.name, or_blank(message.offset))]
        }
        MessageState::Ready => {
            earlier_failure(message).map_or(vec![format!("It has been ready in {source} since {came}.")], |failure| {
                let command = vhost.suggest("move", &[id], &[&source.name]);
                vec![
                    format!("It is in {source}, after {failure} at {came}."),
                    "To send it back:".into(),
                    format!("  {command}"),
                ]
            })
        }
        MessageState::Delayed | MessageState::Retrying => {
            vec![format!("It waits in {source} until {}.", time(&message.due_at))]
        }
        MessageState::Unacked => vec![format!("It came to {source} at {came}, and a consumer has it now.")],
    }
}

/// How a message came to its queue after failing elsewhere, as far as its headers tell.
fn earlier_failure(message: &HeldMessage) -> Option<String> {
    let headers = message.content.properties.headers.as_ref()?;
    let (origin, death) = (message.origin.as_ref().filter(|&it| *it != message.source.name)?, &headers["x-death"][0]);
    Some(match death["queue"] == **origin {
        true => format!("queue '{origin}' dead-lettered it as {}", or_blank(death["reason"].as_str())),
        false => "a consumer republished it there".into(),
    })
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
        return if vhost.has_queue(source.spelled()) { same_way } else { elsewhere("That queue is gone.") };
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
