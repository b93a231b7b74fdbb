//! `leveret ctl`: `rabbitmqctl`'s commands, output and exit statuses, over the management API.
//!
//! Which status a command gives for a missing user or virtual host follows no rule: each is the one recorded from
//! `rabbitmqctl` in `tests/process/recorded`.

mod cluster;
mod command;
mod delayed;
mod erlang;
mod lists;
mod node;
mod output;
mod settings;
mod status;
mod target;
mod traffic;
mod users;
mod vhosts;

use crate::remote::{Client, Connection, Exit, Refused, Result};
use command::Command;
use output::Output;
use serde_json::Value as Json;
use std::cell::OnceCell;
use std::fmt::Display;
use std::process::ExitCode;

/// Run through a link of this name, `leveret` is `leveret ctl`.
pub const LINK_NAME: &str = "rabbitmqctl";

/// Manage a running broker, with rabbitmqctl's commands
#[derive(clap::Parser)]
#[command(name = LINK_NAME, version, args_override_self = true)]
pub struct Options {
    #[command(subcommand)]
    command: Command,
    /// The virtual host to act on [default: /]
    #[arg(short = 'p', long, global = true)]
    vhost: Option<String>,
    /// Do nothing unless the URL reaches this node
    #[arg(short, long, global = true, env = "RABBITMQ_NODENAME", hide_env_values = true)]
    node: Option<String>,
    // These two say how Erlang is to reach the node, and not which.
    #[arg(short, long, global = true, hide = true)]
    longnames: bool,
    #[arg(long, global = true, hide = true)]
    erlang_cookie: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(options: Options) -> ExitCode {
    let Options { command, vhost, node, output, connection, .. } = options;
    let (named_vhost, vhost) = (vhost.clone(), vhost.unwrap_or("/".into()));
    let node = node.filter(|name| !name.is_empty());
    let ctl = Ctl { vhost, named_vhost, node, out: output, connection, client: OnceCell::new() };
    let outcome = match command {
        Command::Status => ctl.status(),
        Command::Ping => ctl.ping(),
        Command::AwaitStartup => ctl.await_startup(),
        Command::Version => ctl.out.text(leveret_engine::COMPATIBLE_VERSION),
        Command::SetClusterName { name } => ctl.set_cluster_name(&name),
        Command::ExportDefinitions { file, .. } => ctl.export_definitions(&file),
        Command::ImportDefinitions { file, .. } => ctl.import_definitions(file.as_deref()),
        Command::Cluster(command) => ctl.cluster(command),
        Command::List(command) => ctl.list(command),
        Command::Traffic(command) => ctl.traffic(command),
        Command::Delayed(command) => ctl.delayed(command),
        Command::Users(command) => ctl.users(command),
        Command::Vhosts(command) => ctl.vhosts(command),
        Command::Settings(command) => ctl.settings(command),
    };
    outcome.map_or_else(|failure| ctl.out.report(&failure), |()| ExitCode::SUCCESS)
}

struct Ctl {
    vhost: String,
    /// The same, unless it is the default for want of `-p`.
    named_vhost: Option<String>,
    node: Option<String>,
    out: Output,
    connection: Connection,
    client: OnceCell<Client>,
}

impl Ctl {
    /// Connects on first use.
    fn api(&self) -> Result<&Client> {
        match self.client.get() {
            Some(client) => Ok(client),
            None => self.connect().map(|client| self.client.get_or_init(|| client)),
        }
    }

    fn connect(&self) -> Result<Client> {
        let api = self.connection.open()?;
        self.node.as_deref().map_or(Ok(()), |wanted| target::check(&api, wanted))?;
        Ok(api)
    }

    /// `rabbitmqctl` succeeds where there is nothing to remove, and scripts count on that. A typo must still show.
    fn remove_if_there(&self, path: &[&str], what: impl Display) -> Result {
        if self.api()?.delete(path).found()?.is_none() {
            self.out.warn(&format!("nothing was removed: there is no {what}"));
        }
        Ok(())
    }

    fn vhost_named(&self, name: &str, if_missing: Exit) -> Result<Json> {
        self.api()?.get(&["vhosts", name]).or_missing(if_missing, vhost_title(name))
    }

    fn user_named(&self, name: &str, if_missing: Exit) -> Result<Json> {
        self.api()?.get(&["users", name]).or_missing(if_missing, format_args!("User \"{name}\""))
    }

    /// A list that is missing only if the virtual host is.
    fn list_in_vhost(&self, path: &[&str]) -> Result<Vec<Json>> {
        self.api()?.list(path, &[]).or_missing(Exit::Data, vhost_title(&self.vhost))
    }
}

fn vhost_title(name: &str) -> String {
    format!("Virtual host '{name}'")
}
