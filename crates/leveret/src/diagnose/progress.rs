//! Progress on a terminal, while one long request runs.

use super::{Broker, screen};
use crate::remote::Result;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value as Json;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

/// Work that ends sooner shows nothing.
const INTERVAL: Duration = Duration::from_millis(250);

/// `remaining` counts the messages that `work` is taking from, of which it takes at most `limit`. Without a count
/// there is only a spinner.
pub fn watch<T: Send>(remaining: impl Fn() -> Option<u64>, limit: u64, work: impl FnOnce() -> T + Send) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    let at_first = remaining();
    let template =
        if at_first.is_some() { "{bar:40} {human_pos} of {human_len}, {eta} left" } else { "{spinner} {elapsed}" };
    let bar = ProgressBar::new(at_first.unwrap_or(0).min(limit))
        .with_style(ProgressStyle::with_template(template).expect("the templates are sound"));
    let (sender, outcome) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || sender.send(work()));
        loop {
            match outcome.recv_timeout(INTERVAL) {
                Err(RecvTimeoutError::Timeout) => match at_first.and_then(|all| Some(all.saturating_sub(remaining()?)))
                {
                    Some(done) => bar.set_position(done),
                    None => bar.tick(),
                },
                outcome => {
                    bar.finish_and_clear();
                    return outcome.expect("a panic ends the process");
                }
            }
        }
    })
}

pub fn spin<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    watch(|| None, 0, work)
}

impl Broker {
    /// Tells what a replay, a discard or a move did. `done` is the reply's word for it.
    pub(super) fn report(&self, reply: &Json, done: &str, is_dry_run: bool, why_some_stay: &str) -> Result<ExitCode> {
        if self.is_json {
            return screen::json(reply).map(|()| ExitCode::SUCCESS);
        }
        let count = |field: &str| reply[field].as_u64().unwrap_or(0);
        let messages = |field| screen::counted(count(field), "message");
        let (were, stay) = if is_dry_run { ("would be ", "would stay") } else { ("", "stayed") };
        screen::line(format!("{} {were}{done}.", messages(done)))?;
        if count("remaining") > 0 {
            screen::line(format!("{} {stay}: {why_some_stay}", messages("remaining")))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
