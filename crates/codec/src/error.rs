/// How many tables and arrays may enclose a value. The limit bounds the stack that hostile input can use.
pub const NESTING_MAX: usize = 64;

/// Why a sequence of fields could not be read.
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
    #[error("unknown property flags")]
    UnknownProperty,
}
