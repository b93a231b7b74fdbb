//! Listing, cancelling and releasing delayed messages.

use super::Ctl;
use super::command::Delayed;
use super::lists::Table;
use super::output::Column;
use crate::remote::{Exit, Method, Refused, Result};
use serde_json::Value as Json;

const PAGE_ITEMS: usize = 1000;

const MESSAGES: Table = Table(
    "due_at routing_key payload_bytes payload payload_encoding",
    &[
        Column::new("message_id").from("properties.message_id"),
        Column::new("correlation_id").from("properties.correlation_id"),
    ],
    "due_at message_id routing_key payload_bytes",
);

impl Ctl {
    pub(super) fn delayed(&self, command: Delayed) -> Result {
        match command {
            Delayed::List { exchange, columns, message_id, limit } => {
                self.list_delayed(&exchange, &MESSAGES.choose(&columns)?, message_id.as_deref(), limit as usize)
            }
            Delayed::Cancel { exchange, message_id } => {
                let reply = self.ask_schedule(Method::DELETE, &exchange, None, &[("message_id", &message_id)])?;
                self.out.text(format!("Cancelled {} delayed messages", reply["cancelled"]))
            }
            Delayed::Release { exchange, message_id } => {
                let reply =
                    self.ask_schedule(Method::POST, &exchange, Some("release"), &[("message_id", &message_id)])?;
                self.out.text(format!("Released {} delayed messages", reply["released"]))
            }
        }
    }

    fn list_delayed(&self, exchange: &str, columns: &[Column], message_id: Option<&str>, limit: usize) -> Result {
        self.out.banner(format!("Listing delayed messages of exchange '{exchange}' in vhost '{}' ...", self.vhost))?;
        let truncate = (!columns.iter().any(|column| column.name == "payload")).then_some("0");
        let (mut rows, mut after) = (Vec::new(), None::<String>);
        while rows.len() < limit {
            let count = PAGE_ITEMS.min(limit - rows.len()).to_string();
            let query = [
                ("limit", Some(&*count)),
                ("after", after.as_deref()),
                ("message_id", message_id),
                ("truncate", truncate),
            ];
            let query: Vec<_> = query.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
            let mut page = self.ask_schedule(Method::GET, exchange, None, &query)?;
            rows.extend(page["items"].as_array_mut().map(std::mem::take).unwrap_or_default());
            after = page["next"].as_str().map(Into::into);
            if after.is_none() {
                break;
            }
        }
        if after.is_some() {
            self.out.warn(&format!("only the first {limit} are listed; --limit lists more"));
        }
        self.out.table(columns, &rows)
    }

    fn ask_schedule(&self, method: Method, exchange: &str, verb: Option<&str>, query: &[(&str, &str)]) -> Result<Json> {
        let path: Vec<_> = ["delayed", &self.vhost, exchange].into_iter().chain(verb).collect();
        let reply = self.api()?.call(method, &path, query, None);
        reply.or_missing(Exit::Data, format_args!("Exchange '{exchange}' in vhost '{}'", self.vhost))
    }
}
