//! Why a binding that does not match may have been meant to.

use crate::catalog::routing::topic::words;
use leveret_codec::{Table, TableBuf, Value};

/// The likeliest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Miss {
    WhiteSpace,
    LetterCase,
    WildcardOnDirect,
    StarForHash,
    Headers,
    Typo { edits: usize },
}

impl Miss {
    pub fn name(self) -> &'static str {
        match self {
            Self::WhiteSpace => "white_space",
            Self::LetterCase => "letter_case",
            Self::WildcardOnDirect => "wildcard_on_direct",
            Self::StarForHash => "star_for_hash",
            Self::Headers => "headers",
            Self::Typo { .. } => "typo",
        }
    }

    pub fn why(self) -> &'static str {
        match self {
            Self::WhiteSpace => "it would match but for stray white space",
            Self::LetterCase => "it would match but for letter case",
            Self::WildcardOnDirect => {
                "a direct exchange takes a wildcard as plain text; only a topic exchange expands it"
            }
            Self::StarForHash => "'*' stands for exactly one word; '#', which stands for any number, would match",
            Self::Headers => "it would match but for the type, letter case or white space of a header",
            Self::Typo { .. } => "it would match but for a likely typo",
        }
    }

    /// For a binding key that does not match `key`.
    pub(super) fn between(bound: &str, key: &str, is_topic: bool) -> Option<Self> {
        let matches =
            |bound: &str, key: &str| if is_topic { edits_to_match(bound, key) == Some(0) } else { bound == key };
        let unspaced = |text: &str| text.replace(is_blank, "");
        let (plain_bound, plain_key) = (unspaced(bound).to_lowercase(), unspaced(key).to_lowercase());
        if matches(&unspaced(bound), &unspaced(key)) {
            Some(Self::WhiteSpace)
        } else if matches(&plain_bound, &plain_key) {
            Some(Self::LetterCase)
        } else if !is_topic && edits_to_match(bound, key) == Some(0) {
            Some(Self::WildcardOnDirect)
        } else if is_topic && matches(&bound.replace('*', "#"), key) {
            Some(Self::StarForHash)
        } else {
            // As a whole too, since a slip may have hit a dot.
            let whole = strsim::osa_distance(&plain_bound, &plain_key);
            let by_word = is_topic.then(|| edits_to_match(&plain_bound, &plain_key)).flatten();
            let edits = by_word.map_or(whole, |edits| edits.min(whole));
            let letters = plain_bound.chars().filter(|it| !"*#.".contains(*it)).count();
            (edits <= (letters / 3).min(2)).then_some(Self::Typo { edits })
        }
    }
}

/// Text that is pasted brings invisible characters along.
fn is_blank(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{200b}' | '\u{feff}')
}

/// The fewest edits within words after which a topic pattern matches `key`. `None` if their words cannot pair up.
fn edits_to_match(pattern: &str, key: &str) -> Option<usize> {
    let key: Vec<_> = words(key.as_bytes()).map(String::from_utf8_lossy).collect();
    // For each number of the key's words, the edits that make the pattern so far match that many.
    let mut edits = vec![None; key.len() + 1];
    edits[0] = Some(0);
    for word in words(pattern.as_bytes()).map(String::from_utf8_lossy) {
        if word == "#" {
            (1..edits.len()).for_each(|at| edits[at] = edits[at].into_iter().chain(edits[at - 1]).min());
            continue;
        }
        for (at, other) in key.iter().enumerate().rev() {
            edits[at + 1] = edits[at].map(|sum| sum + if word == "*" { 0 } else { strsim::osa_distance(&word, other) });
        }
        edits[0] = None;
    }
    edits[key.len()]
}

/// Every name and value as trimmed text in lower case, so that `7` and `"7"` become one.
pub(super) fn blurred(table: Table) -> TableBuf {
    let blur = |text: &str| text.trim_matches(is_blank).to_ascii_lowercase();
    let mut blurred = TableBuf::default();
    for (name, value) in table.iter() {
        let Ok(name) = str::from_utf8(name).map(blur) else { continue };
        match value {
            _ if name == "x-match" && table.get("x-match") != Some(value) => {}
            Value::Void => blurred.push(name, value),
            _ => blurred.push(name, Value::text(&blur(&value.to_string()))),
        }
    }
    blurred
}
