//! Progress on a terminal while one long request runs, and the summary after it.

use crate::failure::Result;
use crate::printer::{Printer, counted};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

/// How often the progress is drawn. Work that ends sooner shows none.
const INTERVAL: Duration = Duration::from_millis(250);

/// Runs `work`, and shows a bar. `remaining` counts the messages that `work` is taking from, of which it takes at most
/// `limit`. Without a count there is only a spinner.
pub fn watch<T>(remaining: &(dyn Fn() -> Option<u64> + Sync), limit: u64, work: impl FnOnce() -> T) -> T {
    let (mut work, mut outcome) = (Some(work), None);
    show_during(remaining, limit, &mut || outcome = work.take().map(|work| work()));
    outcome.expect("the work has run")
}

/// Runs `work`, and shows a spinner.
pub fn spin<T>(work: impl FnOnce() -> T) -> T {
    watch(&|| None, 0, work)
}

fn show_during(remaining: &(dyn Fn() -> Option<u64> + Sync), limit: u64, work: &mut dyn FnMut()) {
    if !io::stderr().is_terminal() {
        return work();
    }
    let at_first = remaining();
    let template =
        if at_first.is_some() { "{bar:40} {human_pos} of {human_len}, {eta} left" } else { "{spinner} {elapsed}" };
    let bar = ProgressBar::new(at_first.unwrap_or(0).min(limit))
        .with_style(ProgressStyle::with_template(template).expect("the templates are sound"));
    let (is_working, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                match at_first.and_then(|all| Some(all.saturating_sub(remaining()?))) {
                    Some(done) => bar.set_position(done),
                    None => bar.tick(),
                }
            }
            bar.finish_and_clear();
        });
        work();
        drop(is_working);
    });
}

/// What a replay, a discard or a move did, in words.
pub struct WorkSummary {
    /// As in `replayed`.
    pub verb: &'static str,
    pub done: u64,
    pub remaining: u64,
    pub is_dry_run: bool,
    pub why_some_stay: &'static str,
}

impl WorkSummary {
    /// Prints the summary or, if JSON is wanted, the `reply` that it was made from.
    pub fn print(self, out: Printer, reply: &impl Serialize) -> Result<ExitCode> {
        let Self { verb, done, remaining, is_dry_run, why_some_stay } = self;
        if out.is_json() {
            return out.json(reply).map(|()| ExitCode::SUCCESS);
        }
        let (were, stay) = if is_dry_run { ("would be ", "would stay") } else { ("", "stayed") };
        out.line(format!("{} {were}{verb}.", counted(done, "message")))?;
        if remaining > 0 {
            out.line(format!("{} {stay}: {why_some_stay}", counted(remaining, "message")))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
