//! Why a channel or a connection is closed, as it goes on the wire.

use crate::wire::frame::{Frame, Kind};
use crate::wire::method::{Method, MethodError, MethodId};
use crate::wire::reply_code::ReplyCode;
use leveret_broker::{Code, Refusal};
use leveret_codec::DecodeError;
use std::fmt;

pub(crate) type Result<T> = std::result::Result<T, Fault>;

#[derive(Debug)]
pub(crate) struct Fault {
    pub code: ReplyCode,
    reason: String,
    /// The method that was at fault, if any was.
    pub cause: MethodId,
}

/// `fault!(NotAllowed, "no {user}")`
macro_rules! fault {
    ($code:ident, $($reason:tt)*) => {
        $crate::fault::Fault::new($crate::wire::reply_code::ReplyCode::$code, format_args!($($reason)*))
    };
}

/// Returns a [`fault!`] from the function.
macro_rules! fail {
    ($($arguments:tt)*) => {
        return Err($crate::fault::fault!($($arguments)*))
    };
}

pub(crate) use fail;
pub(crate) use fault;

impl Fault {
    /// Being cold, this keeps the failing branch of every check off the hot path.
    #[cold]
    #[inline(never)]
    pub fn new(code: ReplyCode, reason: fmt::Arguments) -> Self {
        Self { code, reason: fmt::format(reason), cause: MethodId::default() }
    }

    pub fn in_method(self, cause: MethodId) -> Self {
        Self { cause, ..self }
    }

    /// The fault as a short string, cut between characters if it is too long for one.
    pub fn reply_text(&self) -> String {
        let text = self.to_string();
        if text.len() <= 255 {
            return text;
        }
        let end = (0..=252).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
        format!("{}...", &text[..end])
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} - {}", self.code.name(), self.reason)
    }
}

impl From<Refusal> for Fault {
    fn from(Refusal { code, reason }: Refusal) -> Self {
        Self { code: code.into(), reason, cause: MethodId::default() }
    }
}

impl From<Code> for ReplyCode {
    fn from(code: Code) -> Self {
        match code {
            Code::AccessRefused => Self::AccessRefused,
            Code::NotFound => Self::NotFound,
            Code::ResourceLocked => Self::ResourceLocked,
            Code::PreconditionFailed => Self::PreconditionFailed,
            Code::Malformed => Self::FrameError,
            Code::ResourceError => Self::ResourceError,
            Code::NotAllowed => Self::NotAllowed,
            Code::NotImplemented => Self::NotImplemented,
            Code::InternalError => Self::InternalError,
        }
    }
}

impl From<DecodeError> for Fault {
    fn from(error: DecodeError) -> Self {
        fault!(FrameError, "{error}")
    }
}

/// The method in a frame that should have one.
#[inline]
pub(crate) fn expect_method(frame: Frame<'_>) -> Result<Method<'_>> {
    if frame.kind != Kind::Method {
        fail!(UnexpectedFrame, "expected method frame, got non method frame instead");
    }
    Method::parse(frame.payload).map_err(|error| match error {
        MethodError::Unknown(id) => fault!(CommandInvalid, "{error}").in_method(id),
        MethodError::Malformed(error) => Fault::from(error).in_method(MethodId::of(frame.payload).unwrap_or_default()),
    })
}
