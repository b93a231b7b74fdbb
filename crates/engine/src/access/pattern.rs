use fancy_regex::{Regex, RegexBuilder};
use std::collections::BTreeSet;

/// A match runs on the engine's thread, so a runaway pattern must give up within a few milliseconds.
const BACKTRACKS_MAX: usize = 100_000;
const SOURCE_BYTES_MAX: usize = 16 << 10;
/// How many of a pattern's own characters are tried against it.
const PROBES_MAX: usize = 16;
const COMPILED_BYTES_MAX: usize = 1 << 20;

/// An unanchored regular expression, with look-around as in RabbitMQ's.
#[derive(Debug, Clone)]
pub(crate) enum Pattern {
    /// The usual permission, which every publish is checked against.
    Everything,
    Nothing,
    Regex(Box<Regex>),
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self, String> {
        if source == ".*" {
            return Ok(Self::Everything);
        }
        let built =
            RegexBuilder::new(source).backtrack_limit(BACKTRACKS_MAX).delegate_size_limit(COMPILED_BYTES_MAX).build();
        built
            .map(|regex| Self::Regex(regex.into()))
            .map_err(|error| format!("invalid regular expression '{source}': {error}"))
    }

    /// Refuses a pattern that is invalid, or that gives up on a long name made of one of its own characters.
    pub fn check_bounded(source: &str) -> Result<(), String> {
        if source.len() > SOURCE_BYTES_MAX {
            return Err(format!("a regular expression is at most {SOURCE_BYTES_MAX} bytes long"));
        }
        let Self::Regex(regex) = Self::new(source)? else { return Ok(()) };
        let characters: BTreeSet<char> = source.chars().filter(|it| it.is_alphanumeric()).chain(['0', 'a']).collect();
        let mut names =
            characters.into_iter().take(PROBES_MAX).map(|it| it.to_string().repeat(254 / it.len_utf8()) + "!");
        if names.any(|name| regex.is_match(&name).is_err()) {
            return Err(format!("regular expression '{source}' backtracks too much on a long name"));
        }
        Ok(())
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
            Self::Nothing => false,
            Self::Regex(regex) => regex.is_match(name).unwrap_or(false),
        }
    }
}
