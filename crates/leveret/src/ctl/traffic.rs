//! Purging and deleting queues, and closing connections.

use super::command::TrafficCommand;
use super::context::Ctl;
use super::lists::pid;
use crate::failure::{ExitKind, Refused, Result};
use hyper::Method;
use serde::Deserialize;
use std::time::Duration;

#[derive(Deserialize)]
struct OpenConnection {
    name: String,
    user: String,
    vhost: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct QueueCounts {
    messages_ready: u64,
    messages_retrying: u64,
}

pub fn run(ctl: &Ctl, command: TrafficCommand) -> Result {
    let (out, vhost) = (&ctl.out, ctl.vhost.as_str());
    match command {
        TrafficCommand::PurgeQueue { queue } => {
            out.banner(format!("Purging queue '{queue}' in vhost '{vhost}' ..."))?;
            let purged = ctl.api()?.delete(&["queues", vhost, &queue, "contents"]);
            purged.or_missing(ExitKind::Data, format_args!("Queue '{queue}' in vhost '{vhost}'"))
        }
        TrafficCommand::DeleteQueue { queue, if_empty, if_unused } => delete_queue(ctl, &queue, if_empty, if_unused),
        TrafficCommand::CloseConnection { connection, explanation } => {
            out.banner(format!("Closing connection {connection}, reason: {explanation}..."))?;
            let found = connections(ctl, |it| it.name == connection || pid(&it.name) == connection)?;
            if found.is_empty() {
                out.warn(&format!("nothing was closed: there is no connection {connection}"));
            }
            found.iter().try_for_each(|name| close(ctl, name, &explanation))
        }
        TrafficCommand::CloseAllConnections { explanation, global, limit, delay_ms } => {
            let which = match (global, limit) {
                (true, _) => format!("all connections to node {} (across all vhosts)", ctl.api()?.base()),
                (false, 0) => format!("all connections in vhost {vhost}"),
                (false, _) => format!("{limit} connections in vhost {vhost}"),
            };
            out.banner(format!("Closing {which}, reason: {explanation}..."))?;
            let mut found = connections(ctl, |it| global || it.vhost == vhost)?;
            found.truncate(if limit == 0 { usize::MAX } else { limit });
            for name in &found {
                close(ctl, name, &explanation)?;
                std::thread::sleep(Duration::from_millis(delay_ms));
            }
            out.line(format!("Closed {} connections", found.len()))
        }
        TrafficCommand::CloseAllUserConnections { user, explanation } => {
            out.banner(format!("Closing connections of user {user}, reason: {explanation}..."))?;
            let found = connections(ctl, |it| it.user == user)?;
            if found.is_empty() {
                out.warn(&format!("nothing was closed: user {user} has no connection"));
            }
            found.iter().try_for_each(|name| close(ctl, name, &explanation))
        }
    }
}

fn delete_queue(ctl: &Ctl, name: &str, if_empty: bool, if_unused: bool) -> Result {
    let (api, vhost) = (ctl.api()?, ctl.vhost.as_str());
    let conditions = match (if_empty, if_unused) {
        (true, true) => "if queue is empty and if queue is unused ",
        (true, false) => "if queue is empty ",
        (false, true) => "if queue is unused ",
        (false, false) => "",
    };
    ctl.out.banner(format!("Deleting queue '{name}' on vhost '{vhost}' {conditions}..."))?;
    let (path, missing) = (["queues", vhost, name], || ExitKind::Usage.because("No such queue was found"));
    let queue: QueueCounts = api.get(&path).found()?.ok_or_else(missing)?;
    let request = api.request(Method::DELETE, &path).parameter("if-empty", &if_empty.to_string());
    request.parameter("if-unused", &if_unused.to_string()).send().found()?.ok_or_else(missing)?;
    let ready = queue.messages_ready + queue.messages_retrying;
    ctl.out.line(format!("Queue was successfully deleted with {ready} ready messages"))
}

/// The names of the connections that are wanted.
fn connections(ctl: &Ctl, is_wanted: impl Fn(&OpenConnection) -> bool) -> Result<Vec<String>> {
    let all = ctl.api()?.list(&["connections"], "name,user,vhost")?;
    Ok(all.into_iter().filter(is_wanted).map(|it| it.name).collect())
}

/// A connection that has closed meanwhile is no error.
fn close(ctl: &Ctl, name: &str, explanation: &str) -> Result {
    let reason = leveret_server::text::harmless(explanation);
    ctl.api()?
        .request(Method::DELETE, &["connections", name])
        .header("x-reason", reason.into())
        .send()
        .found()
        .map(drop)
}
