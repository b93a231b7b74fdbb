use fancy_regex::{Regex, RegexBuilder};

/// A match runs on the engine's thread, so a runaway pattern must give up within about a millisecond.
const BACKTRACKS_MAX: usize = 20_000;
const COMPILED_BYTES_MAX: usize = 1 << 20;

/// An unanchored regular expression, with look-around as in RabbitMQ's.
#[derive(Debug, Clone)]
pub(crate) enum Pattern {
    /// The usual permission, which every publish is checked against.
    Everything,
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

    /// In a permission, the empty pattern grants nothing.
    pub fn for_permission(source: &str) -> Result<Self, String> {
        Self::new(if source.is_empty() { "^$" } else { source })
    }

    /// A match that gives up is no match.
    #[inline]
    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::Everything => true,
            Self::Regex(regex) => regex.is_match(name).unwrap_or(false),
        }
    }
}
