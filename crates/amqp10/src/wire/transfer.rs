//! The performative before each part of a message.

use crate::wire::code;
use crate::wire::frame::{self, Kind};
use crate::wire::value::{Items, Malformed, Result, Value};

/// What [`write_head`] writes: all of a frame but its payload.
pub const OVERHEAD_BYTES: usize = frame::HEAD_BYTES + 25;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Transfer {
    pub handle: u32,
    /// Only a delivery's first frame must have it.
    pub id: Option<u32>,
    pub format: u32,
    pub is_settled: bool,
    pub has_more: bool,
    pub is_aborted: bool,
    /// The sender wants to settle before the broker does.
    pub settles_second: bool,
}

impl Transfer {
    #[inline(always)]
    pub fn parse(mut fields: Items) -> Result<Self> {
        let handle = fields.field()?.uint()?.ok_or(Malformed("a transfer has no handle"))?;
        let (id, _tag, format) = (fields.field()?.uint()?, fields.field()?, fields.field()?.uint()?.unwrap_or(0));
        let (is_settled, has_more) = (fields.field()?.flag()? == Some(true), fields.field()?.flag()? == Some(true));
        let (mut settles_second, mut is_aborted) = (false, false);
        if !fields.is_empty() {
            settles_second = fields.field()? == Value::U8(1);
            let (_state, _resume) = (fields.field()?, fields.field()?);
            is_aborted = fields.field()?.flag()? == Some(true);
        }
        Ok(Self { handle, id, format, is_settled, has_more, is_aborted, settles_second })
    }
}

/// A message that the broker sends. On the wire, `id` is both its delivery-id and its delivery-tag.
#[derive(Debug, Clone, Copy)]
pub struct Heading {
    pub channel: u16,
    pub handle: u32,
    pub id: u32,
    pub is_settled: bool,
}

/// Begins a frame, to which the caller must add `payload_bytes`.
#[inline(always)]
pub fn write_head(out: &mut Vec<u8>, heading: Heading, has_more: bool, payload_bytes: usize) {
    let ([h0, h1, h2, h3], [i0, i1, i2, i3]) = (heading.handle.to_be_bytes(), heading.id.to_be_bytes());
    let [settled, more] = [heading.is_settled, has_more].map(|flag| if flag { 0x41 } else { 0x42 });
    #[rustfmt::skip]
    let transfer: [u8; OVERHEAD_BYTES - frame::HEAD_BYTES] = [
        0, 0x53, code::TRANSFER, 0xc0, 20, 6,
        0x70, h0, h1, h2, h3,
        0x70, i0, i1, i2, i3,
        0xa0, 4, i0, i1, i2, i3,
        0x43, settled, more,
    ];
    out.extend_from_slice(&frame::head(Kind::Amqp, heading.channel, transfer.len() + payload_bytes));
    out.extend_from_slice(&transfer);
}
