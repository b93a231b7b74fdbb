//! AMQP 0-9-1 as RabbitMQ speaks it: frames, methods, field tables and message properties.
//!
//! Decoding borrows from its input and never allocates, so a size that a peer merely claims costs nothing.

mod cursor;
pub mod frame;
pub mod method;
mod properties;
mod reply;
mod table;

pub use method::{Method, MethodId};
pub use properties::Properties;
pub use reply::ReplyCode;
pub use table::{Array, ArrayBuf, NESTING_MAX, Table, TableBuf, Value};

/// Why the payload of a frame could not be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the frame ends in the middle of a field")]
    Truncated,
    #[error("the frame has bytes after its last field")]
    TrailingBytes,
    #[error("Malformed UTF-8 in shortstr")]
    NotUtf8,
    #[error("unknown field type {:?}", char::from(*.0))]
    UnknownFieldType(u8),
    #[error("tables and arrays are nested more than {NESTING_MAX} deep")]
    TooDeep,
    #[error("unknown method {}.{}", .0.class, .0.method)]
    UnknownMethod(MethodId),
    #[error("unknown property flags")]
    UnknownProperty,
}
