//! Arguments and policies: which exist, which values they take, and what they add up to.

pub(crate) mod arguments;
pub(crate) mod deduplication;
pub(crate) mod equivalence;
pub(crate) mod order_by;
pub(crate) mod policy;
pub(crate) mod queue;
pub(crate) mod retry;
pub(crate) mod rule;
pub(crate) mod schema;
pub(crate) mod stream;
