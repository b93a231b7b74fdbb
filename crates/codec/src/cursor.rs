//! The primitive types of AMQP 0-9-1, and how each is read and written.

use crate::error::DecodeError;

pub type Result<T> = std::result::Result<T, DecodeError>;

pub struct Reader<'a> {
    rest: &'a [u8],
    /// The unread flags of the current octet, below a marker bit. Adjacent flags share an octet.
    flags: u16,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, flags: 0 }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    pub fn finish(self) -> Result<()> {
        if self.is_empty() { Ok(()) } else { Err(DecodeError::TrailingBytes) }
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (head, rest) = self.rest.split_first_chunk().ok_or(DecodeError::Truncated)?;
        *self = Self::new(rest);
        Ok(*head)
    }

    #[inline]
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).ok_or(DecodeError::Truncated)
    }

    #[inline]
    pub fn read<T: Field<'a>>(&mut self) -> Result<T> {
        T::read(self)
    }
}

pub struct Writer<'a> {
    out: &'a mut Vec<u8>,
    /// Where the next flag goes in the last octet, or 0 if it starts a new one.
    next_flag: u8,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, next_flag: 0 }
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.next_flag = 0;
        self.out.extend_from_slice(bytes);
    }

    #[inline]
    pub fn write<'b>(&mut self, field: impl Field<'b>) {
        field.write(self);
    }
}

pub trait Field<'a>: Sized {
    fn read(reader: &mut Reader<'a>) -> Result<Self>;
    fn write(self, writer: &mut Writer);
}

macro_rules! big_endian {
    ($($number:ty)*) => {$(
        impl Field<'_> for $number {
            #[inline]
            fn read(reader: &mut Reader) -> Result<Self> {
                reader.array().map(Self::from_be_bytes)
            }
            #[inline]
            fn write(self, writer: &mut Writer) {
                writer.raw(&self.to_be_bytes());
            }
        }
    )*};
}
big_endian!(u8 u16 u32 u64 i8 i16 i32 i64 f32 f64);

impl Field<'_> for bool {
    #[inline]
    fn read(reader: &mut Reader) -> Result<Self> {
        if reader.flags <= 1 {
            reader.flags = 0x100 | u16::from(reader.read::<u8>()?);
        }
        let flag = reader.flags & 1 == 1;
        reader.flags >>= 1;
        Ok(flag)
    }

    #[inline]
    fn write(self, writer: &mut Writer) {
        if writer.next_flag == 0 {
            writer.out.push(0);
            writer.next_flag = 1;
        }
        if self {
            *writer.out.last_mut().expect("an octet was started") |= writer.next_flag;
        }
        writer.next_flag <<= 1;
    }
}

/// A short string of any bytes.
impl<'a> Field<'a> for &'a [u8] {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        let length: u8 = reader.read()?;
        reader.take(length.into())
    }

    #[inline]
    fn write(self, writer: &mut Writer) {
        writer.write(u8::try_from(self.len()).expect("a short string fits in 255 bytes"));
        if !self.is_empty() {
            writer.raw(self);
        }
    }
}

/// A short string that must be UTF-8.
impl<'a> Field<'a> for &'a str {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        str::from_utf8(reader.read()?).map_err(|_| DecodeError::NotUtf8)
    }

    #[inline]
    fn write(self, writer: &mut Writer) {
        writer.write(self.as_bytes());
    }
}

/// A long string: any bytes, after a 32-bit length.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Long<'a>(pub &'a [u8]);

impl<'a> Field<'a> for Long<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        let length: u32 = reader.read()?;
        reader.take(length as usize).map(Long)
    }

    #[inline]
    fn write(self, writer: &mut Writer) {
        writer.write(u32::try_from(self.0.len()).expect("a long string fits in 4 GiB"));
        writer.raw(self.0);
    }
}
