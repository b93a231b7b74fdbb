//! Frames and methods. Decoding borrows from its input and never allocates.

pub mod frame;
pub mod method;
pub(crate) mod reply_code;

pub use method::{Method, MethodError, MethodId};
pub use reply_code::ReplyCode;
