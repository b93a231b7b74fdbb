//! Turning Rust's values into AMQP's, and reading and writing headers.

use crate::Error;
use lapin::BasicProperties;
use lapin::types::{AMQPValue, ShortString};
use std::time::Duration;

pub(crate) fn short(text: &str) -> Result<ShortString, Error> {
    ShortString::try_new(text).map_err(|_| Error::TooLong(text.into()))
}

pub(crate) fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

/// Rounded up, so that nothing is early.
pub(crate) fn milliseconds(duration: Duration) -> i64 {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i64::MAX)
}

pub(crate) fn with_header(properties: BasicProperties, name: ShortString, value: AMQPValue) -> BasicProperties {
    let mut headers = properties.headers().clone().unwrap_or_default();
    headers.insert(name, value);
    properties.with_headers(headers)
}

pub(crate) fn header<'a>(properties: &'a BasicProperties, name: &str) -> Option<&'a AMQPValue> {
    properties.headers().as_ref()?.inner().get(name)
}
