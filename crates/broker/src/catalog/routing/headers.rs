//! Matching a message's headers against a binding's arguments.

use crate::catalog::binding::Binding;
use crate::keys::{Destination, Map};
use crate::refusal::{Result, refuse};
use leveret_codec::{Table, Value};

#[derive(Default)]
pub(crate) struct HeaderBindings(Map<Binding, XMatch>);

#[derive(Clone, Copy)]
struct XMatch {
    needs_all: bool,
    /// Whether keys that start with `x-` count.
    with_x: bool,
}

impl HeaderBindings {
    pub fn add(&mut self, binding: &Binding) -> Result<()> {
        let (needs_all, with_x) = match binding.arguments.view().get("x-match") {
            None | Some(Value::String(b"all")) => (true, false),
            Some(Value::String(b"any")) => (false, false),
            Some(Value::String(b"all-with-x")) => (true, true),
            Some(Value::String(b"any-with-x")) => (false, true),
            Some(other @ Value::String(_)) => refuse!(
                PreconditionFailed,
                "Invalid x-match field value <<\"{other}\">>; expected all, any, all-with-x, or any-with-x"
            ),
            Some(other) => refuse!(
                PreconditionFailed,
                "Invalid x-match field type {} (value {other}); expected longstr",
                other.type_name()
            ),
        };
        self.0.insert(binding.clone(), XMatch { needs_all, with_x });
        Ok(())
    }

    pub fn remove(&mut self, binding: &Binding) {
        self.0.swap_remove(binding);
    }

    pub fn find(&self, headers: Table, found: &mut Vec<Destination>) {
        // Sorted once, so that a large table is not scanned again for every key of every binding.
        let mut headers: Vec<_> = headers.iter().collect();
        headers.sort_by_key(|&(key, _)| key);
        let header =
            |key| headers.get(headers.partition_point(|&(name, _)| name < key)).filter(|(name, _)| *name == key);
        for (binding, rule) in &self.0 {
            let counts = |key: &[u8]| if rule.with_x { key != b"x-match" } else { !key.starts_with(b"x-") };
            let mut wanted = binding.arguments.view().iter().filter(|(key, _)| counts(key));
            let is_met = |(key, wanted)| header(key).is_some_and(|&(_, actual)| satisfies(actual, wanted));
            if if rule.needs_all { wanted.all(is_met) } else { wanted.any(is_met) } {
                found.push(binding.destination);
            }
        }
    }
}

/// Numbers compare across widths, but an integer never equals a float. Void asks only that the header be there.
fn satisfies(actual: Value, wanted: Value) -> bool {
    fn widened(value: Value) -> Value {
        match value {
            Value::F32(n) => Value::F64(n.into()),
            Value::Bytes(bytes) => Value::String(bytes),
            other => other.as_integer().map_or(other, Value::I64),
        }
    }
    match (widened(actual), widened(wanted)) {
        (_, Value::Void) => true,
        (Value::I64(actual), Value::Timestamp(wanted)) => u64::try_from(actual) == Ok(wanted),
        (actual, wanted) => actual == wanted,
    }
}
