//! Numbers and booleans, read as leniently as RabbitMQ reads them.

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;

/// Up to this value, a double holds every integer.
const WHOLE_DOUBLE_MAX: f64 = (1u64 << 53) as f64;

/// A boolean or an integer, which may also be written as a string, or as in `5.0`. `null` is the default.
pub fn scalar<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(from: D) -> Result<T, D::Error> {
    let json = match Json::deserialize(from)? {
        Json::Null => return Ok(T::default()),
        Json::String(text) => text.to_ascii_lowercase().parse().unwrap_or(Json::String(text)),
        other => other,
    };
    T::deserialize(whole_number(&json).map_or(json, Json::from)).map_err(D::Error::custom)
}

/// The value of an integer, or of a double such as `5.0`.
pub fn whole_number(json: &Json) -> Option<i64> {
    let is_whole = |number: &f64| number.fract() == 0.0 && number.abs() <= WHOLE_DOUBLE_MAX;
    json.as_i64().or_else(|| json.as_f64().filter(is_whole).map(|number| number as i64))
}
