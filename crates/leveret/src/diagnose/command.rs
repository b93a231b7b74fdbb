//! The diagnosis commands on the command line.

use super::vhost::SharedOptions;
use super::{doctor, explain, find, lost, queues};
use crate::failure::Result;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum DiagnoseCommand {
    /// List, count, replay or discard the messages that were dropped
    Lost(WithShared<lost::LostOptions>),
    /// Show where a message is, and how to get it back
    Find(WithShared<find::FindOptions>),
    /// List a queue's messages without touching them
    Peek(WithShared<queues::PeekOptions>),
    /// Move a queue's messages to another, or back to where they failed
    Move(WithShared<queues::MoveOptions>),
    /// Show where a routing key leads, and what it narrowly misses
    Explain(WithShared<explain::ExplainOptions>),
    /// List what will lose messages, on a broker or in a definitions file
    Doctor(WithShared<doctor::DoctorOptions>),
}

#[derive(clap::Args)]
pub struct WithShared<T: clap::Args> {
    #[command(flatten)]
    own: T,
    #[command(flatten)]
    shared: SharedOptions,
}

pub fn run(command: DiagnoseCommand) -> ExitCode {
    match command {
        DiagnoseCommand::Lost(options) => options.run(lost::run),
        DiagnoseCommand::Find(options) => options.run(find::run),
        DiagnoseCommand::Peek(options) => options.run(queues::peek),
        DiagnoseCommand::Move(options) => options.run(queues::move_messages),
        DiagnoseCommand::Explain(options) => options.run(explain::run),
        DiagnoseCommand::Doctor(options) => options.run(doctor::run),
    }
}

impl<T: clap::Args> WithShared<T> {
    fn run(self, command: fn(T, SharedOptions) -> Result<ExitCode>) -> ExitCode {
        self.shared.printer().conclude(command(self.own, self.shared))
    }
}
