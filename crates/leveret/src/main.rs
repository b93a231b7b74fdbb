//! The `leveret` command.

mod ctl;
mod diagnose;
mod remote;
mod rescue;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use leveret_management::Manager;
use leveret_server::{config, logging};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Messages are made on one thread and freed on another, which the system allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A RabbitMQ-compatible message broker in which no message is lost silently.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the broker until SIGTERM or Ctrl-C
    Serve(config::Options),
    /// Manage a running broker, with rabbitmqctl's commands
    Ctl(ctl::Options),
    /// Turn a stopped cluster node's data folder into a single node's
    ///
    /// For when a majority is gone for good. Messages that only the lost nodes had are lost with them.
    LeaveCluster {
        #[arg(long, value_name = "DIR")]
        data_dir: PathBuf,
    },
    #[command(flatten)]
    Diagnose(diagnose::Command),
    #[command(flatten)]
    Rescue(rescue::Command),
    /// Print a script that completes commands in a shell
    Completions {
        shell: clap_complete::Shell,
        /// For a link named rabbitmqctl
        #[arg(long)]
        rabbitmqctl: bool,
    },
    /// Write a man page for each command into a folder
    ManPages { folder: PathBuf },
}

fn main() -> ExitCode {
    let program = std::env::args_os().next().unwrap_or_default();
    let command = match Path::new(&program).file_stem().is_some_and(|name| name == ctl::LINK_NAME) {
        true => ctl::Options::try_parse().map(Command::Ctl),
        false => Cli::try_parse().map(|cli| cli.command),
    };
    let outcome = match command {
        Ok(Command::Ctl(options)) => return ctl::run(options),
        Ok(Command::Diagnose(command)) => return diagnose::run(command),
        Ok(Command::Rescue(command)) => return rescue::run(command),
        Ok(Command::Serve(options)) => leveret_server::run(&options, &Manager),
        Ok(Command::LeaveCluster { data_dir }) => leveret_server::leave_cluster(&data_dir),
        Ok(Command::Completions { shell, rabbitmqctl }) => print_completions(shell, rabbitmqctl),
        Ok(Command::ManPages { folder }) => write_man_pages(&folder),
        Err(error) => return misused(&error),
    };
    logging::flush();
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("leveret: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Ends after showing help, or with the status that `rabbitmqctl` has for a mistake on the command line.
fn misused(error: &clap::Error) -> ExitCode {
    let _ = error.print();
    if error.use_stderr() { ExitCode::from(remote::Exit::Usage as u8) } else { ExitCode::SUCCESS }
}

fn print_completions(shell: clap_complete::Shell, is_for_link: bool) -> anyhow::Result<()> {
    let mut command = if is_for_link { ctl::Options::command() } else { Cli::command() };
    // The generator panics if it cannot write.
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, name, &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

fn write_man_pages(folder: &Path) -> anyhow::Result<()> {
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.with_context(|| format!("cannot write to {}", folder.display()))
}
