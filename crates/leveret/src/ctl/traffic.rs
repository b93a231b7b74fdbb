//! Purging and deleting queues, and closing connections.

use super::Ctl;
use super::command::Traffic;
use super::lists::pid;
use crate::remote::{Exit, Method, Refused, Result};
use serde_json::Value as Json;
use std::time::Duration;

impl Ctl {
    pub(super) fn traffic(&self, command: Traffic) -> Result {
        let (out, vhost) = (&self.out, self.vhost.as_str());
        match command {
            Traffic::PurgeQueue { queue } => {
                out.banner(format!("Purging queue '{queue}' in vhost '{vhost}' ..."))?;
                let purged = self.api()?.delete(&["queues", vhost, &queue, "contents"]);
                purged.or_missing(Exit::Data, format_args!("Queue '{queue}' in vhost '{vhost}'"))
            }
            Traffic::DeleteQueue { queue, if_empty, if_unused } => self.delete_queue(&queue, if_empty, if_unused),
            Traffic::CloseConnection { connection, explanation } => {
                out.banner(format!("Closing connection {connection}, reason: {explanation}..."))?;
                let found = self.connections(|it| it["name"] == *connection || pid(&it["name"]) == *connection)?;
                if found.is_empty() {
                    out.warn(&format!("nothing was closed: there is no connection {connection}"));
                }
                found.iter().try_for_each(|name| self.close(name, &explanation))
            }
            Traffic::CloseAllConnections { explanation, global, limit, delay_ms } => {
                let which = match (global, limit) {
                    (true, _) => format!("all connections to node {} (across all vhosts)", self.api()?.base()),
                    (false, 0) => format!("all connections in vhost {vhost}"),
                    (false, _) => format!("{limit} connections in vhost {vhost}"),
                };
                out.banner(format!("Closing {which}, reason: {explanation}..."))?;
                let mut found = self.connections(|it| global || it["vhost"] == vhost)?;
                found.truncate(if limit == 0 { usize::MAX } else { limit });
                for name in &found {
                    self.close(name, &explanation)?;
                    std::thread::sleep(Duration::from_millis(delay_ms));
                }
                out.text(format!("Closed {} connections", found.len()))
            }
            Traffic::CloseAllUserConnections { user, explanation } => {
                out.banner(format!("Closing connections of user {user}, reason: {explanation}..."))?;
                let found = self.connections(|it| it["user"] == *user)?;
                if found.is_empty() {
                    out.warn(&format!("nothing was closed: user {user} has no connection"));
                }
                found.iter().try_for_each(|name| self.close(name, &explanation))
            }
        }
    }

    fn delete_queue(&self, name: &str, if_empty: bool, if_unused: bool) -> Result {
        let (api, vhost) = (self.api()?, self.vhost.as_str());
        let conditions = match (if_empty, if_unused) {
            (true, true) => "if queue is empty and if queue is unused ",
            (true, false) => "if queue is empty ",
            (false, true) => "if queue is unused ",
            (false, false) => "",
        };
        self.out.banner(format!("Deleting queue '{name}' on vhost '{vhost}' {conditions}..."))?;
        let (path, missing) = (["queues", vhost, name], || Exit::Usage.because("No such queue was found"));
        let queue = api.get(&path).found()?.ok_or_else(missing)?;
        let query = [("if-empty", &*if_empty.to_string()), ("if-unused", &*if_unused.to_string())];
        api.call(Method::DELETE, &path, &query, None).found()?.ok_or_else(missing)?;
        let ready: u64 = ["messages_ready", "messages_retrying"].iter().filter_map(|&it| queue[it].as_u64()).sum();
        self.out.text(format!("Queue was successfully deleted with {ready} ready messages"))
    }

    /// The names of those that are wanted.
    fn connections(&self, is_wanted: impl Fn(&Json) -> bool) -> Result<Vec<String>> {
        let all = self.api()?.list(&["connections"], &[("columns", "name,user,vhost")])?;
        Ok(all.into_iter().filter(is_wanted).filter_map(|it| it["name"].as_str().map(Into::into)).collect())
    }

    /// One that has closed meanwhile is no error.
    fn close(&self, name: &str, explanation: &str) -> Result {
        let reason = leveret_server::text::harmless(explanation);
        let headers = [("x-reason", reason.as_bytes())];
        self.api()?.send(Method::DELETE, &["connections", name], &[], &headers, b"").found().map(drop)
    }
}
