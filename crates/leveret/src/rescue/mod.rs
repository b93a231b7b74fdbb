//! The commands that keep data safe beyond one folder: `check`, with its salvage, and `backup`.

mod backup;
mod draft;
mod report;
mod salvage;

use crate::remote::{Exit, Failure, Result};
use leveret_cluster::MemberFormat;
use leveret_server::text::{harmless, harmless_json};
use leveret_store::disk::{Disk, ReadOnlyDisk};
use report::Report;
use serde_json::json;
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Verify a stopped broker's data folder, and save what is sound
    ///
    /// The folder is only read. The exit status is 65 if it is damaged.
    Check(Check),
    /// Copy a running broker's data to a new folder, on which a single node can start
    Backup(backup::Options),
}

#[derive(clap::Args)]
pub struct Check {
    /// The folder of a single node, or of a cluster's member
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// Write all that is sound to this folder, which must not exist yet
    #[arg(long, value_name = "NEW_DIR")]
    salvage: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(command: Command) -> ExitCode {
    let (is_json, outcome) = match command {
        Command::Check(options) => (options.json, check(&options)),
        Command::Backup(options) => (false, backup::run(options).map(|()| ExitCode::SUCCESS)),
    };
    outcome.unwrap_or_else(|Failure { exit, message, .. }| {
        let _ = match is_json {
            true => writeln!(io::stderr(), "{}", harmless_json(&json!({"result": "error", "message": message}))),
            false => writeln!(io::stderr(), "leveret: {}", harmless(&message)),
        };
        ExitCode::from(exit as u8)
    })
}

fn check(options: &Check) -> Result<ExitCode> {
    let disk = Arc::new(ReadOnlyDisk::lock(&options.data_dir)?);
    if let Some(target) = &options.salvage {
        draft::Draft::check_vacant(target)?;
        if is_within(target, &options.data_dir)? {
            return Err(Exit::Usage.because("the new folder cannot be inside the one that is checked"));
        }
    }
    let report = examine(disk)?;
    // What is damaged is worth knowing even if it cannot be salvaged.
    let salvaged = options.salvage.as_deref().map(|target| salvage::run(&report, target)).transpose();
    let outcome = salvaged.as_ref().ok().and_then(Option::as_ref);
    let text = if options.json { harmless_json(&report.json(outcome)) } else { report.text(outcome) };
    print(&text)?;
    salvaged.map(|_| if report.is_sound() { ExitCode::SUCCESS } else { ExitCode::from(Exit::Data as u8) })
}

fn examine(disk: Arc<dyn Disk>) -> Result<Report> {
    let root = disk.root().to_owned();
    let inspection = leveret_store::check::inspect(disk, &MemberFormat)?;
    let inspection =
        inspection.ok_or_else(|| Exit::Usage.because(format!("{} is not a data folder", root.display())))?;
    Ok(Report::new(root, inspection))
}

/// `inner` need not exist.
fn is_within(inner: &Path, outer: &Path) -> io::Result<bool> {
    let (inner, outer) = (path::absolute(inner)?, outer.canonicalize()?);
    Ok(inner.ancestors().find_map(|it| it.canonicalize().ok()).is_some_and(|it| it.starts_with(outer)))
}

/// A reader that has gone, as `head` does, must not change the exit status.
fn print(text: &str) -> Result {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn seed() -> Result<u64> {
    getrandom::u64().map_err(|error| Exit::Software.because(error.to_string()))
}

impl From<leveret_store::Error> for Failure {
    fn from(error: leveret_store::Error) -> Self {
        use leveret_store::Error::{Locked, Newer};
        let exit = if matches!(error, Locked { .. } | Newer { .. }) { Exit::Unavailable } else { Exit::Io };
        exit.because(error.to_string())
    }
}
