//! `leveret backup`: the client's side of `GET /api/backup`.

use super::draft::{Draft, random_seed};
use super::report::{CheckReport, ignore_closed_output};
use crate::failure::{ExitKind, Result};
use crate::printer::Printer;
use crate::remote::ConnectOptions;
use hyper::Method;
use leveret_store::Tuning;
use std::path::PathBuf;
use std::process::ExitCode;

/// The whole copy is one reply, so this is how long it may take.
const TIMEOUT_SECONDS: u32 = 24 * 3600;

#[derive(clap::Args)]
pub struct BackupOptions {
    /// The new folder, which must not exist yet
    dir: PathBuf,
    #[command(flatten)]
    connection: ConnectOptions,
}

pub fn backup(options: BackupOptions) -> ExitCode {
    let out = Printer::leveret(false);
    out.conclude(run(options, out).map(|()| ExitCode::SUCCESS))
}

fn run(BackupOptions { dir, mut connection }: BackupOptions, out: Printer) -> Result {
    Draft::check_vacant(&dir)?;
    connection.timeout.get_or_insert(TIMEOUT_SECONDS);
    let api = connection.open()?;
    let stream = api.request(Method::GET, &["backup"]).stream()?;
    let (draft, report) = Draft::fill(&dir, |disk| {
        leveret_store::receive_backup(stream, disk.clone(), Tuning::default(), random_seed()?)?;
        // The broker sends its segments as they are, so this is the first look at many of their checksums.
        CheckReport::of(disk)
    })?;
    if !report.is_sound() {
        ignore_closed_output(out.lines(&report.lines(None)))?;
        let kept = draft.path.display();
        return Err(
            ExitKind::Data.because(format!("the copy is damaged, as the broker's folder may be; it stays in {kept}"))
        );
    }
    draft.publish()?;
    ignore_closed_output(out.line(format!("{} is a whole backup: {}.", dir.display(), report.contents())))
}
