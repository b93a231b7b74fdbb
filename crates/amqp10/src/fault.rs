//! Why a link, a session or a connection ends, or a message is rejected.

use crate::wire::frame::Performative;
use crate::wire::value::Malformed;
use fe2o3_amqp_types::definitions::{Error, ErrorCondition};
use leveret_broker::{Code, Refusal};
use serde::de::DeserializeOwned;
use std::fmt;

/// So that an error fits in the smallest frame that a peer may ask for.
const REASON_BYTES_MAX: usize = 400;

pub(crate) type Result<T> = std::result::Result<T, Fault>;

/// The least that must end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Link,
    Session,
    Connection,
}

#[derive(Debug)]
pub(crate) struct Fault {
    pub scope: Scope,
    pub condition: &'static str,
    pub reason: String,
}

pub(crate) mod condition {
    pub const DECODE_ERROR: &str = "amqp:decode-error";
    pub const ILLEGAL_STATE: &str = "amqp:illegal-state";
    pub const INTERNAL_ERROR: &str = "amqp:internal-error";
    pub const INVALID_FIELD: &str = "amqp:invalid-field";
    pub const NOT_ALLOWED: &str = "amqp:not-allowed";
    pub const NOT_FOUND: &str = "amqp:not-found";
    pub const NOT_IMPLEMENTED: &str = "amqp:not-implemented";
    pub const PRECONDITION_FAILED: &str = "amqp:precondition-failed";
    pub const RESOURCE_DELETED: &str = "amqp:resource-deleted";
    pub const RESOURCE_LIMIT_EXCEEDED: &str = "amqp:resource-limit-exceeded";
    pub const RESOURCE_LOCKED: &str = "amqp:resource-locked";
    pub const UNAUTHORIZED_ACCESS: &str = "amqp:unauthorized-access";
    pub const FORCED: &str = "amqp:connection:forced";
    pub const FRAMING_ERROR: &str = "amqp:connection:framing-error";
    pub const HANDLE_IN_USE: &str = "amqp:session:handle-in-use";
    pub const UNATTACHED_HANDLE: &str = "amqp:session:unattached-handle";
    pub const WINDOW_VIOLATION: &str = "amqp:session:window-violation";
    pub const MESSAGE_SIZE_EXCEEDED: &str = "amqp:link:message-size-exceeded";
    pub const TRANSFER_LIMIT_EXCEEDED: &str = "amqp:link:transfer-limit-exceeded";
}

/// `fault!(Link, NOT_FOUND, "no {queue}")`
macro_rules! fault {
    ($scope:ident, $condition:ident, $($reason:tt)*) => {
        $crate::fault::Fault::new($crate::fault::Scope::$scope, $crate::fault::condition::$condition, format_args!($($reason)*))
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
    pub fn new(scope: Scope, condition: &'static str, reason: fmt::Arguments) -> Self {
        Self { scope, condition, reason: fmt::format(reason) }
    }

    pub fn ending(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    pub fn to_error(&self) -> Error {
        let end = (0..=REASON_BYTES_MAX).rfind(|&end| self.reason.is_char_boundary(end)).unwrap_or(0);
        Error::new(ErrorCondition::Custom(self.condition.into()), Some(self.reason[..end].into()), None)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} - {}", self.condition, self.reason)
    }
}

impl From<Refusal> for Fault {
    fn from(Refusal { code, reason }: Refusal) -> Self {
        let condition = match code {
            Code::AccessRefused => condition::UNAUTHORIZED_ACCESS,
            Code::NotFound => condition::NOT_FOUND,
            Code::ResourceLocked => condition::RESOURCE_LOCKED,
            Code::PreconditionFailed => condition::PRECONDITION_FAILED,
            Code::Malformed => condition::DECODE_ERROR,
            Code::ResourceError => condition::RESOURCE_LIMIT_EXCEEDED,
            Code::NotAllowed => condition::NOT_ALLOWED,
            Code::NotImplemented => condition::NOT_IMPLEMENTED,
            Code::InternalError => condition::INTERNAL_ERROR,
        };
        // As in RabbitMQ, whose clients expect that.
        Self { scope: if code == Code::AccessRefused { Scope::Session } else { Scope::Link }, condition, reason }
    }
}

/// For a message. A malformed frame ends its connection.
impl From<Malformed> for Fault {
    fn from(cause: Malformed) -> Self {
        fault!(Link, DECODE_ERROR, "{cause}")
    }
}

/// A performative that cannot be decoded ends its connection.
pub(crate) fn decode<T: DeserializeOwned>(performative: Performative) -> Result<T> {
    performative.decode().map_err(|cause| fault!(Connection, DECODE_ERROR, "{cause}"))
}
