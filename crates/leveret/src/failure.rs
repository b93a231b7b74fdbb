//! Why a command failed, with the exit status that `rabbitmqctl` gives for the same.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

pub type Result<T = ()> = std::result::Result<T, Failure>;

/// The numbers from 64 up are those of `sysexits.h`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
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
pub struct Failure {
    pub exit: Exit,
    pub message: String,
    /// The HTTP status, if it was the broker that refused.
    pub status: Option<u16>,
}

impl Exit {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { exit: self, message: message.into(), status: None }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

impl From<leveret_store::Error> for Failure {
    fn from(error: leveret_store::Error) -> Self {
        use leveret_store::Error::{Locked, Newer};
        let exit = if matches!(error, Locked { .. } | Newer { .. }) { Exit::Unavailable } else { Exit::Io };
        exit.because(error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Exit::OutputClosed.because(""),
            _ => Exit::Io.because(error.to_string()),
        }
    }
}

/// Ways to read the broker's refusal of a request.
pub trait Refused<T> {
    /// `None` in place of a 404.
    fn found(self) -> Result<Option<T>>;
    /// Gives a 400 the exit status that `rabbitmqctl` has for this command.
    fn invalid_as(self, exit: Exit) -> Result<T>;
    /// Turns a 404 into a failure that says `what` is missing, which the API does not.
    fn or_missing(self, exit: Exit, what: impl Display) -> Result<T>;
}

impl<T> Refused<T> for Result<T> {
    fn found(self) -> Result<Option<T>> {
        match self {
            Err(Failure { status: Some(404), .. }) => Ok(None),
            other => other.map(Some),
        }
    }

    fn invalid_as(self, exit: Exit) -> Result<T> {
        self.map_err(|failure| if failure.status == Some(400) { Failure { exit, ..failure } } else { failure })
    }

    fn or_missing(self, exit: Exit, what: impl Display) -> Result<T> {
        self.found()?.ok_or_else(|| exit.because(format!("{what} does not exist")))
    }
}
