//! The options of `leveret ctl`, and which function runs each command.

use super::command::CtlCommand;
use super::context::Ctl;
use super::{
    adjust, checks, cluster, definitions, delayed, lists, node, settings, shovels, status, traffic, users, vhosts,
};
use crate::printer::{Dialect, OutputFormat, Printer};
use crate::remote::ConnectOptions;
use std::process::ExitCode;

/// Run through a link of this name, `leveret` is `leveret ctl`.
pub const LINK_NAME: &str = "rabbitmqctl";

/// Manage a running broker, with rabbitmqctl's commands
#[derive(clap::Parser)]
#[command(name = LINK_NAME, version, args_override_self = true)]
pub struct CtlOptions {
    #[command(subcommand)]
    command: CtlCommand,
    /// The virtual host to act on [default: /]
    #[arg(short = 'p', long, global = true)]
    vhost: Option<String>,
    /// Do nothing unless the URL reaches this node
    #[arg(short, long, global = true, env = "RABBITMQ_NODENAME", hide_env_values = true)]
    node: Option<String>,
    // These two only tell Erlang how to reach a node, so they are accepted and ignored.
    #[arg(short, long, global = true, hide = true)]
    longnames: bool,
    #[arg(long, global = true, hide = true)]
    erlang_cookie: Option<String>,
    #[command(flatten)]
    output: OutputOptions,
    #[command(flatten)]
    connection: ConnectOptions,
}

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Output")]
struct OutputOptions {
    /// Leave out banners
    #[arg(short, long, global = true)]
    quiet: bool,
    /// Leave out banners and table headers
    #[arg(short, long, global = true)]
    silent: bool,
    /// Leave out table headers
    #[arg(long, global = true, overrides_with = "table_headers")]
    no_table_headers: bool,
    #[arg(long, global = true, hide = true)]
    table_headers: bool,
    /// How to print a list
    #[arg(long, global = true, value_enum, default_value_t = Formatter::Table)]
    formatter: Formatter,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum Formatter {
    Table,
    Json,
    Csv,
    PrettyTable,
}

impl OutputOptions {
    fn printer(self) -> Printer {
        let format = match self.formatter {
            Formatter::Table => OutputFormat::Tabs,
            Formatter::Json => OutputFormat::Json,
            Formatter::Csv => OutputFormat::Csv,
            Formatter::PrettyTable => OutputFormat::Boxes,
        };
        let is_for_programs = matches!(format, OutputFormat::Json | OutputFormat::Csv);
        Printer {
            dialect: Dialect::Rabbitmqctl,
            format,
            has_banners: !(self.quiet || self.silent || is_for_programs),
            has_table_headers: !(self.silent || self.no_table_headers),
        }
    }
}

pub fn run(options: CtlOptions) -> ExitCode {
    let ctl = &Ctl::new(options.output.printer(), options.vhost, options.node, options.connection);
    let outcome = match options.command {
        CtlCommand::Status => status::run(ctl),
        CtlCommand::Ping => node::ping(ctl),
        CtlCommand::AwaitStartup => node::await_startup(ctl),
        CtlCommand::Version => ctl.out.line(leveret_session::COMPATIBLE_VERSION),
        CtlCommand::SetClusterName { name } => node::set_cluster_name(ctl, &name),
        CtlCommand::Shovels(command) => shovels::run(ctl, command),
        CtlCommand::ExportDefinitions { file, .. } => definitions::export(ctl, &file),
        CtlCommand::ImportDefinitions { file, .. } => definitions::import(ctl, file.as_deref()),
        CtlCommand::Check(command) => checks::run(ctl, command),
        CtlCommand::Adjust(command) => adjust::run(ctl, command),
        CtlCommand::Cluster(command) => cluster::run(ctl, command),
        CtlCommand::List(command) => lists::run(ctl, command),
        CtlCommand::Traffic(command) => traffic::run(ctl, command),
        CtlCommand::Delayed(command) => delayed::run(ctl, command),
        CtlCommand::Users(command) => users::run(ctl, command),
        CtlCommand::Vhosts(command) => vhosts::run(ctl, command),
        CtlCommand::Settings(command) => settings::run(ctl, command),
    };
    ctl.out.conclude(outcome.map(|()| ExitCode::SUCCESS))
}
