//! Field tables and arrays, kept as the bytes that arrived and checked once.

use crate::cursor::{Field, Long, Reader, Result, Writer};
use crate::error::{DecodeError, NESTING_MAX};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;
use std::sync::{Arc, LazyLock};

/// One value of a table or an array, with the type that it has on the wire.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'a> {
    Bool(bool),
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    F32(f32),
    F64(f64),
    Decimal {
        scale: u8,
        digits: u32,
    },
    /// Usually UTF-8, but the protocol does not promise it.
    String(&'a [u8]),
    Bytes(&'a [u8]),
    Timestamp(u64),
    Array(Array<'a>),
    Table(Table<'a>),
    Void,
}

impl<'a> Value<'a> {
    pub fn text(text: &'a str) -> Self {
        Self::String(text.as_bytes())
    }

    /// The value of an integer of any width.
    pub fn as_integer(self) -> Option<i64> {
        Some(match self {
            Self::I8(n) => n.into(),
            Self::U8(n) => n.into(),
            Self::I16(n) => n.into(),
            Self::U16(n) => n.into(),
            Self::I32(n) => n.into(),
            Self::U32(n) => n.into(),
            Self::I64(n) => n,
            _ => return None,
        })
    }

    /// The value of a finite number of any type.
    pub fn as_number(self) -> Option<f64> {
        let number = match self {
            Self::F32(n) => n.into(),
            Self::F64(n) => n,
            Self::Decimal { scale, digits } => f64::from(digits.cast_signed()) / 10f64.powi(scale.into()),
            _ => self.as_integer()? as f64,
        };
        number.is_finite().then_some(number)
    }

    pub fn as_string(self) -> Option<&'a [u8]> {
        if let Self::String(bytes) = self { Some(bytes) } else { None }
    }

    pub fn as_str(self) -> Option<&'a str> {
        str::from_utf8(self.as_string()?).ok()
    }

    pub fn as_array(self) -> Option<Array<'a>> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }

    pub fn as_table(self) -> Option<Table<'a>> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// The name that RabbitMQ's error texts give to this value's type.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Bool(_) => "bool",
            Self::I8(_) => "byte",
            Self::U8(_) => "unsignedbyte",
            Self::I16(_) => "short",
            Self::U16(_) => "unsignedshort",
            Self::I32(_) => "signedint",
            Self::U32(_) => "unsignedint",
            Self::I64(_) => "long",
            Self::F32(_) => "float",
            Self::F64(_) => "double",
            Self::Decimal { .. } => "decimal",
            Self::String(_) => "longstr",
            Self::Bytes(_) => "binary",
            Self::Timestamp(_) => "timestamp",
            Self::Array(_) => "array",
            Self::Table(_) => "table",
            Self::Void => "void",
        }
    }

    /// Reads one value without looking inside it if it is a table or an array.
    #[inline]
    fn read_shallow(reader: &mut Reader<'a>) -> Result<Self> {
        Ok(match reader.read()? {
            b't' => Self::Bool(reader.read::<u8>()? != 0),
            b'b' => Self::I8(reader.read()?),
            b'B' => Self::U8(reader.read()?),
            b's' => Self::I16(reader.read()?),
            b'u' => Self::U16(reader.read()?),
            b'I' => Self::I32(reader.read()?),
            b'i' => Self::U32(reader.read()?),
            b'l' | b'L' => Self::I64(reader.read()?),
            b'f' => Self::F32(reader.read()?),
            b'd' => Self::F64(reader.read()?),
            b'D' => Self::Decimal { scale: reader.read()?, digits: reader.read()? },
            b'S' => Self::String(reader.read::<Long>()?.0),
            b'x' => Self::Bytes(reader.read::<Long>()?.0),
            b'T' => Self::Timestamp(reader.read()?),
            b'A' => Self::Array(Array(reader.read::<Long>()?.0)),
            b'F' => Self::Table(Table(reader.read::<Long>()?.0)),
            b'V' => Self::Void,
            other => return Err(DecodeError::UnknownFieldType(other)),
        })
    }

    fn write(self, writer: &mut Writer) {
        fn tagged<'a>(writer: &mut Writer, tag: u8, field: impl Field<'a>) {
            writer.write(tag);
            writer.write(field);
        }
        match self {
            Self::Bool(flag) => tagged(writer, b't', u8::from(flag)),
            Self::I8(n) => tagged(writer, b'b', n),
            Self::U8(n) => tagged(writer, b'B', n),
            Self::I16(n) => tagged(writer, b's', n),
            Self::U16(n) => tagged(writer, b'u', n),
            Self::I32(n) => tagged(writer, b'I', n),
            Self::U32(n) => tagged(writer, b'i', n),
            Self::I64(n) => tagged(writer, b'l', n),
            Self::F32(n) => tagged(writer, b'f', n),
            Self::F64(n) => tagged(writer, b'd', n),
            Self::Decimal { scale, digits } => {
                tagged(writer, b'D', scale);
                writer.write(digits);
            }
            Self::String(bytes) => tagged(writer, b'S', Long(bytes)),
            Self::Bytes(bytes) => tagged(writer, b'x', Long(bytes)),
            Self::Timestamp(seconds) => tagged(writer, b'T', seconds),
            Self::Array(array) => tagged(writer, b'A', Long(array.0)),
            Self::Table(table) => tagged(writer, b'F', table),
            Self::Void => writer.write(b'V'),
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Bool(flag) => flag.fmt(f),
            Self::F32(n) => write!(f, "{n:?}"),
            Self::F64(n) => write!(f, "{n:?}"),
            Self::Decimal { scale, digits } => write!(f, "{digits}e-{scale}"),
            Self::String(bytes) | Self::Bytes(bytes) => String::from_utf8_lossy(bytes).fmt(f),
            Self::Timestamp(seconds) => seconds.fmt(f),
            Self::Array(array) => write!(f, "{array:?}"),
            Self::Table(table) => write!(f, "{table:?}"),
            Self::Void => f.write_str("undefined"),
            integer => integer.as_integer().expect("only integers are left").fmt(f),
        }
    }
}

/// Checks the entries of a table (`keyed`) or the items of an array, all the way down.
fn check(bytes: &[u8], keyed: bool, depth: usize) -> Result<()> {
    if depth > NESTING_MAX {
        return Err(DecodeError::TooDeep);
    }
    let mut reader = Reader::new(bytes);
    while !reader.is_empty() {
        if keyed {
            reader.read::<&[u8]>()?;
        }
        match Value::read_shallow(&mut reader)? {
            Value::Array(array) => check(array.0, false, depth + 1)?,
            Value::Table(table) => check(table.0, true, depth + 1)?,
            _ => {}
        }
    }
    Ok(())
}

/// A well-formed field table. Equality is of the bytes, so it sees order and integer width.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Table<'a>(&'a [u8]);

impl<'a> Table<'a> {
    /// `entries` is a table without its length prefix.
    #[inline]
    pub fn parse(entries: &'a [u8]) -> Result<Self> {
        check(entries, true, 1).map(|()| Self(entries))
    }

    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], Value<'a>)> {
        let mut reader = Reader::new(self.0);
        std::iter::from_fn(move || Some((reader.read().ok()?, Value::read_shallow(&mut reader).ok()?)))
    }

    /// The first value under `key`.
    pub fn get(self, key: impl AsRef<[u8]>) -> Option<Value<'a>> {
        self.iter().find(|(name, _)| *name == key.as_ref()).map(|(_, value)| value)
    }

    pub fn to_buf(self) -> TableBuf {
        if self.0.is_empty() { TableBuf::default() } else { TableBuf(self.0.to_vec().into()) }
    }

    /// A copy in order of key, so that tables with the same entries have the same bytes.
    pub fn sorted(self) -> TableBuf {
        let mut entries: Vec<_> = self.iter().collect();
        entries.sort_by_key(|(key, _)| *key);
        entries.into_iter().collect()
    }

    pub fn without(self, keys: &[&str]) -> TableBuf {
        self.iter().filter(|(name, _)| !keys.iter().any(|key| key.as_bytes() == *name)).collect()
    }
}

impl<'a> Field<'a> for Table<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        Self::parse(reader.read::<Long>()?.0)
    }

    fn write(self, writer: &mut Writer) {
        writer.write(Long(self.0));
    }
}

impl fmt::Debug for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_map().entries(self.iter().map(|(key, value)| (String::from_utf8_lossy(key), value))).finish()
    }
}

/// A well-formed field array.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Array<'a>(&'a [u8]);

impl<'a> Array<'a> {
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(self) -> impl Iterator<Item = Value<'a>> {
        let mut reader = Reader::new(self.0);
        std::iter::from_fn(move || Value::read_shallow(&mut reader).ok())
    }
}

impl fmt::Debug for Array<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// An owned [`Table`]. Clones share their bytes, so a report on many objects does not copy their arguments.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableBuf(Arc<Vec<u8>>);

impl Default for TableBuf {
    fn default() -> Self {
        static EMPTY: LazyLock<TableBuf> = LazyLock::new(|| TableBuf(Arc::default()));
        EMPTY.clone()
    }
}

impl TableBuf {
    pub fn view(&self) -> Table<'_> {
        Table(&self.0)
    }

    /// Makes this a copy of `table`, in the memory that it has.
    pub fn assign(&mut self, table: Table) {
        if *self.0 != table.0 {
            table.0.clone_into(Arc::make_mut(&mut self.0));
        }
    }

    /// Appends an entry, whose key must fit in 255 bytes.
    pub fn push(&mut self, key: impl AsRef<[u8]>, value: Value) {
        let mut writer = Writer::new(Arc::make_mut(&mut self.0));
        writer.write(key.as_ref());
        value.write(&mut writer);
    }
}

impl<'a, K: AsRef<[u8]>> FromIterator<(K, Value<'a>)> for TableBuf {
    fn from_iter<I: IntoIterator<Item = (K, Value<'a>)>>(entries: I) -> Self {
        let mut table = Self::default();
        entries.into_iter().for_each(|(key, value)| table.push(key, value));
        table
    }
}

impl fmt::Debug for TableBuf {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.view().fmt(f)
    }
}

impl Serialize for TableBuf {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for TableBuf {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let bytes: Vec<u8> = serde_bytes::deserialize(deserializer)?;
        Table::parse(&bytes).map(Table::to_buf).map_err(serde::de::Error::custom)
    }
}

/// An owned [`Array`].
#[derive(Clone, Default)]
pub struct ArrayBuf(Vec<u8>);

impl ArrayBuf {
    pub fn view(&self) -> Array<'_> {
        Array(&self.0)
    }

    pub fn push(&mut self, value: Value) {
        value.write(&mut Writer::new(&mut self.0));
    }
}

impl<'a> FromIterator<Value<'a>> for ArrayBuf {
    fn from_iter<I: IntoIterator<Item = Value<'a>>>(values: I) -> Self {
        let mut array = Self::default();
        values.into_iter().for_each(|value| array.push(value));
        array
    }
}
