//! Retry with back-off: a requeued message waits aside, and then goes before all others.

use crate::settings::schema::{RETRY_MAX, RETRY_MIN, RETRY_MULTIPLIER, RETRY_TYPE, TTL_MS_MAX};
use leveret_codec::{Table, Value};

const FIRST_WAIT_MS: i64 = 1000;
/// Where a multiplier stops, unless the queue says otherwise.
const MULTIPLIED_WAIT_MS_MAX: i64 = 3_600_000;

/// How a consumer gave a message back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Requeue {
    /// The consumer rejected the message, or went away.
    Failed,
    /// The consumer nacked or recovered the message, or ran out of time.
    Returned,
}

#[derive(Debug)]
pub(crate) struct Retry {
    /// `None` if every requeue waits.
    only: Option<Requeue>,
    first_ms: f64,
    longest_ms: f64,
    multiplier: Option<f64>,
}

impl Retry {
    /// The arguments have been checked.
    pub fn new(arguments: Table) -> Option<Self> {
        let only = match arguments.get(RETRY_TYPE)?.as_str()? {
            "all" => None,
            "failed" => Some(Requeue::Failed),
            "returned" => Some(Requeue::Returned),
            _ => return None,
        };
        let wait_ms = |name| arguments.get(name).and_then(Value::as_integer).map(|ms| ms.min(TTL_MS_MAX));
        let multiplier = arguments.get(RETRY_MULTIPLIER).and_then(Value::as_number);
        let longest_ms = wait_ms(RETRY_MAX);
        let first_ms = wait_ms(RETRY_MIN).unwrap_or(FIRST_WAIT_MS.min(longest_ms.unwrap_or(i64::MAX)));
        let longest_ms = longest_ms.or(multiplier.map(|_| MULTIPLIED_WAIT_MS_MAX)).unwrap_or(0).max(first_ms);
        Some(Self { only, first_ms: first_ms as f64, longest_ms: longest_ms as f64, multiplier })
    }

    /// How long to wait after requeue number `count`, if at all.
    pub fn wait_us(&self, how: Requeue, count: u32) -> Option<u64> {
        let factor = self.multiplier.map_or(count.into(), |multiplier| multiplier.powf(f64::from(count - 1)));
        let wait_us = ((self.first_ms * factor.min(f64::MAX)).min(self.longest_ms) * 1000.0).round() as u64;
        (self.only.is_none_or(|only| only == how) && wait_us > 0).then_some(wait_us)
    }
}
