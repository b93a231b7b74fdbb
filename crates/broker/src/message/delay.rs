//! The headers that a delayed exchange acts on.

use crate::message::new::properties_of;
use crate::refusal::{Result, refuse};
use leveret_codec::{Message, MessageParts, Properties, Table, TableBuf, Value};

const DELAY: &str = "x-delay";
const CANCEL: &str = "x-delay-cancel";

/// What a message's headers ask of a delayed exchange.
pub(crate) struct DelayRequest<'a> {
    pub delay_us: u64,
    /// The id of the messages to cancel.
    pub cancels: Option<&'a [u8]>,
}

impl<'a> DelayRequest<'a> {
    pub fn parse(headers: Table<'a>) -> Result<Self> {
        let delay_ms = match headers.get(DELAY).map(|value| (value, milliseconds(value))) {
            None | Some((Value::Void, _)) => 0.0,
            Some((_, Some(delay_ms))) => delay_ms,
            Some((value, None)) => refuse!(
                PreconditionFailed,
                "invalid header '{DELAY}': expected a number of milliseconds, got the {} '{value}'",
                value.type_name()
            ),
        };
        let cancels = match headers.get(CANCEL) {
            None | Some(Value::Void) => None,
            Some(Value::String(id) | Value::Bytes(id)) if !id.is_empty() => Some(id),
            Some(_) => refuse!(PreconditionFailed, "invalid header '{CANCEL}': expected a message id"),
        };
        // The cast makes 0 of a negative delay.
        Ok(Self { delay_us: (delay_ms * 1000.0).ceil() as u64, cancels })
    }
}

/// The message as it goes on once it is due. As in the plugin, its delay turns negative.
pub(crate) fn with_delay_spent(message: &Message, now_us: u64) -> Message {
    let properties = properties_of(message);
    let is_delay = |name, value| name == DELAY.as_bytes() && milliseconds(value).is_some_and(|ms| ms > 0.0);
    let spend = |(name, value)| (name, if is_delay(name, value) { negated(value) } else { value });
    let headers: TableBuf = properties.headers.unwrap_or_default().iter().map(spend).collect();
    let properties = &Properties { headers: Some(headers.view()), ..properties }.encode();
    Message::new(MessageParts { received_at: now_us, properties, ..message.parts() })
}

fn milliseconds(value: Value) -> Option<f64> {
    value.as_str().map_or(Some(value), |text| text.trim().parse().ok().map(Value::F64))?.as_number()
}

/// A signed number keeps its type, which a consumer may count on.
fn negated(delay: Value) -> Value {
    match (delay, milliseconds(delay).unwrap_or_default()) {
        (Value::I8(ms), _) => Value::I8(-ms),
        (Value::I16(ms), _) => Value::I16(-ms),
        (Value::I32(ms), _) => Value::I32(-ms),
        (Value::I64(ms), _) => Value::I64(-ms),
        (Value::F32(ms), _) => Value::F32(-ms),
        (Value::F64(ms), _) => Value::F64(-ms),
        (_, ms) if ms.fract() == 0.0 => Value::I64(-ms as i64),
        (_, ms) => Value::F64(-ms),
    }
}
