//! `leveret check`.

use super::draft::Draft;
use super::report::{CheckReport, ignore_closed_output};
use super::salvage;
use crate::failure::{ExitKind, Result};
use crate::printer::Printer;
use leveret_store::disk::ReadOnlyDisk;
use std::io;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

#[derive(clap::Args)]
pub struct CheckOptions {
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

pub fn check(options: &CheckOptions) -> ExitCode {
    let out = Printer::leveret(options.json);
    out.conclude(run(options, out))
}

fn run(options: &CheckOptions, out: Printer) -> Result<ExitCode> {
    let disk = Arc::new(ReadOnlyDisk::lock(&options.data_dir)?);
    if let Some(target) = &options.salvage {
        Draft::check_vacant(target)?;
        if is_within(target, &options.data_dir)? {
            return Err(ExitKind::Usage.because("the new folder cannot be inside the one that is checked"));
        }
    }
    let report = CheckReport::of(disk)?;
    // The report is printed even if the salvage fails.
    let salvaged = options.salvage.as_deref().map(|target| salvage::run(&report, target)).transpose();
    let outcome = salvaged.as_ref().ok().and_then(Option::as_ref);
    ignore_closed_output(if out.is_json() {
        out.json(&report.json(outcome))
    } else {
        out.lines(&report.lines(outcome))
    })?;
    salvaged.map(|_| if report.is_sound() { ExitCode::SUCCESS } else { ExitKind::Data.into() })
}

/// Whether `inner`, which need not exist, is inside `outer`.
fn is_within(inner: &Path, outer: &Path) -> io::Result<bool> {
    let (inner, outer) = (path::absolute(inner)?, outer.canonicalize()?);
    Ok(inner.ancestors().find_map(|it| it.canonicalize().ok()).is_some_and(|it| it.starts_with(outer)))
}
