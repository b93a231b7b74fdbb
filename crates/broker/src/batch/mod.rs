//! The way to the store and back: the batch that is being filled, the reads in it, and the budgets of memory
//! and of work.

pub(crate) mod budget;
pub(crate) mod builder;
pub(crate) mod cache;
pub(crate) mod disk;
pub(crate) mod open;
mod passing;
pub(crate) mod reads;
pub(crate) mod recent;
pub mod steps;
pub(crate) mod throttle;
