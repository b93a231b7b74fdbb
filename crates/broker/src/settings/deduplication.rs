//! How a queue or an exchange tells duplicates.

use crate::definition::DEDUPLICATING_EXCHANGE;
use crate::settings::rule::amount;
use crate::settings::schema::{BY_ID, CACHE_SIZE, CACHE_TTL, DEDUPLICATION, DEDUPLICATION_KEY};
use leveret_codec::{Table, Value};

/// How long an exchange remembers a key unless it is told otherwise.
const EXCHANGE_TTL_US: u64 = 600_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Deduplication {
    /// Without a memory of keys, a queue looks among its own messages.
    pub memory: Option<KeyMemory>,
    /// The plugin ignores a queue's cache, so a header's key is remembered only if that was set up for Leveret.
    pub remembers_header: bool,
    pub ignores_body: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct KeyMemory {
    pub size: u64,
    pub ttl_us: Option<u64>,
}

impl Deduplication {
    /// The arguments have been checked.
    pub fn of_queue(arguments: Table) -> Option<Self> {
        is_switched_on(arguments).then(|| Self::new(arguments))
    }

    pub fn of_exchange(matching_kind: &str, arguments: Table) -> Option<Self> {
        let asked = Self::new(arguments);
        let memory = asked.memory.or(Some(KeyMemory { size: u64::MAX, ttl_us: Some(EXCHANGE_TTL_US) }));
        let is_on = matching_kind == DEDUPLICATING_EXCHANGE || is_switched_on(arguments);
        is_on.then_some(Self { memory, remembers_header: true, ..asked })
    }

    fn new(arguments: Table) -> Self {
        let number = |name| arguments.get(name).and_then(amount).map(i64::unsigned_abs);
        let (size, ttl_ms, key) = (number(CACHE_SIZE), number(CACHE_TTL), arguments.get(DEDUPLICATION_KEY));
        let memory = KeyMemory { size: size.unwrap_or(u64::MAX), ttl_us: ttl_ms.map(|ms| ms * 1000) };
        Self {
            memory: size.or(ttl_ms).map(|_| memory),
            remembers_header: key.is_some(),
            ignores_body: key == Some(Value::text(BY_ID)),
        }
    }
}

fn is_switched_on(arguments: Table) -> bool {
    arguments.get(DEDUPLICATION) == Some(Value::Bool(true))
}
