//! Reading values where they lie. Nothing is allocated, so a size that a peer merely claims costs nothing.

use crate::wire::code;
use std::fmt;

/// A message's headers may lie a few levels deeper in a trace, and must still be a table.
pub const NESTING_MAX: usize = 60;
/// An array of values that take no bytes could otherwise claim billions.
const EMPTY_ITEMS_MAX: u32 = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Malformed(pub &'static str);

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }
}

pub type Result<T> = std::result::Result<T, Malformed>;

const CUT_SHORT: Malformed = Malformed("a value is cut short");
const WRONG_TYPE: Malformed = Malformed("a field has the wrong type");

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    U8(u8),
    U16(u16),
    U32(u32),
    U64(u64),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    F32(f32),
    F64(f64),
    Char(char),
    /// In milliseconds since the Unix epoch.
    Timestamp(i64),
    Uuid([u8; 16]),
    Binary(&'a [u8]),
    /// Not checked to be UTF-8.
    String(&'a [u8]),
    Symbol(&'a [u8]),
    List(Items<'a>),
    /// Keys and values in turn.
    Map(Items<'a>),
    Array(Items<'a>),
    /// The descriptor if [`code`] knows it, and the bytes of what it describes.
    Described(Option<u8>, &'a [u8]),
    /// A decimal, or a character that Unicode lacks.
    Other,
}

/// The items of a list, a map or an array, which have yet to be looked at.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Items<'a> {
    left: u32,
    bytes: &'a [u8],
    /// The type of every item of an array.
    constructor: Option<u8>,
}

#[inline(always)]
fn take<const N: usize>(input: &mut &[u8]) -> Result<[u8; N]> {
    let (bytes, rest) = input.split_first_chunk().ok_or(CUT_SHORT)?;
    *input = rest;
    Ok(*bytes)
}

/// A size or a count, which has one byte or four as the constructor says.
#[inline(always)]
fn number(constructor: u8, input: &mut &[u8]) -> Result<u32> {
    if constructor & 0x10 == 0 { take::<1>(input).map(|[n]| n.into()) } else { take(input).map(u32::from_be_bytes) }
}

#[inline(always)]
fn sized<'a>(constructor: u8, input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = number(constructor, input)? as usize;
    input.split_off(..length).ok_or(CUT_SHORT)
}

/// Takes a descriptor, from behind the zero that announces it.
#[inline(always)]
fn descriptor(input: &mut &[u8]) -> Result<Option<u8>> {
    match take(input)? {
        [0x53] => take(input).map(|[code]| Some(code)),
        [0x44] => Ok(None),
        [0x80] => take(input).map(|code| u8::try_from(u64::from_be_bytes(code)).ok()),
        [constructor @ (0xa3 | 0xb3)] => sized(constructor, input).map(code::by_name),
        _ => Err(Malformed("a descriptor is neither a number nor a symbol")),
    }
}

/// Takes a constructor, and passes over any descriptors in it.
fn plain_constructor(input: &mut &[u8]) -> Result<u8> {
    loop {
        match take(input)? {
            [0] => descriptor(input)?,
            [constructor] => return Ok(constructor),
        };
    }
}

/// Takes a described value, such as a performative or a section.
#[inline(always)]
pub fn read_described<'a>(input: &mut &'a [u8]) -> Result<(Option<u8>, Value<'a>)> {
    if take(input)? != [0] {
        return Err(Malformed("a performative or a section must be a described value"));
    }
    Ok((descriptor(input)?, read(input)?))
}

/// Takes one value. What is inside a compound is not looked at.
#[inline(always)]
pub fn read<'a>(input: &mut &'a [u8]) -> Result<Value<'a>> {
    let [constructor] = take(input)?;
    read_as(constructor, input)
}

#[inline]
fn read_as<'a>(constructor: u8, input: &mut &'a [u8]) -> Result<Value<'a>> {
    Ok(match constructor {
        0x00 => {
            let (code, start) = (descriptor(input)?, *input);
            read_as(plain_constructor(input)?, input)?;
            Value::Described(code, &start[..start.len() - input.len()])
        }
        0x40 => Value::Null,
        0x41 => Value::Bool(true),
        0x42 => Value::Bool(false),
        0x43 => Value::U32(0),
        0x44 => Value::U64(0),
        0x45 => Value::List(Items::default()),
        0x50 => Value::U8(u8::from_be_bytes(take(input)?)),
        0x51 => Value::I8(i8::from_be_bytes(take(input)?)),
        0x52 => Value::U32(u8::from_be_bytes(take(input)?).into()),
        0x53 => Value::U64(u8::from_be_bytes(take(input)?).into()),
        0x54 => Value::I32(i8::from_be_bytes(take(input)?).into()),
        0x55 => Value::I64(i8::from_be_bytes(take(input)?).into()),
        0x56 => Value::Bool(take(input)? != [0]),
        0x60 => Value::U16(u16::from_be_bytes(take(input)?)),
        0x61 => Value::I16(i16::from_be_bytes(take(input)?)),
        0x70 => Value::U32(u32::from_be_bytes(take(input)?)),
        0x71 => Value::I32(i32::from_be_bytes(take(input)?)),
        0x72 => Value::F32(f32::from_be_bytes(take(input)?)),
        0x73 => char::from_u32(u32::from_be_bytes(take(input)?)).map_or(Value::Other, Value::Char),
        0x74 => take::<4>(input).map(|_| Value::Other)?,
        0x80 => Value::U64(u64::from_be_bytes(take(input)?)),
        0x81 => Value::I64(i64::from_be_bytes(take(input)?)),
        0x82 => Value::F64(f64::from_be_bytes(take(input)?)),
        0x83 => Value::Timestamp(i64::from_be_bytes(take(input)?)),
        0x84 => take::<8>(input).map(|_| Value::Other)?,
        0x94 => take::<16>(input).map(|_| Value::Other)?,
        0x98 => Value::Uuid(take(input)?),
        0xa0 | 0xb0 => Value::Binary(sized(constructor, input)?),
        0xa1 | 0xb1 => Value::String(sized(constructor, input)?),
        0xa3 | 0xb3 => Value::Symbol(sized(constructor, input)?),
        0xc0 | 0xd0 => Value::List(items(constructor, input)?),
        0xc1 | 0xd1 => Value::Map(items(constructor, input)?),
        0xe0 | 0xf0 => {
            let Items { left, mut bytes, .. } = items(constructor, input)?;
            // Some encoders give an empty array no type.
            let constructor = if left == 0 && bytes.is_empty() { None } else { Some(plain_constructor(&mut bytes)?) };
            Value::Array(Items { left, bytes, constructor })
        }
        _ => return Err(Malformed("a value has an unknown type")),
    })
}

#[inline(always)]
fn items<'a>(constructor: u8, input: &mut &'a [u8]) -> Result<Items<'a>> {
    let mut bytes = sized(constructor, input)?;
    Ok(Items { left: number(constructor, &mut bytes)?, bytes, constructor: None })
}

impl<'a> Items<'a> {
    /// The next item. The fields that a list leaves out at its end are null.
    #[inline(always)]
    pub fn field(&mut self) -> Result<Value<'a>> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(Value::Null) };
        self.left = left;
        let constructor = self.constructor.map_or_else(|| take(&mut self.bytes).map(|[own]| own), Ok)?;
        read_as(constructor, &mut self.bytes)
    }

    pub fn is_empty(self) -> bool {
        self.left == 0
    }

    /// For items that have been [checked](Value::check).
    pub fn iter(mut self) -> impl Iterator<Item = Value<'a>> {
        (0..self.left).map(move |_| self.field().expect("it was checked"))
    }

    /// For a map that has been checked: each key and value, and the bytes of the two.
    pub fn entries(mut self) -> impl Iterator<Item = (Value<'a>, Value<'a>, &'a [u8])> {
        (0..self.left / 2).map(move |_| {
            let start = self.bytes;
            let [key, value] = [(); 2].map(|()| self.field().expect("it was checked"));
            (key, value, &start[..start.len() - self.bytes.len()])
        })
    }
}

impl<'a> Value<'a> {
    /// Looks at all that is inside.
    #[inline]
    pub fn check(self) -> Result<Self> {
        self.check_within(NESTING_MAX).map(|()| self)
    }

    #[inline]
    fn check_within(self, levels: usize) -> Result<()> {
        match self {
            Self::Map(items) if items.left % 2 == 1 => Err(Malformed("a map has a key with no value")),
            Self::List(items) | Self::Map(items) | Self::Array(items) => check_items(items, levels),
            Self::Described(_, bytes) => check_items(Items { left: 1, bytes, constructor: None }, levels),
            _ => Ok(()),
        }
    }

    /// A string or a symbol.
    pub fn as_text(self) -> Option<&'a [u8]> {
        if let Self::String(text) | Self::Symbol(text) = self { Some(text) } else { None }
    }

    /// A null is `None`, and any other type an error. So too for the methods below, where a null list or map is empty.
    #[inline(always)]
    pub fn uint(self) -> Result<Option<u32>> {
        match self {
            Self::U32(number) => Ok(Some(number)),
            other => other.null(),
        }
    }

    #[inline(always)]
    pub fn flag(self) -> Result<Option<bool>> {
        match self {
            Self::Bool(flag) => Ok(Some(flag)),
            other => other.null(),
        }
    }

    #[inline(always)]
    pub fn text(self) -> Result<Option<&'a [u8]>> {
        self.as_text().map_or_else(|| self.null(), |text| Ok(Some(text)))
    }

    #[inline(always)]
    pub fn list(self) -> Result<Items<'a>> {
        if let Self::List(items) = self { Ok(items) } else { self.null().map(Option::unwrap_or_default) }
    }

    #[inline(always)]
    pub fn map(self) -> Result<Items<'a>> {
        if let Self::Map(items) = self { Ok(items) } else { self.null().map(Option::unwrap_or_default) }
    }

    #[inline(always)]
    pub fn null<T>(self) -> Result<Option<T>> {
        if matches!(self, Self::Null) { Ok(None) } else { Err(WRONG_TYPE) }
    }
}

fn check_items(mut items: Items, levels: usize) -> Result<()> {
    let levels = levels.checked_sub(1).ok_or(Malformed("a value is nested more than 60 levels deep"))?;
    if items.left > EMPTY_ITEMS_MAX.max(items.bytes.len() as u32) {
        return Err(Malformed("a compound value claims more items than it has bytes"));
    }
    for _ in 0..items.left {
        items.field()?.check_within(levels)?;
    }
    if items.bytes.is_empty() { Ok(()) } else { Err(Malformed("a compound value has bytes behind its last item")) }
}
