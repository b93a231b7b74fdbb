//! Compiling and matching a pattern, within bounds on memory and time.

use crate::pattern::pcre::from_pcre;
use fancy_regex::{Expr, Regex, RegexBuilder};
use std::collections::BTreeSet;
use std::rc::Rc;

/// A match runs on the broker's thread, so a runaway pattern must give up within a few milliseconds.
const BACKTRACKS_MAX: usize = 100_000;
const SOURCE_BYTES_MAX: usize = 16 << 10;
/// How many of a pattern's own characters are tried against it.
const PROBES_MAX: usize = 16;
const COMPILED_BYTES_MIN: usize = 1 << 10;
const COMPILED_BYTES_MAX: usize = 1 << 20;
/// An automaton takes this much whatever its size, and then this many times the limit that it was compiled within:
/// forwards, backwards, and for the states that matches add.
const AUTOMATON_BYTES: usize = 8 << 10;
const AUTOMATON_FACTOR: usize = 6;

/// An unanchored regular expression, in PCRE's syntax as RabbitMQ's are.
#[derive(Debug, Clone)]
pub(crate) enum Pattern {
    /// The usual permission, which every publish is checked against.
    Everything,
    Regex {
        regex: Rc<Regex>,
        /// Text that every match has. Looking for it rules out most names far sooner, as when each tenant has a policy.
        required: Rc<str>,
        /// About how much memory it can come to take.
        bytes: u64,
    },
}

impl Pattern {
    /// For a pattern that [`check_pattern`] has passed. One that version 0.1.0 stored may not be PCRE's, and is
    /// then read as it was written.
    pub fn new(source: &str) -> Result<Self, String> {
        Self::translated(source).or_else(|cause| Self::compile(source).map_err(|_| cause))
    }

    fn translated(source: &str) -> Result<Self, String> {
        let compiled = from_pcre(source).and_then(|translation| Self::compile(&translation));
        compiled.map_err(|cause| format!("invalid regular expression '{source}': {cause}"))
    }

    fn compile(source: &str) -> Result<Self, String> {
        if source == ".*" {
            return Ok(Self::Everything);
        }
        // The crate does not say how large a regex is, so it is given the least limit that it will compile within.
        let mut limit = COMPILED_BYTES_MIN;
        let regex = loop {
            let mut builder = RegexBuilder::new(source);
            builder.backtrack_limit(BACKTRACKS_MAX).delegate_size_limit(limit).delegate_dfa_size_limit(2 * limit);
            match builder.build() {
                Ok(regex) => break regex.into(),
                // The error's position would be one in the translation, not in what the user wrote.
                Err(fancy_regex::Error::ParseError(_, cause)) => return Err(cause.to_string()),
                Err(error) if limit == COMPILED_BYTES_MAX => return Err(error.to_string()),
                Err(_) => limit *= 2,
            }
        };
        // Each look-around has an automaton of its own, and so has what follows it.
        let look_arounds: usize = ["(?=", "(?!", "(?<=", "(?<!"].iter().map(|it| source.matches(it).count()).sum();
        let bytes = (1 + 2 * look_arounds) * (AUTOMATON_BYTES + AUTOMATON_FACTOR * limit);
        Ok(Self::Regex { regex, required: required_text(source).into(), bytes: bytes as u64 })
    }

    pub fn bytes(&self) -> u64 {
        if let Self::Regex { bytes, .. } = self { *bytes } else { 0 }
    }

    /// In a permission, the empty pattern grants nothing.
    pub fn for_permission(source: &str) -> Result<Self, String> {
        Self::new(if source.is_empty() { "^$" } else { source })
    }

    /// A match that gives up is no match.
    #[inline]
    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::Everything => true,
            Self::Regex { regex, required, .. } => name.contains(&**required) && regex.is_match(name).unwrap_or(false),
        }
    }
}

/// The longest run of plain characters outside every group, repeat and alternative.
fn required_text(source: &str) -> String {
    let Ok(Expr::Concat(parts)) = Expr::parse_tree(source).map(|tree| tree.expr) else { return String::new() };
    let plain = Vec::from_iter(parts.into_iter().map(|part| match part {
        Expr::Literal { val, casei: false } => Some(val),
        _ => None,
    }));
    let runs = plain.split(Option::is_none).map(|run| String::from_iter(run.iter().flatten().cloned()));
    runs.max_by_key(String::len).unwrap_or_default()
}

/// Refuses a pattern that is invalid, or that gives up on a long name made of one of its own characters.
pub fn check_pattern(source: &str) -> Result<(), String> {
    if source.len() > SOURCE_BYTES_MAX {
        return Err(format!("a regular expression is at most {SOURCE_BYTES_MAX} bytes long"));
    }
    let Pattern::Regex { regex, .. } = Pattern::translated(source)? else { return Ok(()) };
    let characters: BTreeSet<char> = source.chars().filter(|it| it.is_alphanumeric()).chain(['0', 'a']).collect();
    let mut names = characters.into_iter().take(PROBES_MAX).map(|it| it.to_string().repeat(254 / it.len_utf8()) + "!");
    if names.any(|name| regex.is_match(&name).is_err()) {
        return Err(format!("regular expression '{source}' backtracks too much on a long name"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A pattern, a name that RabbitMQ 4.2.5 matches with it, and one that it does not.
    const AS_IN_RABBITMQ: &[(&str, &str, &str)] = &[
        (r"^[\w-.]+$", "a-b.c", "a/b"),
        (r"^[\d-z]+$", "1-z", "a"),
        (r"^[[:digit:]-z]+$", "1-z", "a"),
        (r"^[a-c-e]+$", "b-e", "d"),
        (r"^[+--]$", ",", "."),
        (r"^[a\-z]$", "-", "b"),
        (r"^[]a]+$", "]a", "b"),
        (r"^[^]a]$", "b", "]"),
        (r"^[[a]+$", "[a", "b"),
        (r"^[a[b]]$", "[]", "a"),
        (r"^[a&&b]+$", "a&b", "c"),
        (r"^[a~~b]+$", "a~b", "c"),
        (r"^[^\W_]+$", "a1", "a_"),
        (r"^[\b\101\g]+$", "\x08Ag", "b"),
        (r"^a\hb$", "a b", "afb"),
        (r"^\H+$", "cafe", "a b"),
        (r"^a\vb$", "a\nb", "a b"),
        (r"^\w+$", "orders_1", "订单"),
        (r"^\d$", "1", "１"),
        (r"^a\sb$", "a b", "a\u{3000}b"),
        (r"\blog\b", "一log", "blog"),
        (r"a\B", "ab", "a."),
        (r"^\Qa.b*\E.$", "a.b*c", "axbc"),
        (r"^\Qa\d[", r"a\d[", "a1["),
        (r"^\Qab\E+$", "abb", "abab"),
        (r"^[\Qa-z]\E]+$", "a-]", "b"),
        (r"^a\Eb$", "ab", "aEb"),
        (r"^\<a\>$", "<a>", "a"),
        (r"^a\_\y\O$", "a_yO", "a_yx"),
        (r"^a{,2}$", "a{,2}", "aa"),
        (r"^a{2,}$", "aaa", "a"),
        (r"^{name}$", "{name}", "name"),
        (r"^\x41\x9\040\cA\o{102}$", "A\t \x01B", "A"),
        (r"^(a|b)\g1\g{-1}\1$", "aaaa", "abab"),
        (r"^(?<n>.)\k{n}$", "aa", "ab"),
        (r"^a(?#[)b$", "ab", "a[b"),
        ("(?x) ^a [ #] # a [ comment\n b$", "a b", "ab"),
        (r"^(?x: a )#\h$", "a# ", "a"),
        (r"(?i)^\Qa\E[b-c]$", "AC", "AD"),
        (r"^(?!amq\.)\p{Lu}\pL$", "Ab", "ab"),
        (r"^订单\.", "订单.新", "订单"),
    ];

    #[test]
    fn a_pattern_matches_what_it_does_in_rabbitmq() {
        for (source, matched, unmatched) in AS_IN_RABBITMQ {
            assert_eq!(check_pattern(source), Ok(()));
            let pattern = Pattern::new(source).unwrap();
            assert!(pattern.matches(matched) && !pattern.matches(unmatched), "{source}");
        }
    }

    #[test]
    fn only_text_that_every_match_has_is_required() {
        let cases =
            [(r"^tenant12\.", "tenant12."), ("ab*cde?", "cd"), ("ab|cd", ""), ("(?i)ab", ""), ("a(?!bcd)", "a")];
        for (source, required) in cases {
            assert_eq!(required_text(source), required, "{source}");
        }
    }

    #[test]
    fn a_pattern_that_is_invalid_or_about_bytes_is_refused() {
        for source in ["[a", "[]", "[z-a]", "(a", "a\\", r"\x{110000}", "[[:vowel:]]", r"\xe4\xb8\xad", r"\c"] {
            let refusal = check_pattern(source).unwrap_err();
            assert!(refusal.starts_with(&format!("invalid regular expression '{source}': ")), "{refusal}");
        }
    }

    #[test]
    fn a_stored_pattern_that_would_now_be_refused_still_works() {
        assert!(check_pattern(r"^caf\xe9$").is_err());
        assert!(Pattern::new(r"^caf\xe9$").unwrap().matches("café"));
    }
}
