//! `leveret find`: where each copy of a message is, and what became of those that have left.

use super::filter;
use super::message::{ID, MESSAGE_ID, MessageView, PAYLOAD, ROUTING_KEY, SOURCE, STATE};
use super::story::{self, EVENTS_MAX};
use super::vhost::SharedOptions;
use crate::failure::Result;
use leveret_api::{FindQuery, HistoryPage, MessageFilter, PageQuery};
use serde_json::json;
use std::process::ExitCode;

const NOT_FOUND: &str = "No message with this id is held where this user may read, in this virtual host, and history has \
                         none.";
const WHY_NOT_FOUND: &str = "Unless it left before that or is elsewhere, it never arrived, was in a queue that is not \
                             durable or has history off, or was lost with no copy kept, which `leveret lost summary` counts.";

#[derive(clap::Args)]
pub struct FindOptions {
    /// A message_id; if no message has that, a correlation_id; and at last text in a message that is held
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: String,
    /// Take it only as a correlation_id
    #[arg(long)]
    correlation_id: bool,
    #[command(flatten)]
    view: MessageView,
}

pub fn run(FindOptions { id, correlation_id, view }: FindOptions, shared: SharedOptions) -> Result<ExitCode> {
    let vhost = shared.connect_for_long_work()?;
    let out = vhost.out;
    let latest = match out.is_json() {
        true => PageQuery::default(),
        false => PageQuery { limit: Some(EVENTS_MAX), after: None, truncate: Some(0) },
    };
    let search = |query: FindQuery| -> Result<_> {
        // What leaves between the two requests is then seen twice, and not missed.
        let held = view.open(&vhost, &["messages"], &query)?;
        Ok((held, vhost.get::<HistoryPage>(&["history"], |request| request.query(&query).query(&latest))?))
    };
    let by_message_id =
        (!correlation_id).then(|| search(FindQuery { message_id: Some(id.clone()), correlation_id: None }));
    let (mut held, past) = match by_message_id.transpose()? {
        Some((held, past)) if !held.latest.items.is_empty() || !past.items.is_empty() => (held, past),
        _ => search(FindQuery { message_id: None, correlation_id: Some(id.clone()) })?,
    };
    if held.latest.items.is_empty() && past.items.is_empty() && !correlation_id {
        let filter = MessageFilter { contains: Some(id), ..MessageFilter::default() };
        held = view.open(&vhost, &["messages"], &filter::parameters(&(), Some(filter)))?;
        if !held.latest.items.is_empty() {
            out.banner("No message has this id. These have it in their body or in a header:")?;
        }
    }
    let paragraphs = if out.is_json() { Vec::new() } else { story::tell(&vhost, &held.latest.items, &past.items) };
    let (is_held, is_cut) =
        (!held.latest.items.is_empty(), past.next.is_some() || held.latest.items.len() + past.items.len() > EVENTS_MAX);
    held.beside.insert("history".into(), json!(past));
    held.print_observed(&mut |_| {}, &|copies| {
        view.show(out, &[STATE, SOURCE, ROUTING_KEY, MESSAGE_ID, PAYLOAD, ID], copies)
    })?;
    for (index, lines) in paragraphs.iter().enumerate() {
        if is_held || index > 0 {
            out.line("")?;
        }
        out.lines(lines)?;
    }
    if paragraphs.is_empty() {
        [NOT_FOUND, &story::reach(&past), WHY_NOT_FOUND].iter().try_for_each(|line| out.banner(line))?;
    } else if is_cut {
        out.line(format!("These are the latest {EVENTS_MAX} events. `leveret history` lists all of a queue's."))?;
    }
    vhost.warn_of_other_vhosts("searched")?;
    Ok(ExitCode::SUCCESS)
}
