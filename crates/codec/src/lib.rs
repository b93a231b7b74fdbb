//! What every protocol and the store share: field tables, message properties, and the message as it is kept.
//!
//! Decoding borrows from its input and never allocates, so a size that a peer merely claims costs nothing.

pub mod cursor;
mod error;
mod message;
mod properties;
mod table;

pub use error::{DecodeError, NESTING_MAX};
pub use message::{BOOKKEEPING_BYTES, Message, MessageParts};
pub use properties::Properties;
pub use table::{Array, ArrayBuf, Table, TableBuf, Value};
