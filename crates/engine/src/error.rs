//! A client's mistake, as it goes on the wire.

use leveret_wire::{DecodeError, ReplyCode};
use std::fmt;

pub(crate) type Result<T> = std::result::Result<T, Refusal>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    pub code: ReplyCode,
    pub reason: String,
}

/// `refusal!(NotFound, "no {queue}")`
macro_rules! refusal {
    ($code:ident, $($reason:tt)*) => {
        $crate::error::Refusal::new(leveret_wire::ReplyCode::$code, format_args!($($reason)*))
    };
}

/// Returns a [`refusal!`] from the function.
macro_rules! refuse {
    ($($arguments:tt)*) => {
        return Err($crate::error::refusal!($($arguments)*))
    };
}

pub(crate) use {refusal, refuse};

impl Refusal {
    /// Being cold, it keeps every check's way out off the hot path.
    #[cold]
    #[inline(never)]
    pub(crate) fn new(code: ReplyCode, reason: fmt::Arguments) -> Self {
        Self { code, reason: fmt::format(reason) }
    }

    /// Cut, between characters, to fit a short string.
    pub(crate) fn reply_text(&self) -> String {
        let text = self.to_string();
        if text.len() <= 255 {
            return text;
        }
        let end = (0..=252).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
        format!("{}...", &text[..end])
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} - {}", self.code.name(), self.reason)
    }
}

impl From<DecodeError> for Refusal {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::UnknownMethod(_) => refusal!(CommandInvalid, "{error}"),
            _ => refusal!(FrameError, "{error}"),
        }
    }
}

/// A queue or an exchange, as error texts name it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Resource<'a> {
    pub kind: &'static str,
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
        write!(f, "{} '{}' in vhost '{}'", self.kind, self.name, self.vhost)
    }
}
