//! The commands that find out where messages went and get them back, over the management API.

mod doctor;
mod explain;
mod find;
mod hint;
mod listing;
mod lost;
mod message;
mod progress;
mod queues;
mod screen;

use crate::remote::{Client, Connection, Exit, Failure, Method, Result};
use leveret_server::text::{harmless, harmless_json};
use serde_json::{Value as Json, json};
use std::io::{self, Write};
use std::process::ExitCode;

/// Work on millions of messages is one request.
const LONG_WORK_SECONDS: u32 = 24 * 3600;
/// How a path or a user names the exchange whose name is empty.
const DEFAULT_EXCHANGE: &str = "amq.default";

#[derive(clap::Subcommand)]
pub enum Command {
    /// List, count, replay or discard the messages that were dropped
    Lost(With<lost::Options>),
    /// Show where a message is, and how to get it back
    Find(With<find::Options>),
    /// List a queue's messages without touching them
    Peek(With<queues::Peek>),
    /// Move a queue's messages to another, or back to where they failed
    Move(With<queues::Move>),
    /// Show where a routing key leads, and what it narrowly misses
    Explain(With<explain::Options>),
    /// List what will lose messages, on a broker or in a definitions file
    Doctor(With<doctor::Options>),
}

#[derive(clap::Args)]
pub struct With<T: clap::Args> {
    #[command(flatten)]
    own: T,
    #[command(flatten)]
    shared: Shared,
}

#[derive(clap::Args)]
struct Shared {
    /// The virtual host to act on [default: /]
    #[arg(short = 'p', long, global = true)]
    vhost: Option<String>,
    /// Print JSON, in the shapes of the HTTP API
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(command: Command) -> ExitCode {
    match command {
        Command::Lost(options) => options.run(lost::run),
        Command::Find(options) => options.run(find::run),
        Command::Peek(options) => options.run(queues::peek),
        Command::Move(options) => options.run(queues::move_messages),
        Command::Explain(options) => options.run(explain::run),
        Command::Doctor(options) => options.run(doctor::run),
    }
}

impl<T: clap::Args> With<T> {
    fn run(self, command: fn(T, Shared) -> Result<ExitCode>) -> ExitCode {
        let is_json = self.shared.json;
        command(self.own, self.shared).unwrap_or_else(|Failure { exit, message, .. }| {
            let _ = match exit {
                Exit::OutputClosed => Ok(()),
                _ if is_json => {
                    writeln!(io::stderr(), "{}", harmless_json(&json!({"result": "error", "message": message})))
                }
                _ => writeln!(io::stderr(), "leveret: {}", harmless(message.trim_end())),
            };
            ExitCode::from(exit as u8)
        })
    }
}

/// One virtual host of a running broker.
struct Broker {
    api: Client,
    vhost: String,
    /// False if it is the default for want of `-p`.
    is_vhost_chosen: bool,
    is_json: bool,
    /// What a command that this one suggests needs in order to reach the same place.
    repeated_options: Vec<(&'static str, String)>,
}

impl Shared {
    fn connect(self) -> Result<Broker> {
        let mut repeated_options = self.connection.options_to_repeat();
        repeated_options.extend(self.vhost.clone().map(|vhost| ("--vhost", vhost)));
        let (is_vhost_chosen, vhost) = (self.vhost.is_some(), self.vhost.unwrap_or("/".into()));
        Ok(Broker { api: self.connection.open()?, vhost, is_vhost_chosen, is_json: self.json, repeated_options })
    }

    fn connect_for_long_work(mut self) -> Result<Broker> {
        self.connection.timeout.get_or_insert(LONG_WORK_SECONDS);
        self.connect()
    }
}

impl Broker {
    /// `path` leaves out the virtual host, which is always the second segment.
    fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Json> {
        self.call(Method::GET, path, query, None)
    }

    /// Whoever names no virtual host may take the answer to be about the whole broker.
    fn warn_of_other_vhosts(&self, verb: &str) -> Result {
        if self.is_vhost_chosen {
            return Ok(());
        }
        let vhosts = self.api.list(&["vhosts"], &[("columns", "name"), ("disable_stats", "true")])?;
        if vhosts.len() > 1 {
            let (vhost, others) = (&self.vhost, screen::counted(vhosts.len() as u64 - 1, "other"));
            screen::warn(&format!("only vhost '{vhost}' was {verb}, and not {others}. Choose one with -p."));
        }
        Ok(())
    }

    fn post(&self, path: &[&str], body: Json) -> Result<Json> {
        self.call(Method::POST, path, &[], Some(body))
    }

    fn call(&self, method: Method, path: &[&str], query: &[(&str, &str)], body: Option<Json>) -> Result<Json> {
        let (vhost, whole_path) = (&self.vhost, [&path[..1], &[&self.vhost], &path[1..]].concat());
        // The API's 404 does not always say what is missing.
        self.api.call(method, &whole_path, query, body).map_err(|failure| {
            match (failure.status, &*failure.message, path) {
                (Some(404), "Not Found", ["queues", name, ..]) => {
                    Exit::Data.because(format!("no queue '{name}' in vhost '{vhost}'"))
                }
                (Some(404), "Not Found" | "vhost_not_found", _) => Exit::Data.because(format!("no vhost '{vhost}'")),
                (Some(400 | 404), ..) => Failure { exit: Exit::Data, ..failure },
                _ => failure,
            }
        })
    }
}

/// A field that should be a string, or nothing.
fn text(field: &Json) -> &str {
    field.as_str().unwrap_or_default()
}

fn elements(field: &Json) -> &[Json] {
    field.as_array().map_or(&[], Vec::as_slice)
}
