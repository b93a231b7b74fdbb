//! Changes to the catalog and to the users, carried through to the queues and the sessions that they affect.
//!
//! A change takes effect at once, and a refusal leaves everything as it was. Tell an operator of a change only when
//! [`Broker::is_safe`](crate::Broker::is_safe) holds for the safe point taken after it. A user's tags are for the
//! caller to check; permissions within a virtual host are checked here.

pub mod access;
pub mod import;
pub mod policies;
pub mod queues;
pub(crate) mod removal;
pub(crate) mod restore;
pub mod topology;
pub mod vhosts;
