//! Who may log in, and what they may then do.

pub(crate) mod guesses;
pub(crate) mod principal;
pub(crate) mod users;
