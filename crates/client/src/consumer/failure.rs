use std::any::Any;
use std::error::Error;
use std::{fmt, iter};

type BoxedError = Box<dyn Error + Send + Sync>;

/// Why a handler did not succeed. `?` makes a passing failure of any error.
#[derive(Debug)]
pub struct Failure {
    cause: BoxedError,
    is_fatal: bool,
}

impl Failure {
    /// Another attempt may succeed, as when a database is away.
    pub fn passing(cause: impl Into<BoxedError>) -> Self {
        Self { cause: cause.into(), is_fatal: false }
    }

    /// No attempt ever will, so the message is not retried.
    pub fn fatal(cause: impl Into<BoxedError>) -> Self {
        Self { cause: cause.into(), is_fatal: true }
    }

    /// Whether it is fatal.
    pub fn is_fatal(&self) -> bool {
        self.is_fatal
    }

    pub(super) fn of_panic(payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        Self::passing(format!("the handler panicked: {}", text.unwrap_or("with no text")))
    }

    /// The error and its sources, laid out as Java does.
    pub(super) fn trace(&self) -> String {
        let chain = iter::successors(Some(&*self.cause as &dyn Error), |&error| error.source());
        chain.map(ToString::to_string).collect::<Vec<_>>().join("\nCaused by: ")
    }
}

impl<E: Error + Send + Sync + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::passing(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.cause.fmt(f)
    }
}
