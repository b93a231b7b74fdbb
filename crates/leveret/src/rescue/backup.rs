//! `leveret backup`: the client's side of `GET /api/backup`.

use super::draft::Draft;
use crate::remote::{Connection, Exit, Result};
use leveret_server::text::harmless;
use leveret_store::Tuning;
use std::path::PathBuf;

/// For the whole copy, which is one reply.
const TIMEOUT_SECONDS: u32 = 24 * 3600;

#[derive(clap::Args)]
pub struct Options {
    /// The new folder, which must not exist yet
    dir: PathBuf,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(Options { dir, mut connection }: Options) -> Result {
    Draft::check_vacant(&dir)?;
    connection.timeout.get_or_insert(TIMEOUT_SECONDS);
    let stream = connection.open()?.download(&["backup"])?;
    let (draft, report) = Draft::fill(&dir, |disk| {
        leveret_store::receive_backup(stream, disk.clone(), Tuning::default(), super::seed()?)?;
        // The broker sends its segments as they are, so this is the first look at many of their checksums.
        super::examine(disk)
    })?;
    if !report.is_sound() {
        super::print(&report.text(None))?;
        let kept = draft.path.display();
        return Err(
            Exit::Data.because(format!("the copy is damaged, as the broker's folder may be; it stays in {kept}"))
        );
    }
    draft.publish()?;
    super::print(&harmless(&format!("{} is a whole backup: {}.", dir.display(), report.contents())))
}
