//! Why a command failed, with the exit status that `rabbitmqctl` gives for the same.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

pub type Result<T = ()> = std::result::Result<T, CommandFailure>;

/// The numbers from 64 up are those of `sysexits.h`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExitKind {
    /// Whoever read the output has stopped, as `head` does.
    OutputClosed = 0,
    /// Part of the work was done, and the rest is named.
    Incomplete = 2,
    Usage = 64,
    Data = 65,
    NoUser = 67,
    Unavailable = 69,
    Software = 70,
    Io = 74,
    Timeout = 75,
    NoPermission = 77,
}

#[derive(Debug)]
pub struct CommandFailure {
    pub exit: ExitKind,
    pub message: String,
    /// The HTTP status, if it was the broker that refused.
    pub status: Option<u16>,
}

impl ExitKind {
    pub fn because(self, message: impl Into<String>) -> CommandFailure {
        CommandFailure { exit: self, message: message.into(), status: None }
    }
}

impl From<ExitKind> for ExitCode {
    fn from(exit: ExitKind) -> Self {
        Self::from(exit as u8)
    }
}

impl From<leveret_store::Error> for CommandFailure {
    fn from(error: leveret_store::Error) -> Self {
        use leveret_store::Error::{Locked, Newer};
        let exit = if matches!(error, Locked { .. } | Newer { .. }) { ExitKind::Unavailable } else { ExitKind::Io };
        exit.because(error.to_string())
    }
}

impl From<io::Error> for CommandFailure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => ExitKind::OutputClosed.because(""),
            _ => ExitKind::Io.because(error.to_string()),
        }
    }
}

/// Ways to read the broker's refusal of a request.
pub trait Refused<T> {
    /// `None` in place of a 404.
    fn found(self) -> Result<Option<T>>;
    /// Gives a 400 the exit status that `rabbitmqctl` has for this command.
    fn invalid_as(self, exit: ExitKind) -> Result<T>;
    /// Turns a 404 into a failure that says `what` is missing, which the API does not.
    fn or_missing(self, exit: ExitKind, what: impl Display) -> Result<T>;
}

impl<T> Refused<T> for Result<T> {
    fn found(self) -> Result<Option<T>> {
        match self {
            Err(CommandFailure { status: Some(404), .. }) => Ok(None),
            other => other.map(Some),
        }
    }

    fn invalid_as(self, exit: ExitKind) -> Result<T> {
        self.map_err(|failure| if failure.status == Some(400) { CommandFailure { exit, ..failure } } else { failure })
    }

    fn or_missing(self, exit: ExitKind, what: impl Display) -> Result<T> {
        self.found()?.ok_or_else(|| exit.because(format!("{what} does not exist")))
    }
}
