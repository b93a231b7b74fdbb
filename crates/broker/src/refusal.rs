//! A client's mistake, as a value. The texts are RabbitMQ's, since clients match on them.

use crate::definition::DestinationKind;
use leveret_codec::DecodeError;
use std::fmt;

pub type Result<T> = std::result::Result<T, Refusal>;

/// The kinds of refusal. Each protocol has its own way to report them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Code {
    AccessRefused,
    NotFound,
    ResourceLocked,
    PreconditionFailed,
    /// A message's properties do not decode.
    Malformed,
    /// An alarm is raised.
    ResourceError,
    NotAllowed,
    NotImplemented,
    /// The data folder is damaged.
    InternalError,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct Refusal {
    pub code: Code,
    pub reason: String,
}

/// `refusal!(NotFound, "no {queue}")`
macro_rules! refusal {
    ($code:ident, $($reason:tt)*) => {
        $crate::refusal::Refusal::new($crate::refusal::Code::$code, format_args!($($reason)*))
    };
}

/// Returns a [`refusal!`] from the function.
macro_rules! refuse {
    ($($arguments:tt)*) => {
        return Err($crate::refusal::refusal!($($arguments)*))
    };
}

pub(crate) use refusal;
pub(crate) use refuse;

impl Refusal {
    /// Being cold, this keeps the failing branch of every check off the hot path.
    #[cold]
    #[inline(never)]
    pub(crate) fn new(code: Code, reason: fmt::Arguments) -> Self {
        Self { code, reason: fmt::format(reason) }
    }
}

impl From<DecodeError> for Refusal {
    fn from(error: DecodeError) -> Self {
        refusal!(Malformed, "{error}")
    }
}

/// A queue or an exchange, as error texts name it.
#[derive(Debug, Clone, Copy)]
pub struct Resource<'a> {
    pub kind: DestinationKind,
    pub name: &'a str,
    pub vhost: &'a str,
}

impl Resource<'_> {
    pub fn not_found(self) -> Refusal {
        refusal!(NotFound, "no {self}")
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} '{}' in vhost '{}'", self.kind.name(), self.name, self.vhost)
    }
}
