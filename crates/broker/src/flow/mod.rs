//! What spans queues: publishes, look-ups of keys, dead letters, delays, lost and found, and history.
//!
//! The steps are functions over a [`context::Flow`], and call each other one way:
//! `due` → `lookups` → `commit` → `settle`, `serve` → `dead_letter` → `distribute` → `losses` → `lost`, `history`.

pub(crate) mod answer;
pub(crate) mod arrears;
pub(crate) mod clients;
pub(crate) mod commit;
pub(crate) mod context;
pub(crate) mod dead_letter;
pub(crate) mod distribute;
pub(crate) mod due;
pub(crate) mod events;
pub(crate) mod firehose;
pub(crate) mod history;
pub(crate) mod internal;
pub(crate) mod kept;
mod largest;
pub(crate) mod lookups;
pub(crate) mod losses;
pub(crate) mod lost;
pub(crate) mod overflow;
pub(crate) mod rations;
pub(crate) mod resend;
pub(crate) mod route;
pub(crate) mod route_cache;
pub(crate) mod serve;
pub(crate) mod settle;
#[cfg(test)]
mod tests;
