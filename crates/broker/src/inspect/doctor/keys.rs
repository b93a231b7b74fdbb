//! The routing keys that a queue's dead letters will carry.

use crate::catalog::binding::Binding;
use crate::catalog::objects::Exchange;
use crate::catalog::routing::matcher::Matcher;
use crate::catalog::routing::topic::words;
use crate::catalog::state::Catalog;
use crate::inspect::doctor::finding::Chart;
use crate::keys::{Destination, QueueKey};
use std::collections::BTreeSet;

/// How many of a queue's bindings are looked at.
const BINDINGS_MAX: usize = 256;
pub(super) const DEAD_LETTER_ROUTES: &str = "the routes of its dead letters";
/// Stands in for a wildcard. No binding spells it, since those are UTF-8.
const ANY_WORD: &[u8] = b"\xff";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CarriedKeys {
    Exactly(Vec<u8>),
    /// Any that fit a topic pattern.
    Like(Vec<u8>),
}

fn is_wildcard(word: &[u8]) -> bool {
    word == b"*" || word == b"#"
}

fn has_wildcard(key: &str) -> bool {
    words(key.as_bytes()).any(is_wildcard)
}

/// Whether some key fits both topic patterns.
fn overlap(left: &[u8], right: &[u8]) -> bool {
    let (left, right) = (Vec::from_iter(words(left)), Vec::from_iter(words(right)));
    // Each pair of places that the two can reach by reading the same words.
    let mut reached = vec![vec![false; right.len() + 2]; left.len() + 2];
    reached[0][0] = true;
    for (l, r) in (0..=left.len()).flat_map(|l| (0..=right.len()).map(move |r| (l, r))) {
        match (left.get(l).copied(), right.get(r).copied()) {
            _ if !reached[l][r] => {}
            (Some(b"#"), _) | (_, Some(b"#")) => (reached[l + 1][r], reached[l][r + 1]) = (true, true),
            (Some(a), Some(b)) => reached[l + 1][r + 1] |= a == b || a == b"*" || b == b"*",
            _ => {}
        }
    }
    reached[left.len()][right.len()]
}

impl CarriedKeys {
    /// One of the keys, for the router to try.
    pub fn sample(&self) -> Vec<u8> {
        match self {
            Self::Exactly(key) => key.clone(),
            Self::Like(pattern) => {
                Vec::from_iter(words(pattern).map(|word| if is_wildcard(word) { ANY_WORD } else { word })).join(&b'.')
            }
        }
    }

    /// Whether an exchange that had no match for the sample may have one for a real message. In doubt, it may.
    pub fn may_match(&self, exchange: &Exchange, chart: &mut Chart) -> bool {
        let bound = exchange.bindings.iter().take(BINDINGS_MAX).map(|binding| &binding.routing_key);
        let mut bound = bound.inspect(|_| chart.work += 1);
        let is_found = match (self, &exchange.matcher) {
            (_, Matcher::Headers(_)) => return !exchange.bindings.is_empty(),
            (Self::Exactly(_), _) => return false,
            _ if exchange.is_default() => true,
            (Self::Like(pattern), Matcher::Topic(_)) => bound.any(|key| overlap(pattern, key.as_bytes())),
            (Self::Like(pattern), _) => bound.any(|key| !has_wildcard(key) && overlap(pattern, key.as_bytes())),
        };
        let is_in_doubt = !is_found && exchange.bindings.len() > BINDINGS_MAX;
        if is_in_doubt {
            chart.note_unchecked(DEAD_LETTER_ROUTES);
        }
        is_found || is_in_doubt
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Exactly(key) => format!("the key '{}'", String::from_utf8_lossy(key)),
            Self::Like(pattern) if pattern == b"#" => "the keys that they were published with".into(),
            Self::Like(pattern) => format!("keys like '{}'", String::from_utf8_lossy(pattern)),
        }
    }
}

/// Unless the queue sets one, a dead letter keeps the key that brought it there.
pub(super) fn dead_letter_keys(catalog: &Catalog, key: QueueKey, chart: &mut Chart) -> BTreeSet<CarriedKeys> {
    let (queue, destination) = (&catalog[key], Destination::Queue(key));
    if let Some(key) = queue.settings.dead_letter.as_ref().and_then(|route| route.routing_key.as_deref()) {
        return [CarriedKeys::Exactly(key.into())].into();
    }
    if queue.sources.is_empty() {
        return [CarriedKeys::Exactly(queue.definition.name.clone().into())].into();
    }
    let mut keys = catalog.bindings_to(destination).map(|(source, Binding { routing_key: key, .. })| {
        match catalog[source].matcher {
            Matcher::Topic(_) if has_wildcard(key) => CarriedKeys::Like(key.clone().into()),
            Matcher::Topic(_) | Matcher::Direct(_) => CarriedKeys::Exactly(key.clone().into()),
            _ => CarriedKeys::Like(b"#".into()),
        }
    });
    let first = keys.by_ref().take(BINDINGS_MAX).collect();
    if keys.next().is_some() {
        chart.note_unchecked(DEAD_LETTER_ROUTES);
    }
    first
}
