//! The properties of the `basic` class, as they follow the body size in a content header.

use crate::cursor::{Reader, Result, Writer};
use crate::error::DecodeError;
use crate::table::Table;

macro_rules! properties {
    ($($bit:literal $name:ident: $type:ty,)*) => {
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
        pub struct Properties<'a> {
            $(pub $name: Option<$type>,)*
        }

        impl<'a> Properties<'a> {
            /// Always inlined, so that a caller pays only for the properties that it reads.
            #[inline(always)]
            pub fn parse(bytes: &'a [u8]) -> Result<Self> {
                let (mut reader, mut properties) = (Reader::new(bytes), Self::default());
                let mut flags: u16 = reader.read()?;
                if flags & !(0 $(| 1 << $bit)*) != 0 {
                    return Err(DecodeError::UnknownProperty);
                }
                while let Some(bit) = flags.checked_ilog2() {
                    flags ^= 1 << bit;
                    match bit {
                        $($bit => properties.$name = Some(reader.read()?),)*
                        _ => unreachable!("no other flag is set"),
                    }
                }
                reader.finish().map(|()| properties)
            }

            /// Each string must fit in 255 bytes.
            pub fn encode(&self) -> Vec<u8> {
                let mut out = Vec::with_capacity(64 + self.headers.map_or(0, |headers| headers.as_bytes().len()));
                self.encode_into(&mut out);
                out
            }

            pub fn encode_into(&self, out: &mut Vec<u8>) {
                let mut writer = Writer::new(out);
                writer.write(0 $(| u16::from(self.$name.is_some()) << $bit)*);
                $(if let Some(value) = self.$name {
                    writer.write(value);
                })*
            }
        }
    };
}

properties! {
    15 content_type: &'a [u8],
    14 content_encoding: &'a [u8],
    13 headers: Table<'a>,
    12 delivery_mode: u8,
    11 priority: u8,
    10 correlation_id: &'a [u8],
    9 reply_to: &'a [u8],
    8 expiration: &'a [u8],
    7 message_id: &'a [u8],
    6 timestamp: u64,
    5 kind: &'a [u8],
    4 user_id: &'a [u8],
    3 app_id: &'a [u8],
    2 cluster_id: &'a [u8],
}
