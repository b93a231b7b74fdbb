//! The regular expressions of permissions and policies.

mod pcre;
mod regex;

pub use pcre::from_pcre;
pub(crate) use regex::Pattern;
pub use regex::check_pattern;
