//! Matching a message's headers against a binding's arguments.

use crate::catalog::binding::Binding;
use crate::keys::{Destination, Map};
use crate::refusal::{Result, refuse};
use leveret_codec::{Table, Value};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

/// Each binding is filed under conditions of which a matching message must meet at least one. So a message is compared
/// only with the bindings that one of its headers leads to.
#[derive(Default)]
pub(crate) struct HeaderBindings(Map<Clue, Map<Rc<Binding>, XMatch>>);

/// A hash of a header's name, and of its value if that can be told apart cheaply.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Clue(u64);

impl Clue {
    /// Of a binding that asks for nothing.
    const NONE: Self = Self(0);

    fn new(name: &[u8], value: Value) -> Self {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        match widened(value) {
            Value::String(text) => text.hash(&mut hasher),
            Value::I64(number) => number.cast_unsigned().hash(&mut hasher),
            Value::Timestamp(number) => number.hash(&mut hasher),
            _ => {}
        }
        Self(hasher.finish())
    }
}

#[derive(Clone, Copy)]
struct XMatch {
    needs_all: bool,
    /// Whether keys that start with `x-` count.
    with_x: bool,
}

impl XMatch {
    fn conditions(self, binding: &Binding) -> impl Iterator<Item = (&[u8], Value<'_>)> {
        let counts = move |key: &[u8]| if self.with_x { key != b"x-match" } else { !key.starts_with(b"x-") };
        binding.arguments.view().iter().filter(move |(key, _)| counts(key))
    }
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
        let (rule, shared) = (XMatch { needs_all, with_x }, Rc::new(binding.clone()));
        let mut clues = Vec::from_iter(rule.conditions(binding).map(|(name, value)| Clue::new(name, value)));
        if needs_all {
            // Any one condition will do, and the rarest keeps the lists short.
            let rarest = clues.into_iter().min_by_key(|clue| self.0.get(clue).map_or(0, Map::len));
            clues = vec![rarest.unwrap_or(Clue::NONE)];
        }
        for clue in clues {
            self.0.entry(clue).or_default().insert(shared.clone(), rule);
        }
        Ok(())
    }

    pub fn remove(&mut self, binding: &Binding) {
        for clue in binding.arguments.view().iter().map(|(name, value)| Clue::new(name, value)).chain([Clue::NONE]) {
            if self.0.get_mut(&clue).is_some_and(|filed| filed.swap_remove(binding).is_some() && filed.is_empty()) {
                self.0.swap_remove(&clue);
            }
        }
    }

    /// A destination may be found more than once. Returns how many bindings were tried.
    pub fn find(&self, headers: Table, found: &mut Vec<Destination>) -> usize {
        // Sorted once, so that a large table is not scanned again for every key of every binding.
        let mut headers: Vec<_> = headers.iter().collect();
        headers.sort_by_key(|&(name, _)| name);
        headers.dedup_by_key(|&mut (name, _)| name);
        let header = |key| headers.binary_search_by_key(&key, |&(name, _)| name).ok().map(|at| headers[at].1);
        let clues = headers.iter().flat_map(|&(name, value)| [Clue::new(name, value), Clue::new(name, Value::Void)]);
        let mut tried = 0;
        for (binding, rule) in clues.chain([Clue::NONE]).filter_map(|clue| self.0.get(&clue)).flatten() {
            tried += 1;
            let mut wanted = rule.conditions(binding);
            let is_met = |(key, wanted)| header(key).is_some_and(|actual| satisfies(actual, wanted));
            if if rule.needs_all { wanted.all(is_met) } else { wanted.any(is_met) } {
                found.push(binding.destination);
            }
        }
        tried
    }
}

fn widened(value: Value) -> Value {
    match value {
        Value::F32(n) => Value::F64(n.into()),
        Value::Bytes(bytes) => Value::String(bytes),
        other => other.as_integer().map_or(other, Value::I64),
    }
}

/// Numbers compare across widths, but an integer never equals a float. Void asks only that the header be there.
fn satisfies(actual: Value, wanted: Value) -> bool {
    match (widened(actual), widened(wanted)) {
        (_, Value::Void) => true,
        (Value::I64(actual), Value::Timestamp(wanted)) => u64::try_from(actual) == Ok(wanted),
        (actual, wanted) => actual == wanted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::QueueKey;
    use leveret_codec::TableBuf;
    use slotmap::KeyData;
    use std::collections::BTreeSet;

    const VALUES: [Value; 8] = [
        Value::Void,
        Value::I32(1),
        Value::I64(1),
        Value::Timestamp(1),
        Value::F32(1.0),
        Value::F64(1.0),
        Value::String(b"a"),
        Value::Bytes(b"a"),
    ];

    /// Every table over two names, each of which may be absent.
    fn tables() -> impl Iterator<Item = Vec<(&'static str, Value<'static>)>> {
        let choices = |name| VALUES.into_iter().map(move |value| Some((name, value))).chain([None]);
        choices("a").flat_map(move |a| choices("b").map(move |b| a.into_iter().chain(b).collect()))
    }

    #[test]
    fn the_index_finds_what_trying_every_binding_would() {
        let (mut index, mut all) = (HeaderBindings::default(), Vec::new());
        for (number, (wanted, rule)) in (0..).zip(tables().flat_map(|it| [(it.clone(), "all"), (it, "any")])) {
            let destination = Destination::Queue(QueueKey::from(KeyData::from_ffi(number)));
            let arguments = TableBuf::from_iter(wanted.iter().copied().chain([("x-match", Value::text(rule))]));
            let binding = Binding { destination, routing_key: String::new(), arguments };
            index.add(&binding).unwrap();
            all.push((binding, wanted, rule));
        }
        for headers in tables() {
            let is_met =
                |&(name, wanted): &_| headers.iter().any(|&(it, actual)| it == name && satisfies(actual, wanted));
            let expected = all.iter().filter(|(_, wanted, rule)| match *rule {
                "all" => wanted.iter().all(is_met),
                _ => wanted.iter().any(is_met),
            });
            let mut found = Vec::new();
            index.find(TableBuf::from_iter(headers.iter().copied()).view(), &mut found);
            assert_eq!(BTreeSet::from_iter(found), expected.map(|it| it.0.destination).collect(), "{headers:?}");
        }
        all.iter().for_each(|(binding, ..)| index.remove(binding));
        assert!(index.0.is_empty());
    }
}
